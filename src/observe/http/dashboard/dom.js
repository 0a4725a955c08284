// Building and updating the page. Strings only ever become text nodes, so no key can become markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Attributes} attributes Those that begin with `--` are CSS variables.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  element.append(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Gives an element these children. Nodes that are there already are changed and not replaced, which keeps focus,
 * selection and scrolling, and lets CSS animate the change.
 * @param {Element} parent
 * @param {...Child} children
 */
export function show(parent, ...children) {
  const wanted = [...html("div", {}, ...children).childNodes];
  for (const [index, node] of wanted.entries()) {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) update(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {Element} old
 * @param {Element} node
 */
function update(old, node) {
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids setting a style as an attribute.
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  show(old, ...node.childNodes);
}

/**
 * @template T
 * @typedef {{ title: string, head?: Node, kind: string, cell: (item: T) => Child }} Column `kind` is the class of its cells.
 */

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} items
 */
export function table(columns, items) {
  const head = columns.map(({ title, head, kind }) => html("th", { class: kind, scope: "col" }, head ?? title));
  const cells = (/** @type {T} */ item) =>
    columns.map(({ title, kind, cell }) => html("td", { class: kind, "data-title": title }, cell(item)));
  const rows = items.map((item) => html("tr", {}, ...cells(item)));
  return html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...rows));
}

/** @param {[tone: string, share: number][]} parts */
export const bar = (parts) =>
  html("div", { class: "bar" }, ...parts.map(([tone, share]) => html("i", { class: tone, "--share": share })));

/**
 * One of a row of buttons.
 * @type {(value: string | number, chosen: boolean, ...children: Child[]) => HTMLElement}
 */
export const choice = (value, chosen, ...children) =>
  html("button", { type: "button", value, "aria-pressed": String(chosen) }, ...children);

/**
 * @param {HTMLElement} row Of {@link choice}s.
 * @param {(value: string) => void} choose
 */
export function onChoice(row, choose) {
  row.addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    if (button) choose(button.value);
  });
}
