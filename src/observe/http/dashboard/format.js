// Numbers and times as the page writes them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
// Past these, a sum of fractions shows only the error of its binary form.
const EVERY_DIGIT = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 15,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
});
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

export const NONE = "–";

/** @param {number} count */
export const compact = (count) => COMPACT.format(count);

/** @param {number} share Only all or nothing is written as that. */
export const percent = (share) => (share > 0.99 && share < 1 ? ">99%" : PERCENT.format(share));

/** @param {number} time */
export const millis = (time) => (time < 1000 ? `${Math.round(time)} ms` : `${Number((time / 1000).toPrecision(3))} s`);

/** @param {number} time */
export const clock = (time) => CLOCK.format(time);

/** @param {number} time */
export const day = (time) => DAY.format(time).replace(/,.*/, "");

/**
 * An exact figure. If it has more than six digits after the point and its leading zeros, it ends in an ellipsis.
 * @param {number | bigint} value
 */
export function figure(value) {
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return WHOLE.format(value);
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER || Math.abs(value) < 1e-6) return String(value);
  return EVERY_DIGIT.format(value).replace(/(\.0*[1-9]\d{5})\d+$/, "$1…");
}

/** @param {number | bigint} value An estimate. */
export function roughly(value) {
  if (Number.isNaN(value)) return NONE;
  return Math.abs(Number(value)) >= 1000 ? WHOLE.format(value) : ROUGH.format(value);
}

/** @param {number} value For an axis. */
export const short = (value) => (Math.abs(value) >= 1000 ? compact(value) : ROUGH.format(value));

/** @param {number} size */
export const bytes = (size) =>
  size < 2 ** 20 ? `${Math.ceil(size / 2 ** 10)} KiB` : `${WHOLE.format(size / 2 ** 20)} MiB`;

/** @param {RowWindow} window */
export const span = ({ window_start, window_end }) => `${moment(window_start)} to ${moment(window_end)}`;

/** @param {string} text RFC 3339. The day is left out if it is today. */
export function moment(text) {
  const time = Date.parse(text);
  if (Number.isNaN(time)) return text;
  const date = DAY.format(time) === DAY.format() ? "" : `${DAY.format(time)} `;
  return date + clock(time) + (new Date(time).toISOString().match(/\.(?!000)\d+/)?.[0] ?? "");
}

/** @param {number} seconds */
export function uptime(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
