// Result rows: those of the newest window, and estimates on their way to being exact.

import { byId, choice, html, onChoice, show, table } from "./dom.js";
import { compact, figure, moment, NONE, percent } from "./format.js";

/** @typedef {import("./dom.js").Column<Row>} Column */

/** How long a window stays in view after it has become final, in milliseconds. */
const LINGER = 2000;

/**
 * The end of the window that the reader has chosen.
 * @type {string | undefined}
 */
let chosen;
let followed = { end: "", owedAt: 0 };

/** @param {() => void} redraw */
export function listenToRows(redraw) {
  onChoice(byId("windows"), (end) => {
    chosen = chosen === end ? undefined : end;
    redraw();
  });
}

/** @param {unknown} value */
function keyField(value) {
  if (typeof value === "string" && value.trim()) return html("bdi", { title: value }, value);
  const text = typeof value === "bigint" ? String(value) : JSON.stringify(value, (_, it) => bigintAsText(it));
  return html("code", { title: text }, text);
}

/** @param {unknown} value */
const bigintAsText = (value) => (typeof value === "bigint" ? String(value) : value);

/** @type {(columns: Columns) => Column[]} */
function keyColumns({ key: names }) {
  if (names.length === 0) return [{ title: "group", kind: "key", cell: () => html("em", {}, "all") }];
  return names.map((title, index) => ({
    title,
    kind: "key",
    cell: ({ key }) => (key ? keyField(key[title]) : index === 0 && html("em", {}, "all other groups")),
  }));
}

/**
 * The sign before a value: it is about so much, at least, or at most.
 * @param {Columns} columns
 * @param {string} name
 * @param {boolean} exact
 */
function doubt({ bounds }, name, exact) {
  if (exact) return "";
  return Object.hasOwn(bounds, name) ? (bounds[name] === "lower" ? "≥ " : "≤ ") : "≈ ";
}

/** @param {RowWindow} window */
function describe({ window_start, window_end, groups, rows }) {
  const cut = groups > rows.length ? `, ${rows.length} of ${figure(groups)} groups` : "";
  return `${moment(window_start)} to ${moment(window_end)}${cut}`;
}

/**
 * @param {RowWindow | null} window
 * @param {Columns} columns
 */
function showLatest(window, columns) {
  if (!window) {
    show(byId("latest-note"));
    return show(byId("latest"), html("p", { class: "empty" }, "No window has closed on this instance yet."));
  }
  /** @type {Column[]} */
  const values = columns.values.map((title) => ({
    title,
    kind: "number",
    cell: (row) =>
      row.values[title] === null ? NONE : doubt(columns, title, window.exact) + figure(row.values[title]),
  }));
  show(byId("latest-note"), `${describe(window)}: ${window.exact ? "exact" : "estimated"}.`);
  show(byId("latest"), table([...keyColumns(columns), ...values], window.rows));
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
  const at = (/** @type {number} */ count) => Math.min(1, Math.max(0, 0.5 + (count / origin - 1) / (2 * reach)));
  /** @type {(kind: string, ends: [number, number]) => Node} */
  const band = (kind, [low, high]) => html("i", { class: kind, "--from": at(low), "--to": at(high) });
  const bands = [
    band("before", before),
    band("now", row.intervals[name] ?? [value, value]),
    band("dot", [value, value]),
  ];
  return html("div", { class: exact ? "interval exact" : "interval" }, ...bands);
}

/**
 * How far an interval reaches from its estimate, as a share of that.
 * @param {Figures} figures
 * @param {string} name
 */
function spread({ values, intervals }, name) {
  const [value, ends] = [Number(values[name]), intervals[name]];
  return ends && value ? Math.max(value - ends[0], ends[1] - value) / value : undefined;
}

/**
 * @param {RowWindow} window
 * @param {Columns} columns
 */
function estimateTable({ rows, exact }, columns) {
  const hasInterval = (/** @type {string} */ name) => rows.some((row) => (row.first ?? row).intervals[name]);
  const name = columns.values.find(hasInterval) ?? columns.values[0] ?? "";
  const reach = 1.15 * Math.max(1e-9, ...rows.map((row) => spread(row.first ?? row, name) ?? 0));
  const error = (/** @type {Row} */ row) => {
    const within = spread(row, name);
    return exact ? html("span", { class: "exact" }, "exact") : within === undefined ? NONE : `±${percent(within)}`;
  };
  const picture = (/** @type {Row} */ row) =>
    hasInterval(name) ? interval(row, name, reach, exact) : html("em", {}, "none");
  const sign = hasInterval(name) ? "" : doubt(columns, name, exact);
  /** @type {Column[]} */
  const figures = [
    { title: "first estimate", kind: "number optional faint", cell: (row) => figure(row.first?.values[name]) },
    { title: "95% interval", kind: "graphic", cell: picture },
    { title: `${name} now`, kind: "number", cell: (row) => sign + figure(row.values[name]) },
    { title: "error", kind: "number optional", cell: error },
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
function inView(windows) {
  const find = (/** @type {string | undefined} */ end) => windows.find((window) => window.window_end === end);
  const owed = windows.find((window) => !window.final);
  if (owed && (!find(followed.end)?.final || performance.now() - followed.owedAt > LINGER)) {
    followed = { end: owed.window_end, owedAt: performance.now() };
  }
  return find(chosen) ?? (owed ? find(followed.end) : windows.at(-1));
}

/** @param {Status} status */
export function showRows({ columns, latest, estimates }) {
  const window = inView(estimates);
  byId("latest-card").hidden = !columns;
  byId("estimates-card").hidden = !window;
  if (columns) showLatest(latest, columns);
  if (!columns || !window) return;
  const chip = (/** @type {RowWindow} */ it) => {
    const tone = it.exact ? "good" : it.final ? "bad" : "backfilled";
    return choice(it.window_end, it === window, html("i", { class: `swatch ${tone}` }), moment(it.window_start));
  };
  show(byId("windows"), ...estimates.map(chip));
  show(byId("estimates-note"), `${describe(window)}: ${progress(window)}.`);
  show(byId("estimates"), estimateTable(window, columns));
}
