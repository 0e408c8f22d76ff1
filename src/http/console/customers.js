// One customer's orders and cart, and one cart in both stores.

import { carefulButton, say } from "./actions.js";
import { admin, at, get } from "./api.js";
import { card, columns, el, link, note } from "./dom.js";
import { loaded, opener } from "./loading.js";
import { orderList } from "./orders.js";
import { pricedView } from "./prices.js";

/** @import {Schemas} from "../js/index.js" */

export const customers = () => [card("Customers", opener("customers", "Customer id"))];

/** @param {string} id */
export const customer = (id) => [
  loaded(async (reload) => {
    const question = `Erase ${id}? Their carts go, and their id and all attributes are taken from their orders. Amounts stay.`;
    const erase = carefulButton("Erase", question, async () => {
      await admin.call("DELETE", at`/admin/customers/${id}`, undefined, { timeoutMs: 600_000 });
      await reload();
      say(`${id} has been erased.`);
    });
    const cart = el("p", {}, link("carts", id, "The cart with this id"));
    return [card(`Customer ${id}`, cart, orderList(at`/admin/orders?customer=${id}`), el("p", {}, erase))];
  }),
];

export const carts = () => [card("Carts", opener("carts", "Cart id"))];

/** @type {Record<string, string>} */
const WITHOUT_VALUE = {
  absent: "Redis does not hold this cart. The next read fills it.",
  claimed: "A write or a fill is under way, so reads come from MySQL.",
  garbage: "The key holds something that cartd did not write, so reads come from MySQL.",
  off: "The cache is off, so reads come from MySQL.",
};

/** @param {string} id */
export const cart = (id) => [
  ...carts(),
  loaded(async () => {
    /** @type {Schemas["CartComparison"]} */
    const { mysql, redis, entry } = await get(at`/admin/cache/carts/${id}`);
    if (!mysql.version && !redis?.version) return [note(`There is no cart with the id "${id}".`, "bad")];
    const agree = JSON.stringify(mysql) === JSON.stringify(redis);
    const verdict = agree
      ? note("They agree.", "good")
      : note("They differ. Unless a write came in between, run an audit.", "bad");
    return [
      redis ? verdict : "",
      columns(
        card(
          `${id} in MySQL`,
          pricedView(mysql),
          link("orders", mysql.pending_order?.id, "Its pending order"),
        ),
        card(`${id} in Redis`, redis ? pricedView(redis) : note(WITHOUT_VALUE[entry])),
      ),
    ];
  }),
];
