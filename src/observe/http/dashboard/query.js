// The view of one query: its latest rows, to search, sort and page, and one value of one group over time.

import { Chart } from "./chart.js";
import { byId, choice, html, onChoice, show, table } from "./dom.js";
import { estimateInView, listenToEstimates, showEstimates } from "./estimates.js";
import { groupName, isNumber, keyColumns, valueCell } from "./figures.js";
import { span as describeSpan, figure, short } from "./format.js";

/** A table of this many columns takes half of the page's width. */
const NARROW_COLUMNS = 3;

/** What the reader has chosen in a query. */
const unchosen = () => ({ search: "", sort: -1, descending: false, page: 0, group: "", value: "" });

let chosen = unchosen();
let queryName = "";

/** @type {Chart<RowWindow & { time: number }>} */
const chart = new Chart(byId("history"));
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {() => void} ask Fetches the rows again. */
export function listenToQuery(ask) {
  /** @type {(change: Partial<typeof chosen>) => void} */
  const choose = (change) => {
    chosen = { ...chosen, ...change };
    ask();
  };
  onChoice(byId("queries"), (name) => {
    [queryName, search.value] = [name, ""];
    choose(unchosen());
  });
  search.addEventListener("input", () => choose({ search: search.value, page: 0 }));
  onChoice(byId("pages"), (page) => choose({ page: Number(page) }));
  onChoice(byId("values"), (value) => choose({ value }));
  onChoice(byId("latest"), (value) => {
    const [what, which = ""] = value.split(" ");
    const sort = Number(which);
    if (what === "group") choose({ group: which });
    else choose({ sort, descending: sort === chosen.sort ? !chosen.descending : what === "value", page: 0 });
  });
  listenToEstimates(ask);
}

/** @param {Status} status */
const inView = ({ queries }) => queries.find(({ name }) => name === queryName) ?? queries[0];

/**
 * @param {Status} status
 * @param {<T>(path: string) => Promise<T | undefined>} get
 * @returns {Promise<[latest?: RowsPage | undefined, estimates?: RowsPage | undefined]>}
 */
export async function fetchRows(status, get) {
  const query = inView(status);
  if (!query?.columns) return [];
  const { search, sort, descending, page, group } = chosen;
  const common = {
    query: query.name,
    search,
    ...(sort >= 0 && { sort: String(sort), descending: String(descending) }),
  };
  /** @type {(more: Record<string, string>) => Promise<RowsPage | undefined>} */
  const rows = (more) => get(`rows?${new URLSearchParams({ ...common, ...more })}`);
  const latest = await rows({ page: String(page), group });
  const end = latest && estimateInView(latest.estimates)?.window_end;
  return [latest, end ? await rows({ end: String(Date.parse(end)) }) : undefined];
}

/** @type {(page: RowsPage, window: RowWindow) => string} */
function describe({ kept, matched }, window) {
  const state = window.open ? "still open" : window.exact ? "exact" : "estimated";
  const groups = `${figure(window.groups)} ${window.groups === 1 ? "group" : "groups"}`;
  const cut = kept < window.groups ? `, of which ${figure(kept)} are kept here` : "";
  return `${describeSpan(window)}: ${state}. ${groups}${cut}${matched < kept ? `; ${figure(matched)} match` : ""}.`;
}

/** @type {(columns: Columns, window: RowWindow, charted: string | undefined) => Node} */
function rowTable(columns, { rows, exact }, charted) {
  /** @type {import("./dom.js").Column<Row>[]} */
  const values = columns.values.map((title) => ({
    title,
    kind: "number",
    cell: (row) => valueCell(columns, row, title, exact),
  }));
  const sortable = [...keyColumns(columns), ...values].map((column, at) => {
    const arrow = at === chosen.sort && (chosen.descending ? " ↓" : " ↑");
    const value = `${column.kind === "key" ? "key" : "value"} ${at}`;
    return { ...column, head: choice(value, at === chosen.sort, column.title, arrow) };
  });
  const button = (/** @type {Row} */ row) => choice(`group ${row.id}`, row.id === charted, "chart");
  return table([...sortable, { title: "", kind: "action", cell: button }], rows);
}

/** @param {RowsPage} page */
function pager({ page, pages }) {
  const step = (/** @type {number} */ to, /** @type {string} */ name) =>
    html("button", { type: "button", value: to, ...((to < 0 || to >= pages) && { disabled: "" }) }, name);
  return pages > 1
    ? [step(page - 1, "Previous"), html("span", {}, `${page + 1} of ${pages}`), step(page + 1, "Next")]
    : [];
}

/** @type {(columns: Columns, history: RowWindow[], row: Row, name: string) => void} */
function showHistory(columns, history, row, name) {
  const samples = history.map((window) => ({ ...window, time: Date.parse(window.window_end) }));
  const span = Math.max(1000, (samples.at(-1)?.time ?? 0) - (samples[0]?.time ?? 0));
  const value = (/** @type {RowWindow} */ { rows }) =>
    isNumber(rows[0]?.values[name]) ? Number(rows[0].values[name]) : null;
  const end = (/** @type {0 | 1} */ side) => (/** @type {RowWindow} */ it) => {
    const ends = it.rows[0]?.intervals[name];
    return ends ? Number(ends[side]) : it.exact ? value(it) : null;
  };
  const exact = (/** @type {RowWindow} */ it) => (it.exact ? value(it) : null);
  show(byId("history-title"), `${name} of ${groupName(columns, row)}`);
  chart.show({
    samples,
    span,
    format: short,
    series: [
      { name: "95% interval", tone: "backfilled", shape: "band", floor: end(0), value: end(1) },
      { name: "estimate", tone: "backfilled", shape: "line", value },
      { name: "exact", tone: "read", shape: "line", value: exact },
    ],
  });
}

/** @type {(status: Status, latest?: RowsPage, estimates?: RowsPage) => void} */
export function showQuery(status, latest, estimates) {
  const query = inView(status);
  const [columns, window] = [query?.columns, latest?.window];
  const charted = latest?.history.findLast(({ rows }) => rows.length > 0)?.rows[0];
  const numbers =
    columns?.values.filter((it) => latest?.history.some(({ rows }) => isNumber(rows[0]?.values[it]))) ?? [];
  const name = numbers.find((it) => it === chosen.value) ?? numbers[0];
  byId("latest-card").hidden = !query;
  const isNarrow = columns && name && columns.key.length + columns.values.length <= NARROW_COLUMNS;
  byId("latest-card").className = `card ${isNarrow ? "half" : "whole"}`;
  byId("tools").hidden = !columns || !window;
  byId("history-card").hidden = !charted || !name;
  showEstimates(columns, estimates, name ?? columns?.values[0] ?? "");
  if (!query) return;
  const names = status.queries.length > 1 || query.name !== "aggregate" ? status.queries.map((it) => it.name) : [];
  show(byId("queries"), ...names.map((it) => choice(it, it === query.name, it)));
  if (!columns || !latest || !window) {
    const none = html("p", { class: "empty" }, columns ? "No window has closed on this instance yet." : "No row yet.");
    show(byId("latest-note"));
    return show(byId("latest"), ...query.newest.map((row) => html("pre", {}, row)), query.newest.length === 0 && none);
  }
  show(byId("latest-note"), describe(latest, window));
  show(byId("latest"), rowTable(columns, window, charted?.id));
  show(byId("pages"), ...pager(latest));
  show(byId("values"), ...numbers.map((it) => choice(it, it === name, it)));
  if (charted && name) showHistory(columns, latest.history, charted, name);
}
