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
  element.append(...children);
  return element;
}

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => el("section", {}, el("h2", {}, title), ...children);

/** @param {Child[]} children */
export const columns = (...children) => el("div", { className: "columns" }, ...children);

/** @param {string} text @param {string} className */
export const note = (text, className = "muted") => el("p", { className }, text);

/** @param {string} text @param {HTMLElement} control */
export const field = (text, control) => el("label", {}, text, control);

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const head = el("tr", {}, ...headings.map((text) => el("th", { scope: "col" }, text)));
  const body = rows.map((cells) => el("tr", {}, ...cells.map((cell) => el("td", {}, cell))));
  const grid = el("table", {}, el("thead", {}, head), el("tbody", {}, ...body));
  return el("div", { className: "scroll" }, grid);
}

/** @param {unknown} [error] Without one, the message is cleared. */
export function report(error) {
  const text = error instanceof Error ? error.message : "";
  document.getElementById("problem")?.replaceChildren(text);
}

/** @param {() => Promise<unknown>} work */
export function attempt(work) {
  report();
  work().catch(report);
}

/** @param {string} text @param {() => Promise<unknown>} work @param {string} [label] */
export const button = (text, work, label = text) =>
  el("button", { type: "button", ariaLabel: label, onclick: () => attempt(work) }, text);

/** @param {string} text @param {() => Promise<unknown>} work @param {Child[]} fields */
export function form(text, work, ...fields) {
  const element = el("form", {}, ...fields, el("button", { type: "submit" }, text));
  element.onsubmit = (event) => {
    event.preventDefault();
    attempt(work);
  };
  return element;
}

/** Repeats `work` for as long as `element` is on the page.
 * @param {HTMLElement} element @param {() => Promise<unknown>} work */
export async function keepFresh(element, work) {
  let failed = false;
  do {
    try {
      await work();
      if (failed) report();
      failed = false;
    } catch (error) {
      report(error);
      failed = true;
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  } while (element.isConnected);
}

/** @type {Record<string, number>} */
const exponents = await (await fetch("exponents.json")).json();

/** @param {number} amount In minor units. @param {string} currency */
export function money(amount, currency) {
  const digits = exponents[currency] ?? 0;
  const decimals = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return (amount / 10 ** digits).toLocaleString(undefined, { style: "currency", currency, ...decimals });
}

/** @param {import("./api.js").Cart} cart @param {(line: import("./api.js").Line) => Child} [action] */
export function cartView(cart, action) {
  const rows = cart.items.map((line) => [
    el("div", {}, line.name, ...Object.entries(line.attributes).map((pair) => note(pair.join(": ")))),
    String(line.quantity),
    line.unavailable ? "unavailable" : money(line.total, cart.currency),
    ...(action ? [action(line)] : []),
  ]);
  const headings = ["Product", "Quantity", "Total", ...(action ? ["Change"] : [])];
  const saving = cart.discount_code
    ? `, after ${money(cart.discount, cart.currency)} off with ${cart.discount_code}`
    : "";
  return el(
    "div",
    {},
    rows.length ? table(headings, rows) : note("The cart is empty."),
    ...cart.notices.map((notice) => note(`${notice.code.replaceAll("_", " ")} ${notice.sku ?? ""}`, "bad")),
    el("p", {}, el("strong", {}, `Total ${money(cart.total, cart.currency)}`), saving),
    note(`Version ${cart.version}`),
  );
}
