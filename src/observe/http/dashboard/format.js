// Numbers and times as the page writes them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en");
const FRACTION = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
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

/** @param {Figure | undefined} value */
export function figure(value) {
  if (value === null || value === undefined) return NONE;
  if (typeof value === "bigint") return WHOLE.format(value);
  if (value !== 0 && (Math.abs(value) > Number.MAX_SAFE_INTEGER || Math.abs(value) < 1e-6)) return value.toPrecision(6);
  return (Number.isInteger(value) ? WHOLE : FRACTION).format(value);
}

/** @param {string} text RFC 3339. The day is left out if it is today. */
export function moment(text) {
  const time = Date.parse(text);
  if (Number.isNaN(time)) return text;
  const day = DAY.format(time) === DAY.format() ? "" : `${DAY.format(time)} `;
  return day + clock(time) + (new Date(time).toISOString().match(/\.(?!000)\d+/)?.[0] ?? "");
}

/** @param {number} seconds */
export function uptime(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
