// Asks for /status over and over, and hands it to each part of the page.

import { byId } from "./dom.js";
import { showLoad } from "./load.js";
import { listenToOverview, showHealth, showOverview } from "./overview.js";
import { fetchRows, listenToQuery, showQuery } from "./query.js";
import { showRecords } from "./records.js";

const POLL_EVERY = 500;
const TIMEOUT = 5000;
const THEME = "dslash-theme";

/** @type {Status | undefined} */
let status;

/**
 * Keeps every digit of a 64-bit key or sum, in browsers that show a number's source.
 * @type {(name: string, value: unknown, context?: { source?: string }) => unknown}
 */
const keepDigits = (_, value, { source = "" } = {}) =>
  /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;

function draw() {
  if (!status) return;
  showOverview(status);
  showRecords(status);
  showLoad(status);
  byId("burst").hidden = status.can_burst === null;
  byId("burst").toggleAttribute("disabled", !status.can_burst);
}

/** @type {<T>(path: string) => Promise<T | undefined>} */
async function get(path) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT) });
    return response.ok ? JSON.parse(await response.text(), keepDigits) : undefined;
  } catch {
    return undefined;
  }
}

/** The number of the last request for rows. The answer to an earlier one is of choices that no longer hold. */
let asked = 0;

async function askForRows() {
  const [about, own] = [status, ++asked];
  if (!about) return;
  const pages = await fetchRows(about, get);
  if (own === asked) showQuery(about, ...pages);
}

async function poll() {
  try {
    // Being asked makes the instance preview its estimates, which is wasted on a tab that nobody sees.
    if (document.hidden) return;
    status = await get("status");
    document.body.classList.toggle("stale", !status);
    const sentence = "dslash does not answer. These are the last figures that it gave.";
    if (!status) showHealth({ state: "No answer", level: "bad", sentence, detail: null });
    draw();
    await askForRows();
  } finally {
    setTimeout(poll, POLL_EVERY);
  }
}

function listenToTheme() {
  const { dataset } = document.documentElement;
  // A browser may forbid storage, and the choice then lasts as long as the page.
  const remember = (/** @type {() => void} */ use) => {
    try {
      use();
    } catch {}
  };
  remember(() => {
    dataset.theme = localStorage.getItem(THEME) ?? "";
  });
  byId("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (dataset.theme || system) === "dark" ? "light" : "dark";
    dataset.theme = theme === system ? "" : theme;
    remember(() => localStorage.setItem(THEME, dataset.theme ?? ""));
  });
}

byId("burst").addEventListener("click", () => {
  byId("burst").toggleAttribute("disabled", true);
  // If this fails, the next poll says why.
  fetch("burst", { method: "POST" }).catch(() => {});
});
listenToTheme();
listenToOverview(draw);
listenToQuery(askForRows);
poll();
