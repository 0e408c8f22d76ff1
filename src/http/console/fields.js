// Forms, from descriptions of their fields. A field that is left empty reads as null.

import { decimal, parseMoney } from "../js/index.js";
import { attempt, button } from "./actions.js";
import { el, inline } from "./dom.js";

/** @typedef {(value?: any) => {element: HTMLElement, read: () => any}} Field */
/** @typedef {Record<string, Field>} Fields A field named "..." gets the whole object, and adds to it. */

/** @param {string} label @param {HTMLElement} control */
function labelled(label, control) {
  control.ariaLabel = label;
  return el("label", {}, label, control);
}

/**
 * @param {"input" | "textarea"} tag @param {Partial<HTMLInputElement>} usual
 * @param {(value: any) => string} show @param {(text: string) => any} parse
 * @returns {(label: string, properties?: Partial<HTMLInputElement>) => Field}
 */
const typed = (tag, usual, show, parse) => (label, properties) => (value) => {
  const control = el(tag);
  Object.assign(control, { ...usual, ...properties, value: value == null ? "" : show(value) });
  const shown = control.value;
  function read() {
    const text = control.value.trim();
    if (!text) return null;
    // What was not edited stays exactly as it is stored, whatever showing it has lost.
    return control.value === shown ? value : parse(text);
  }
  return { element: labelled(label, control), read };
};

/** @param {string} text @param {RegExp} separator */
const split = (text, separator) =>
  text
    .split(separator)
    .map((part) => part.trim())
    .filter(Boolean);

/** @param {string} text */
function parsePrice(text) {
  const [, number, code] = text.match(/^(\S+?)\s*([a-z]{3})$/i) ?? [];
  if (!code) throw new Error(`"${text}" needs an amount and a currency, as in 12.50 USD.`);
  return { currency: code.toUpperCase(), amount: parseMoney(number, code.toUpperCase()) };
}

/** @param {{amount?: number, currency: string}} price */
const showPrice = ({ amount, currency }) =>
  amount === undefined ? "" : `${decimal(amount, currency)} ${currency}`;

/** @param {string} time */
const localTime = (time) =>
  new Date(Date.parse(time) - 60_000 * new Date(time).getTimezoneOffset()).toISOString().slice(0, 16);

export const text = typed("input", {}, String, String);
export const whole = typed("input", { type: "number" }, String, Number);
export const percent = typed("input", { type: "number", step: "any" }, String, Number);
export const time = typed("input", { type: "datetime-local" }, localTime, (text) =>
  new Date(text).toISOString(),
);
export const price = typed("input", { placeholder: "12.50 USD" }, showPrice, parsePrice);
export const lines = typed(
  "textarea",
  { placeholder: "One on each line" },
  (all) => all.join("\n"),
  (text) => split(text, /\n/),
);
export const places = typed(
  "input",
  { placeholder: "DE, FR" },
  (all) => all.join(", "),
  (text) => split(text.toUpperCase(), /[\s,]/),
);

/** An amount for each currency. */
export const prices = typed(
  "input",
  { placeholder: "12.50 USD; 11.00 EUR" },
  (all) =>
    Object.entries(all)
      .map(([currency, amount]) => showPrice({ amount, currency }))
      .join("; "),
  (text) =>
    Object.fromEntries(
      split(text, /;/)
        .map(parsePrice)
        .map(({ currency, amount }) => [currency, amount]),
    ),
);

/** @param {string} label @param {string} currency */
export const amount = (label, currency) =>
  typed(
    "input",
    { inputMode: "decimal" },
    (value) => decimal(value, currency),
    (text) => parseMoney(text, currency),
  )(label);

/** @param {string} label @returns {Field} */
export const flag = (label) => (value) => {
  const box = el("input", { type: "checkbox", checked: Boolean(value) });
  return { element: el("label", { className: "flag" }, box, label), read: () => box.checked };
};

/** @param {string} label @param {Record<string, string>} options Each value, and its text. @returns {Field} */
export const choice = (label, options) => (chosen) => {
  const all = Object.entries(options).map(([value, text]) =>
    el("option", { value, selected: value === chosen }, text),
  );
  const select = el("select", {}, ...all);
  return { element: labelled(label, select), read: () => select.value || null };
};

/** @param {Record<string, any>} object @param {string[]} [kept] Those whose null clears something. */
export const withoutNulls = (object, kept = []) =>
  Object.fromEntries(Object.entries(object).filter(([name, value]) => value !== null || kept.includes(name)));

/** @param {Fields} fields @param {any} [values] */
function build(fields, values) {
  const made = Object.entries(fields).map(([name, field]) => ({
    name,
    ...field(name === "..." ? values : values?.[name]),
  }));
  /** @returns {Record<string, any>} */
  const read = () =>
    Object.assign({}, ...made.map(({ name, read }) => (name === "..." ? read() : { [name]: read() })));
  return { elements: made.map(({ element }) => element), read };
}

/** An object. @param {string} label @param {Fields} fields @returns {Field} */
export const group = (label, fields) => (values) => {
  const { elements, read } = build(fields, values);
  const element = label
    ? el("fieldset", {}, el("legend", {}, label), inline(...elements))
    : inline(...elements);
  const isEmpty = () => Object.values(read()).every((value) => value === null || value === false);
  return { element, read: () => (isEmpty() ? null : withoutNulls(read())) };
};

/** A list of objects. @param {string} label @param {string} adding @param {Fields} fields @returns {Field} */
export const rows = (label, adding, fields) => (values) => {
  const [list, all] = [el("div", { className: "rows" }), new Set()];
  /** @param {unknown} [value] */
  function add(value) {
    const row = group("", fields)(value);
    row.element.append(button("Remove", () => all.delete(row) && row.element.remove()));
    all.add(row);
    list.append(row.element);
  }
  for (const value of values ?? []) add(value);
  const element = el("fieldset", {}, el("legend", {}, label), list, button(adding, add, { repeats: true }));
  return { element, read: () => [...all].map((row) => row.read()).filter(Boolean) };
};

/** A map, with a row for each entry.
 * @param {string} label @param {string} adding @param {Field} name @param {Field} value @returns {Field} */
export const pairs = (label, adding, name, value) => (map) => {
  const { element, read } = rows(label, adding, { name, value })(
    Object.entries(map ?? {}).map(([name, value]) => ({ name, value })),
  );
  return {
    element,
    read: () => Object.fromEntries(read().map((/** @type {any} */ row) => [row.name, row.value ?? ""])),
  };
};

/** @param {string} action @param {Fields} fields @param {(values: Record<string, any>) => unknown} submit @param {any} [values] */
export function form(action, fields, submit, values) {
  const { elements, read } = build(fields, values);
  const send = el("button", { type: "submit" }, action);
  const element = el("form", { className: "inline", ariaLabel: action }, ...elements, send);
  element.onsubmit = (event) => {
    event.preventDefault();
    attempt(send, () => submit(read()));
  };
  return element;
}
