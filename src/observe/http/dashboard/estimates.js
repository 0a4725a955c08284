// Estimates on their way to being exact.

import { byId, choice, html, onChoice, show, table } from "./dom.js";
import { keyColumns, spread, valueCell } from "./figures.js";
import { compact, figure, moment, percent, roughly, span } from "./format.js";

/** How long a window stays in view after it has become final, in milliseconds. */
const LINGER = 2000;

/**
 * The end of the window that the reader has chosen.
 * @type {string | undefined}
 */
let chosen;
let followed = { end: "", owedAt: 0 };

/** @param {() => void} redraw */
export function listenToEstimates(redraw) {
  onChoice(byId("windows"), (end) => {
    chosen = chosen === end ? undefined : end;
    redraw();
  });
}

/**
 * A row's first interval, its present one, and its value, all about the first estimate.
 * @param {Row} row
 * @param {string} name
 * @param {number} reach The share of the first estimate that half of the width stands for.
 * @param {boolean} exact
 */
function interval(row, name, reach, exact) {
  const [first, value] = [row.first ?? row, Number(row.values[name])];
  const [origin, before] = [Number(first.values[name]), first.intervals[name]];
  if (!before || !origin) return null;
  const at = (/** @type {number} */ count) =>
    Math.min(1, Math.max(0, 0.5 + (count - origin) / Math.abs(origin) / (2 * reach)));
  /** @type {(kind: string, ends: Interval) => Node} */
  const band = (kind, [low, high]) => html("i", { class: kind, "--from": at(Number(low)), "--to": at(Number(high)) });
  const bands = [
    band("before", before),
    band("now", row.intervals[name] ?? [value, value]),
    band("dot", [value, value]),
  ];
  return html("div", { class: exact ? "interval exact" : "interval" }, ...bands);
}

/** @type {(window: RowWindow, columns: Columns, name: string) => Node} */
function estimateTable({ rows, exact }, columns, name) {
  const reach = 1.15 * Math.max(1e-9, ...rows.map((row) => spread(row.first ?? row, name) ?? 0));
  const now = (/** @type {Row} */ row) =>
    html("span", {}, valueCell(columns, row, name, exact), exact && html("small", { class: "exact" }, " exact"));
  /** @type {import("./dom.js").Column<Row>[]} */
  const figures = [
    {
      title: "first estimate",
      kind: "number faint",
      cell: (row) => roughly(Number(row.first?.values[name] ?? Number.NaN)),
    },
    {
      title: "95% interval",
      kind: "graphic",
      cell: (row) => interval(row, name, reach, exact) ?? html("em", {}, "none"),
    },
    { title: `${name} now`, kind: "number", cell: now },
  ];
  return table([...keyColumns(columns), ...figures], rows);
}

/** @param {RowWindow} window */
function progress({ unread, first_unread: first, exact, final }) {
  if (exact) return final ? "exact and final" : "exact, and final once older windows are";
  if (final) return `final, without up to ${compact(unread)} records that can no longer be read`;
  const repaid = first && unread < first ? `, ${percent(1 - unread / first)} repaid` : "";
  return `up to ${compact(unread)} records still to read${repaid}`;
}

/** @param {RowWindow[]} windows Returns the one chosen, or else the one that backfill is working on. */
export function estimateInView(windows) {
  const find = (/** @type {string | undefined} */ end) => windows.find((window) => window.window_end === end);
  const owed = windows.find((window) => !window.final);
  if (owed && (!find(followed.end)?.final || performance.now() - followed.owedAt > LINGER)) {
    followed = { end: owed.window_end, owedAt: performance.now() };
  }
  return find(chosen) ?? (owed ? find(followed.end) : windows.at(-1));
}

/** @type {(columns: Columns | null | undefined, page: RowsPage | undefined, name: string) => void} */
export function showEstimates(columns, page, name) {
  const window = page?.window;
  byId("estimates-card").hidden = !window;
  if (!columns || !window) return;
  const chip = (/** @type {RowWindow} */ it) => {
    const [tone, isChosen] = [it.exact ? "good" : it.final ? "bad" : "backfilled", it.window_end === window.window_end];
    return choice(it.window_end, isChosen, html("i", { class: `swatch ${tone}` }), moment(it.window_start));
  };
  const cut = window.groups > window.rows.length ? `, ${window.rows.length} of ${figure(window.groups)} groups` : "";
  show(byId("windows"), ...page.estimates.map(chip));
  show(byId("estimates-note"), `${span(window)}${cut}: ${progress(window)}.`);
  show(byId("estimates"), estimateTable(window, columns, name));
}
