// The lines of a cart, a quote or an order, and how its total is made up.

import { describeNotice, formatMoney } from "../js/index.js";
import { el, facts, note, table } from "./dom.js";

/** @import {Schemas} from "../js/index.js" */
/** @typedef {Schemas["Prices"] | Schemas["Order"]} Priced */

/** @param {Record<string, number> | null | undefined} amounts */
export const inEachCurrency = (amounts) =>
  Object.entries(amounts ?? {})
    .map(([currency, amount]) => formatMoney(amount, currency))
    .join(", ");

/** @param {Schemas["Line"]} line */
export const lineName = (line) =>
  el(
    "div",
    {},
    line.name,
    ...Object.entries(line.attributes).map((pair) => note(pair.join(": "))),
    line.gift ? note("A gift") : "",
  );

/** @param {Priced} priced */
export function totals(priced) {
  /** @param {number} amount */
  const money = (amount) => formatMoney(amount, priced.currency);
  /** @param {boolean} onShipping @returns {[string, string][]} */
  const discounts = (onShipping) =>
    priced.discounts
      .filter(({ target }) => (target === "shipping") === onShipping)
      .map(({ title, amount }) => [title, onShipping ? `saves ${money(amount)}` : money(-amount)]);
  const taxes = priced.taxes.map(({ rate, amount }) => ({ name: `Tax at ${rate}%`, amount }));
  if (!taxes.length && priced.tax) taxes.push({ name: "Tax", amount: priced.tax });
  const list = facts([
    ["Subtotal", money(priced.subtotal)],
    ...discounts(false),
    ["Shipping", priced.shipping_method || priced.shipping ? money(priced.shipping) : ""],
    ...discounts(true),
    ...taxes.map(
      ({ name, amount }) =>
        /** @type {[string, string]} */ ([priced.tax_included ? `${name}, included` : name, money(amount)]),
    ),
  ]);
  return el(
    "div",
    { className: "totals" },
    list,
    el("p", { className: "total" }, `Total ${money(priced.total)}`),
  );
}

/** @param {Schemas["Prices"]} cart */
export const notices = (cart) => cart.notices.map((notice) => note(describeNotice(notice, cart), "bad"));

/** @param {Priced} priced */
export function pricedView(priced) {
  /** @param {number} amount */
  const money = (amount) => formatMoney(amount, priced.currency);
  const rows = priced.items.map((line) => [
    lineName(line),
    `${line.quantity} × ${money(line.unit_price)}${line.refunded_quantity ? `, ${line.refunded_quantity} refunded` : ""}`,
    el("div", {}, ...line.discounts.map(({ id, amount }) => el("div", {}, `${id} ${money(-amount)}`))),
    line.unavailable ? "unavailable" : money(line.total),
  ]);
  const lines = rows.length
    ? table(["Product", "Quantity", "Discounts", "Total"], rows)
    : note("It has no lines.");
  return el("div", {}, lines, ...("notices" in priced ? notices(priced) : []), totals(priced));
}
