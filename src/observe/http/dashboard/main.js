// Asks for /status over and over, and hands it to each part of the page.

import { byId } from "./dom.js";
import { showLoad } from "./load.js";
import { listenToOverview, showOverview, showState } from "./overview.js";
import { listenToRows, showRows } from "./rows.js";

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
  showRows(status);
  showLoad(status);
  byId("burst").hidden = status.can_burst === null;
  byId("burst").toggleAttribute("disabled", !status.can_burst);
}

/** @returns {Promise<Status | undefined>} */
async function fetchStatus() {
  try {
    const response = await fetch("status", { signal: AbortSignal.timeout(TIMEOUT) });
    return response.ok ? JSON.parse(await response.text(), keepDigits) : undefined;
  } catch {
    return undefined;
  }
}

async function poll() {
  try {
    // Being asked makes the instance preview its estimates, which is wasted on a tab that nobody sees.
    if (document.hidden) return;
    status = await fetchStatus();
    document.body.classList.toggle("stale", !status);
    if (!status) showState("No answer", "bad", "dslash does not answer. These are the last figures that it gave.");
    draw();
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
listenToRows(draw);
poll();
