// The products, kept up to date.

import { button, say } from "../console/actions.js";
import { el, note, redraw } from "../console/dom.js";
import { inEachCurrency } from "../console/prices.js";

/** @import {Schemas, ShopperCart} from "../js/index.js" */

const REFRESH_MS = 2000;

/** @param {ShopperCart} cart @param {Schemas["Product"]} product */
function tile(cart, { sku, name, prices, sale_prices, available, backorder }) {
  const isSoldOut = available === 0 && !backorder;
  const add = () => cart.add(sku).then(() => say(`${name} is in your cart.`));
  const regular = sale_prices ? el("s", { className: "muted" }, inEachCurrency(prices)) : "";
  return el(
    "article",
    {},
    el("h3", {}, name),
    el("p", {}, inEachCurrency({ ...prices, ...sale_prices }), " ", regular),
    note(isSoldOut ? "Sold out" : available ? `${available} left` : ""),
    Object.assign(button("Add", add, { label: `Add ${name}`, repeats: true }), { disabled: isSoldOut }),
  );
}

/** @param {ShopperCart} cart */
export function shelf(cart) {
  const element = el("div", {}, "Loading…");
  let [pagesWanted, shown, latest] = [1, "", 0];
  async function refresh() {
    const turn = ++latest;
    let [products, next] = [/** @type {Schemas["Product"][]} */ ([]), /** @type {string | null} */ ("")];
    for (let pages = 0; next !== null && (pages < pagesWanted || !products.length); pages++) {
      /** @type {Schemas["ProductPage"]} */
      const page = await cart.connection.call(
        "GET",
        `/demo/products?${new URLSearchParams({ after: next })}`,
      );
      [products, next] = [[...products, ...page.products], page.next];
    }
    const state = JSON.stringify([products, next]);
    if (turn !== latest || state === shown) return;
    shown = state;
    const more = button("Show more", () => {
      pagesWanted++;
      return refresh();
    });
    redraw(element, [
      el("div", { className: "shelf" }, ...products.map((product) => tile(cart, product))),
      next ? el("p", {}, more) : "",
    ]);
  }
  // The cart's watch already says when cartd does not answer.
  const keepFresh = () =>
    refresh()
      .catch(() => {})
      .then(() => setTimeout(keepFresh, REFRESH_MS));
  keepFresh();
  return element;
}
