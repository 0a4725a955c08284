// The instance as a whole: its state, its figures now, and their history.

import { Chart } from "./chart.js";
import { byId, choice, html, onChoice, show } from "./dom.js";
import { compact, figure, millis, NONE, percent, uptime } from "./format.js";

const SPANS = [1, 5];
let minutes = 1;

/** A young instance's charts start this wide, in milliseconds, and grow. */
const SPAN_MIN = 20_000;

/** @type {(id: string) => Chart<Sample>} */
const chart = (id) => new Chart(byId(id));
const [rates, latency, debt] = [chart("rates"), chart("latency"), chart("debt")];

/** @param {() => void} redraw */
export function listenToOverview(redraw) {
  onChoice(byId("spans"), (value) => {
    minutes = Number(value);
    redraw();
  });
}

/** @param {Health} health */
export function showHealth({ state, level, sentence, detail }) {
  byId("health").className = `health ${level}`;
  show(byId("state"), state);
  show(byId("sentence"), sentence);
  byId("detail").hidden = !detail;
  show(byId("detail"), detail);
}

/** @param {Status} status */
function showScope({ scope }) {
  const parts = /** @type {const} */ ([
    [scope.input_partitions, "input partitions"],
    [scope.merge_partitions, "merge partitions, which hold the rows"],
  ]);
  const shares = parts.filter(([[, all]]) => all > 0).map(([[own, all], name]) => `${own} of the job's ${all} ${name}`);
  byId("scope").hidden = parts.every(([[own, all]]) => own >= all);
  show(
    byId("scope"),
    html("b", {}, "This instance only."),
    ` It has ${shares.join(", and ")}. `,
    html("code", {}, "dslash status"),
    " and Grafana show the whole job.",
  );
}

/** @param {Status} status */
const isLate = ({ current, latency_target_ms: target }) => target !== null && (current?.latency_ms ?? 0) > target;

/**
 * A backlog is put off in the same way as input is shed, but says nothing of the load.
 * @param {Sample} sample
 */
const live = ({ shed, put_off: putOff }) => Math.max(0, shed - putOff);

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
  const shed = totals.shed - totals.put_off;
  const backlog = totals.backlog > 0 ? `, after a backlog of ${compact(totals.backlog)}` : "";
  const [time, unit] = typeof current?.latency_ms === "number" ? millis(current.latency_ms).split(" ") : [];
  const against = target === null ? "no target" : `${isLate(status) ? "over" : "within"} the ${millis(target)} target`;
  const backfill = totals.backfilled > 0 ? ", with backfill" : "";
  const lost = totals.missing > 0 ? `; ${compact(totals.missing)} lost` : "";
  return [
    tile("offered", "Offered", "offered", now("offered"), "/s", `${compact(totals.offered)} since the start${backlog}`),
    tile("read", "Read", "read", now("read"), "/s", `${compact(totals.read + totals.backfilled)} in all${backfill}`),
    status.shadow
      ? tile("shed", "Would shed", "shed", now("shadow_shed"), "/s", "in shadow, all is read")
      : tile(
          "shed",
          "Shed",
          "shed",
          current ? compact(live(current)) : undefined,
          "/s",
          `${percent(Math.min(1, shed / Math.max(1, totals.offered)))} since the start`,
        ),
    tile("debt", "Debt", "backfilled", now("debt"), "", `${compact(totals.backfilled)} repaid${lost}`),
    tile("latency", "Latency, p99", isLate(status) ? "bad" : "good", time, unit ?? "", time ? against : "no input"),
  ];
}

/** @param {Status} status */
function showCharts({ history: samples, latency_target_ms: limit, shadow }) {
  const known = (samples.at(-1)?.time ?? 0) - (samples[0]?.time ?? 0);
  const span = Math.min(minutes * 60_000, Math.max(SPAN_MIN, known));
  /** @type {(name: string, tone: string, shape: "area" | "line", field: keyof Sample) => import("./chart.js").Series<Sample>} */
  const series = (name, tone, shape, field) => ({ name, tone, shape, value: (sample) => sample[field] });
  const flows = [
    series("read", "read", "area", "read"),
    series("backfilled", "backfilled", "area", "backfilled"),
    shadow
      ? series("would shed", "shed", "line", "shadow_shed")
      : { ...series("shed", "shed", "area", "shed"), value: live },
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
  showHealth(status.health);
  showScope(status);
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
