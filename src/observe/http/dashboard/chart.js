// A time chart in SVG: stacked areas, bands, lines and a limit, with the values under the pointer.

import { html, show, svg } from "./dom.js";
import { clock, day, NONE } from "./format.js";

/**
 * @template T
 * @typedef {object} Series
 * @property {string} name
 * @property {string} tone The class that gives its colour.
 * @property {"area" | "band" | "line"} shape Areas are stacked in their order.
 * @property {(sample: T) => number | null} value
 * @property {(sample: T) => number | null} [floor] A band's.
 */

/**
 * @template T
 * @typedef {object} Plot
 * @property {T[]} samples
 * @property {number} span Milliseconds, back from the last sample.
 * @property {Series<T>[]} series
 * @property {(value: number) => string} format
 * @property {number | null} [limit]
 */

/**
 * @typedef {{ x: number, low: number, high: number }} Point
 * @typedef {{ time: number }} Timed
 */

const MARGIN = { top: 10, right: 4, bottom: 22, left: 54 };
const LABEL_WIDTH = 72;
const DAY = 86_400_000;
const STEPS = [1, 5, 10, 15, 30, 60, 120, 300, 900, 1800, 3600, 10800, 21600, 86400, 604800].map((it) => it * 1000);

/** @param {number[]} values Returns round values that span these and 0. */
function ticks(values) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = (values.every(Number.isInteger) ? Math.max(most - least, 4) : most - least) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(least / step);
  return Array.from(
    { length: Math.ceil((least + 4 * rough) / step) - first + 1 },
    (_, index) => (first + index) * step,
  );
}

/**
 * Each series' points, in runs that have no missing value.
 * @template {Timed} T
 * @param {Plot<T>} plot
 * @param {(time: number) => number} x
 */
function layers({ samples, series }, x) {
  const floor = samples.map(() => 0);
  return series.map(({ tone, shape, value, floor: under }) => {
    /** @type {Point[][]} */
    const runs = [[]];
    for (const [index, sample] of samples.entries()) {
      const [height, low] = [value(sample), shape === "area" ? (floor[index] ?? 0) : 0];
      if (height === null) runs.push([]);
      else runs.at(-1)?.push({ x: x(sample.time), low: under?.(sample) ?? low, high: low + height });
      if (shape === "area") floor[index] = low + (height ?? 0);
    }
    return { tone, shape, runs: runs.filter((run) => run.length > 0) };
  });
}

/** @template {Timed} T */
export class Chart {
  #canvas = html("div", { class: "canvas" });
  #legend = html("div", { class: "legend" });
  /** @type {Plot<T> | undefined} */
  #plot;
  /** @type {number | undefined} */
  #pointer;

  /** @param {HTMLElement} parent */
  constructor(parent) {
    parent.append(this.#canvas, this.#legend);
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
    for (const type of /** @type {const} */ (["pointermove", "pointerdown", "pointerleave"])) {
      this.#canvas.addEventListener(type, ({ clientX }) => {
        this.#pointer = type === "pointerleave" ? undefined : clientX - this.#canvas.getBoundingClientRect().left;
        this.#draw();
      });
    }
  }

  /** @param {Plot<T>} plot */
  show(plot) {
    const last = plot.samples.at(-1)?.time ?? 0;
    this.#plot = { ...plot, samples: plot.samples.filter(({ time }) => time >= last - plot.span && time <= last) };
    const entry = (/** @type {string} */ kind, /** @type {string} */ name) =>
      html("span", {}, html("i", { class: `swatch ${kind}` }), name);
    const entries = plot.series.map(({ name, tone, shape }) => entry(`${tone} ${shape}`, name));
    show(this.#legend, ...entries, plot.limit ? entry("limit", `target, ${plot.format(plot.limit)}`) : null);
    this.#draw();
  }

  #draw() {
    const plot = this.#plot;
    if (!plot) return;
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const end = plot.samples.at(-1)?.time ?? Date.now();
    const x = (/** @type {number} */ time) => right - ((end - time) / plot.span) * (right - MARGIN.left);
    const drawn = layers(plot, x);
    const heights = drawn.flatMap(({ runs }) => runs.flat().flatMap(({ low, high }) => [low, high]));
    const levels = ticks([Math.ceil(1.1 * (plot.limit ?? 0)), ...heights]);
    const [least, most] = [levels[0] ?? 0, levels.at(-1) ?? 1];
    const y = (/** @type {number} */ value) => bottom - ((value - least) / (most - least)) * (bottom - MARGIN.top);
    const rule = (/** @type {string} */ kind, /** @type {number} */ value) =>
      svg("path", { class: kind, d: `M${MARGIN.left},${Math.round(y(value)) + 0.5}H${right}` });

    const grid = levels.flatMap((level) => [
      rule("grid", level),
      svg("text", { x: MARGIN.left - 8, y: y(level) + 4, "text-anchor": "end" }, level ? plot.format(level) : "0"),
    ]);
    const step = STEPS.find((it) => x(end) - x(end - it) >= LABEL_WIDTH) ?? plot.span;
    for (let time = Math.floor(end / step) * step; time > end - plot.span; time -= step) {
      if (x(time) < right - 22)
        grid.push(svg("text", { x: x(time), y: height - 5, class: "time" }, (step < DAY ? clock : day)(time)));
    }
    const shapes = drawn.map(({ tone, shape, runs }) => {
      const outline = (/** @type {Point[]} */ run) => {
        const dash = run.length === 1 ? ["m-2,0h4"] : [];
        const back = shape !== "line" ? run.map((at) => `L${at.x},${y(at.low)}`).reverse() : dash;
        return `M${run.map((at) => `${at.x},${y(at.high)}`).join("L")}${back.join("")}`;
      };
      return svg("path", { class: `${tone} ${shape}`, d: runs.map(outline).join("") });
    });
    const sample = this.#pointedAt(plot, x);
    const cursor = sample && svg("path", { class: "cursor", d: `M${x(sample.time)},${MARGIN.top}V${bottom}` });
    const label = `${plot.series.map(({ name }) => name).join(", ")} over time`;
    const marks = [svg("g", {}, ...grid), ...shapes, plot.limit ? rule("limit", plot.limit) : null, cursor];
    const picture = svg("svg", { width, height, role: "img", "aria-label": label }, ...marks);
    show(this.#canvas, picture, sample && tooltip(plot, sample, x(sample.time) > width / 2));
  }

  /**
   * @param {Plot<T>} plot
   * @param {(time: number) => number} x
   */
  #pointedAt({ samples }, x) {
    const pointer = this.#pointer;
    if (pointer === undefined) return undefined;
    return [...samples].sort((a, b) => Math.abs(x(a.time) - pointer) - Math.abs(x(b.time) - pointer))[0];
  }
}

/**
 * @template {Timed} T
 * @param {Plot<T>} plot
 * @param {T} sample
 * @param {boolean} onLeft
 */
function tooltip({ series, format }, sample, onLeft) {
  const lines = series.map(({ name, tone, shape, value, floor }) => {
    const ends = [floor?.(sample), value(sample)].filter((it) => typeof it === "number");
    const swatch = html("i", { class: `swatch ${tone} ${shape}` });
    return html("div", {}, swatch, name, html("b", {}, ends.map(format).join(" to ") || NONE));
  });
  return html("div", { class: onLeft ? "tooltip left" : "tooltip" }, html("time", {}, clock(sample.time)), ...lines);
}
