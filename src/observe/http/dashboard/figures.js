// The cells of a row: keys whole, and values with how sure they are.

import { html } from "./dom.js";
import { figure, NONE, percent, roughly } from "./format.js";

/** @typedef {import("./dom.js").Column<Row>} Column */

/** @param {unknown} value */
const bigintAsText = (value) => (typeof value === "bigint" ? String(value) : value);

/** @type {(value: unknown) => value is number | bigint} */
export const isNumber = (value) => typeof value === "number" || typeof value === "bigint";

/** @param {unknown} value */
function field(value) {
  if (typeof value === "string" && value.trim()) return html("bdi", {}, value);
  return html(
    "code",
    {},
    typeof value === "bigint" ? String(value) : JSON.stringify(value, (_, it) => bigintAsText(it)),
  );
}

/** @type {(columns: Columns, row: Row) => string} */
export function groupName({ key: names }, { key }) {
  if (!key) return "all other groups";
  return names.map((name) => field(key[name]).textContent).join(", ") || "all";
}

/** @type {(columns: Columns) => Column[]} */
export function keyColumns({ key: names }) {
  return names.map((title, index) => ({
    title,
    kind: "key",
    cell: ({ key }) => (key ? field(key[title]) : index === 0 && html("em", {}, "all other groups")),
  }));
}

/**
 * How far an interval reaches from its estimate, as a share of that.
 * @param {Figures} figures
 * @param {string} name
 */
export function spread({ values, intervals }, name) {
  const [value, ends] = [Number(values[name]), intervals[name]?.map(Number)];
  return ends && value ? Math.max(...ends.map((end) => Math.abs(end - value))) / Math.abs(value) : undefined;
}

/**
 * In a window that is not exact, a sign says whether it is about so much, at least, or at most.
 * @param {Columns} columns
 * @param {Figures} figures
 * @param {string} name
 * @param {boolean} exact
 */
export function valueCell({ bounds }, figures, name, exact) {
  const value = figures.values[name];
  if (value === null || value === undefined) return NONE;
  const bound = Object.hasOwn(bounds, name) && (bounds[name] === "lower" ? "≥ " : "≤ ");
  const sign = exact ? "" : bound || "≈ ";
  if (!isNumber(value)) return html("span", { class: "text" }, sign, field(value));
  const within = exact ? undefined : spread(figures, name);
  const title = figures.intervals[name]?.map(roughly).join(" to ") ?? String(value);
  const text = sign + (exact || bound ? figure(value) : roughly(value));
  return html("span", { title }, text, within !== undefined && html("small", {}, ` ±${percent(within)}`));
}
