// Stock and orders, a page at a time.

import { get } from "./api.js";
import { attempt, button, card, el, field, form, money, note, table } from "./dom.js";

/**
 * @template Item
 * @param {string} title
 * @param {string} name The list's name in the API.
 * @param {Record<string, [string, HTMLInputElement | HTMLSelectElement]>} filters
 * @param {string[]} headings
 * @param {(item: Item) => Promise<string[]> | string[]} cells
 */
function list(title, name, filters, headings, cells) {
  const result = el("div");
  /** @param {URLSearchParams} query @param {string[][]} earlier */
  async function show(query, earlier = []) {
    const page = await get(`/admin/${name}?${query}`);
    const more = await Promise.all(/** @type {Item[]} */ (page[name]).map(cells));
    const rows = [...earlier, ...more];
    result.replaceChildren(
      rows.length ? table(headings, rows) : note(page.next ? "None so far." : "There are none."),
    );
    if (page.next === null) return;
    const next = new URLSearchParams(query);
    next.set("after", page.next);
    result.append(
      el(
        "p",
        {},
        button("Show more", () => show(next, rows)),
      ),
    );
  }
  const chosen = () => Object.entries(filters).map(([key, [, control]]) => [key, control.value]);
  const search = () => show(new URLSearchParams(chosen().filter(([, value]) => value)));
  attempt(search);
  return [
    card(
      title,
      form("Search", search, ...Object.values(filters).map(([text, control]) => field(text, control))),
      result,
    ),
  ];
}

/** @param {string[][]} options Each is a value and its text. */
const select = (...options) =>
  el(
    "select",
    {},
    ...[["", "Any"], ...options].map(([value, text]) => el("option", { value }, text ?? value)),
  );

/** @param {import("./api.js").Product} product */
export const prices = (product) =>
  Object.entries(product.prices)
    .map(([currency, amount]) => money(amount, currency))
    .join(", ");

export const stock = () =>
  list(
    "Products and stock",
    "products",
    {
      search: ["Name or SKU", el("input")],
      sold_out: ["Stock", select(["true", "Sold out"], ["false", "Not sold out"])],
    },
    ["SKU", "Name", "Price", "On hand", "Reserved", "Available"],
    /** @param {import("./api.js").Product} product */
    async (product) => {
      const about = [product.sku, product.name, prices(product)];
      if (product.available === null) return [...about, "", "", "untracked"];
      const { on_hand, reserved, available } = await get(`/admin/stock/${encodeURIComponent(product.sku)}`);
      return [...about, ...[on_hand, reserved, available].map(String)];
    },
  );

export const orders = () =>
  list(
    "Orders",
    "orders",
    {
      status: ["Status", select(["pending"], ["confirmed"], ["cancelled"], ["expired"])],
      customer: ["Customer", el("input")],
    },
    ["Placed", "Status", "Customer", "Items", "Total", "Id"],
    /** @param {import("./api.js").Order} order */
    (order) => [
      new Date(order.created_at).toLocaleString(),
      order.status,
      order.customer ?? "",
      order.items.map((line) => `${line.quantity} × ${line.name}`).join(", "),
      money(order.total, order.currency),
      order.id,
    ],
  );
