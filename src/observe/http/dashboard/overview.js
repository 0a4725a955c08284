// The instance as a whole: its state, its figures now, and their history.

import { Chart } from "./chart.js";
import { byId, choice, html, onChoice, show } from "./dom.js";
import { compact, figure, millis, NONE, percent, uptime } from "./format.js";

const SPANS = [1, 5];
let minutes = 1;

/** A young instance's charts start this wide, in milliseconds, and grow. */
const SPAN_MIN = 20_000;

const [rates, latency, debt] = [new Chart(byId("rates")), new Chart(byId("latency")), new Chart(byId("debt"))];

/** @param {() => void} redraw */
export function listenToOverview(redraw) {
  onChoice(byId("spans"), (value) => {
    minutes = Number(value);
    redraw();
  });
}

/**
 * @param {string} name
 * @param {string} tone
 * @param {string | null} notice
 */
export function showState(name, tone, notice) {
  byId("state").className = `badge ${tone}`;
  show(byId("state"), name);
  byId("notice").hidden = !notice;
  show(byId("notice"), notice);
}

/** @type {(status: Status) => [name: string, tone: string]} */
function state(status) {
  const { current } = status;
  if (!status.ready) return ["Not ready", "bad"];
  if (!current) return ["Starting", ""];
  if (heldBy(status)) return ["Windows wait", "bad"];
  if (current.shed > 0) return ["Shedding", "shed"];
  if (current.debt > 0) return ["Backfilling", "backfilled"];
  if (isLate(status)) return ["Late", "bad"];
  if (status.partitions.length === 0) return ["Standing by", ""];
  return current.lag > Math.max(current.read, 1000) ? ["Catching up", "read"] : ["Keeping up", "good"];
}

/**
 * A wait of under 10 s is part of normal work.
 * @param {Status} status
 */
const heldBy = ({ waiting_for: holder }) => (holder && holder.waited_seconds >= 10 ? `The ${holder.message}.` : null);

/** @param {Status} status */
const isLate = ({ current, latency_target_ms: target }) => target !== null && (current?.latency_ms ?? 0) > target;

/** @param {Status} status */
function tiles(status) {
  const { current, totals, latency_target_ms: target } = status;
  /** @type {(id: string, name: string, tone: string, value: string | undefined, unit: string, note: string) => Node} */
  const tile = (id, name, tone, value, unit, note) =>
    html(
      "div",
      { id: `now-${id}`, class: "card tile" },
      html("h2", {}, html("i", { class: `swatch ${tone}` }), name),
      html("p", { class: "value" }, html("b", {}, value ?? NONE), html("small", {}, value && unit)),
      html("p", { class: "note" }, note),
    );
  const now = (/** @type {keyof Sample} */ name) => (current ? compact(current[name] ?? 0) : undefined);
  const share = percent(totals.shed / Math.max(1, totals.shed + totals.read));
  const [time, unit] = typeof current?.latency_ms === "number" ? millis(current.latency_ms).split(" ") : [];
  const against = target === null ? "no target" : `${isLate(status) ? "over" : "within"} the ${millis(target)} target`;
  const lost = totals.missing > 0 ? `; ${compact(totals.missing)} lost` : "";
  return [
    tile("offered", "Offered", "offered", now("offered"), "/s", `${compact(totals.offered)} since the start`),
    tile("read", "Read", "read", now("read"), "/s", `${compact(totals.read)} in all`),
    status.shadow
      ? tile("shed", "Would shed", "shed", now("shadow_shed"), "/s", "in shadow, all is read")
      : tile("shed", "Shed", "shed", now("shed"), "/s", `${share} of all input`),
    tile("debt", "Debt", "backfilled", now("debt"), "", `${compact(totals.backfilled)} repaid${lost}`),
    tile("latency", "Latency, p99", isLate(status) ? "bad" : "good", time, unit ?? "", time ? against : "no input"),
  ];
}

/** @param {Status} status */
function showCharts({ history: samples, latency_target_ms: limit, shadow }) {
  const known = (samples.at(-1)?.time ?? 0) - (samples[0]?.time ?? 0);
  const span = Math.min(minutes * 60_000, Math.max(SPAN_MIN, known));
  /** @type {(name: string, tone: string, shape: "area" | "line", field: keyof Sample) => import("./chart.js").Series} */
  const series = (name, tone, shape, field) => ({ name, tone, shape, value: (sample) => sample[field] });
  const flows = [
    series("read", "read", "area", "read"),
    series("backfilled", "backfilled", "area", "backfilled"),
    shadow ? series("would shed", "shed", "line", "shadow_shed") : series("shed", "shed", "area", "shed"),
    series("offered", "offered", "line", "offered"),
  ];
  const owed = [series("debt", "backfilled", "area", "debt"), series("waiting", "offered", "line", "lag")];
  rates.show({ samples, span, format: compact, series: flows });
  latency.show({ samples, span, format: millis, limit, series: [series("p99", "good", "line", "latency_ms")] });
  debt.show({ samples, span, format: compact, series: owed });
  show(byId("spans"), ...SPANS.map((it) => choice(it, it === minutes, `${it} min`)));
}

/** @param {Status} status */
export function showOverview(status) {
  const { job, totals } = status;
  document.title = `${job} · dslash`;
  show(byId("job"), job);
  show(byId("route"), `${status.input.join(", ")} → ${status.output}`);
  showState(...state(status), status.trouble ? `Not ready: ${status.trouble}` : heldBy(status));
  show(byId("tiles"), ...tiles(status));
  showCharts(status);
  const about = [
    `dslash ${status.version}`,
    status.instance && `instance ${status.instance}`,
    status.epoch && `epoch ${status.epoch}`,
    `up ${uptime(status.uptime_seconds)}`,
    `${figure(totals.rows)} rows`,
    `${figure(totals.dead_letters)} dead letters`,
  ];
  show(byId("about"), about.filter(Boolean).join(" · "));
}
