// Products, their price rules, and their stock with its history.

import { carefulButton, say } from "./actions.js";
import { admin, at, get, unlessMissing } from "./api.js";
import { card, el, facts, link, note, when } from "./dom.js";
import { editor } from "./editor.js";
import {
  choice,
  flag,
  form,
  lines,
  pairs,
  price,
  prices,
  rows,
  text,
  time,
  whole,
  withoutNulls,
} from "./fields.js";
import { list, loaded, opener } from "./loading.js";
import { inEachCurrency } from "./prices.js";

/** @import {Schemas} from "../js/index.js" */

export const products = () => [
  card(
    "Products",
    list(
      "/admin/products",
      ["Name", "SKU", "Price", "Available"],
      /** @param {Schemas["Product"]} product */
      ({ sku, name, prices, sale_prices, available }) => [
        link("products", sku, name),
        sku,
        inEachCurrency(prices) + (sale_prices ? `, now ${inEachCurrency(sale_prices)}` : ""),
        String(available ?? "untracked"),
      ],
      {
        search: text("Name or SKU"),
        sold_out: choice("Stock", { "": "Any", true: "Sold out", false: "Not sold out" }),
      },
    ),
  ),
  card("A new product", opener("products", "SKU", "Add")),
];

const FIELDS = {
  name: text("Name", { required: true }),
  prices: prices("Price", { required: true }),
  tax_class: text("Tax class", { placeholder: "standard" }),
  grams: whole("Grams"),
  limit_per_customer: whole("Most for one customer"),
  sells_from: time("Sells from"),
  tags: lines("Tags"),
  digital: flag("Needs no shipping"),
  price_rules: rows("Price rules", "Add a price rule", {
    "...": price("Unit price", { required: true }),
    starts_at: time("From"),
    ends_at: time("Until"),
    min_quantity: whole("From this many"),
    group: text("For the group"),
  }),
  details: pairs("Details, such as image", "Add a detail", text("Detail", { required: true }), text("Value")),
};

/** @param {string} sku */
const stock = (sku) =>
  loaded(async (reload) => {
    const path = at`/admin/stock/${sku}`;
    /** @type {Schemas["Stock"] | null} */
    const now = await get(path).catch(unlessMissing);
    /** @param {string} method @param {string} route @param {object} [values] */
    async function change(method, route, values) {
      await admin.call(method, route, values && withoutNulls(values));
      await reload();
      say("The stock has been changed.");
    }
    const count = form(
      "Set the count",
      {
        on_hand: whole("Units counted", { required: true }),
        counted_at: time("Counted at, if not now"),
        backorder: flag("Sell on below zero"),
      },
      (values) => change("PUT", path, values),
      { backorder: now?.backorder },
    );
    if (!now) return [note("It is untracked, and never runs out. A count starts tracking it."), count];
    const adjustment = {
      delta: whole("Units to add, or minus to take", { required: true }),
      reason: text("Reason"),
    };
    const question = `Stop tracking ${sku}? Its count is dropped, and it then sells without limit.`;
    return [
      facts([
        ["On hand", String(now.on_hand)],
        ["Reserved", String(now.reserved)],
        ["Available", String(now.available)],
      ]),
      form("Adjust", adjustment, (values) => change("POST", `${path}/adjustments`, values)),
      count,
      el(
        "p",
        {},
        carefulButton("Stop tracking", question, () => change("DELETE", path)),
      ),
      list(
        `${path}/movements`,
        ["When", "Change", "On hand", "Reason", "Order"],
        /** @param {Schemas["StockMovement"]} movement */
        ({ at, delta, on_hand, reason, order_id }) => [
          when(at),
          delta > 0 ? `+${delta}` : String(delta),
          String(on_hand),
          reason,
          link("orders", order_id),
        ],
      ),
    ];
  });

/** @param {string} sku */
export const product = (sku) => [
  editor({
    title: `Product ${sku}`,
    path: at`/admin/products/${sku}`,
    fields: FIELDS,
    clearable: Object.keys(FIELDS),
    consequence: "It can no longer be bought, and carts that have it say so.",
    more: () => [card("Stock", stock(sku))],
  }),
];
