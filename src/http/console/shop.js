// The demo shop of `cartd dev`. It plays both the browser and the shop's backend.

import { call, get } from "./api.js";
import { attempt, button, card, cartView, columns, el, field, form, money, note, table } from "./dom.js";
import { prices } from "./lists.js";

const CART = "/v1/carts/demo";

/** @param {string} apiKey */
export function shop(apiKey) {
  const [shelf, basket, source] = [el("div"), el("div"), el("p", { role: "status" })];
  const [payment, code] = [
    el("div", { role: "status" }),
    el("input", { required: true, placeholder: "WELCOME10" }),
  ];
  /** @param {string} method @param {string} path @param {object} [body] */
  const send = (method, path, body) => call(method, path, body, apiKey);

  async function readCart() {
    const response = await send("GET", CART);
    const status = response.headers.get("cache-status");
    source.className = status === "cartd; hit" ? "good" : "muted";
    source.textContent = `${status === "cartd; hit" ? "A cache hit: Redis answered" : "Not a hit: MySQL answered"} (${status})`;
    /** @param {import("./api.js").Line} line */
    const remove = (line) =>
      button(
        "Remove",
        () => send("DELETE", `${CART}/items/${line.id}`).then(readCart),
        `Remove ${line.name}`,
      );
    basket.replaceChildren(cartView(await response.json(), remove));
  }

  async function stockShelf() {
    /** @type {{products: import("./api.js").Product[]}} */
    const { products } = await get("/admin/products");
    const rows = products.map((product) => [
      product.name,
      prices(product),
      String(product.available ?? "plenty"),
      button(
        "Add",
        () => send("POST", `${CART}/items`, { sku: product.sku, quantity: 1 }).then(readCart),
        `Add ${product.name}`,
      ),
    ]);
    shelf.replaceChildren(table(["Product", "Price", "Left", "Buy"], rows));
  }

  /** @param {string} path */
  async function order(path) {
    /** @type {import("./api.js").Order} */
    const { id, status, total, currency } = await (await send("POST", path)).json();
    payment.replaceChildren(
      note(`Order ${id} for ${money(total, currency)} is ${status}.`, status === "confirmed" ? "good" : ""),
    );
    if (status === "pending") {
      const pay = button("Pay", () => order(`/v1/orders/${id}/confirm`));
      payment.append(
        pay,
        " ",
        button("Cancel", () => order(`/v1/orders/${id}/cancel`)),
      );
      pay.focus();
    }
    await Promise.all([stockShelf(), readCart()]);
  }

  attempt(() => Promise.all([stockShelf(), readCart()]));
  const discount = form(
    "Apply",
    () => send("PUT", `${CART}/discount`, { code: code.value }).then(readCart),
    field("Discount code", code),
  );
  const actions = el(
    "p",
    {},
    button("Read again", readCart),
    " ",
    button("Check out", () => order(`${CART}/checkout`)),
  );
  return [
    columns(card("Demo shop", shelf), card('The cart "demo"', basket, source, discount, actions, payment)),
  ];
}
