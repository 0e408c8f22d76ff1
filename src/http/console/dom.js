// Builds the page from nodes. Text only ever goes in as text.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<NoInfer<HTMLElementTagNameMap[Tag]>>} properties
 * @param {Child[]} children
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) =>
  el("section", { ariaLabel: title }, el("h2", {}, title), ...children);

/** @param {Child[]} children */
export const columns = (...children) => el("div", { className: "columns" }, ...children);

/** @param {Child[]} children */
export const inline = (...children) => el("div", { className: "inline" }, ...children);

/** @param {string} text @param {string} className */
export const note = (text, className = "muted") => el("p", { className }, text);

/** To the page of one thing. @param {string} page @param {string | null | undefined} id @param {string} [text] */
export const link = (page, id, text) =>
  id ? el("a", { href: `#${page}/${encodeURIComponent(id)}` }, text ?? id) : "";

/** @param {string | null | undefined} time */
export const when = (time) => (time ? new Date(time).toLocaleString() : "");

/** On a phone each row becomes a block, and each cell shows its heading.
 * @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  /** @param {Child} content @param {number} place */
  function cell(content, place) {
    const element = el("td", {}, content);
    element.dataset.heading = headings[place];
    return element;
  }
  const head = el("tr", {}, ...headings.map((text) => el("th", { scope: "col" }, text)));
  const body = rows.map((cells) => el("tr", {}, ...cells.map(cell)));
  return el("table", {}, el("thead", {}, head), el("tbody", {}, ...body));
}

/** @param {[string, Child][]} pairs Those with nothing to show are left out. */
export const facts = (pairs) =>
  el(
    "dl",
    {},
    ...pairs
      .filter(([, value]) => value)
      .flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );

/** Replaces what `parent` holds, and gives the focus back to the control of the same name.
 * @param {HTMLElement} parent @param {Child[]} children */
export function redraw(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.ariaLabel;
  parent.replaceChildren(...children);
  const same = [...parent.querySelectorAll("button, select")].find(
    (control) => control.ariaLabel === focused,
  );
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
}
