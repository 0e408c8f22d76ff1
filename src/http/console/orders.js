// Orders, with their refunds.

import { formatMoney } from "../js/index.js";
import { ask, carefulButton, say } from "./actions.js";
import { admin, at, get } from "./api.js";
import { card, el, facts, link, table, when } from "./dom.js";
import { amount, choice, flag, form, group, text, whole, withoutNulls } from "./fields.js";
import { list, loaded, opener } from "./loading.js";
import { pricedView } from "./prices.js";

/** @import {Schemas} from "../js/index.js" */

/** @param {string} path @param {import("./fields.js").Fields} [filters] */
export const orderList = (path, filters) =>
  list(
    path,
    ["Placed", "Status", "Customer", "Items", "Total"],
    /** @param {Schemas["Order"]} order */
    (order) => [
      link("orders", order.id, when(order.created_at)),
      order.status + (order.refunded ? `, ${formatMoney(order.refunded, order.currency)} refunded` : ""),
      link("customers", order.customer),
      order.items.map((line) => `${line.quantity} × ${line.name}`).join(", "),
      formatMoney(order.total, order.currency),
    ],
    filters,
  );

const STATUSES = {
  "": "Any",
  pending: "Pending",
  confirmed: "Confirmed",
  cancelled: "Cancelled",
  expired: "Expired",
};

export const orders = () => [
  card(
    "Orders",
    opener("orders", "Order id"),
    orderList("/admin/orders", {
      status: choice("Status", STATUSES),
      customer: text("Customer"),
      sku: text("SKU"),
    }),
  ),
];

/** @param {Schemas["Order"]} order @param {() => Promise<void>} reload */
function refundForm(order, reload) {
  const path = at`/admin/orders/${order.id}/refunds`;
  /** @param {number} value */
  const money = (value) => formatMoney(value, order.currency);
  const open = order.items
    .map((line) => ({ ...line, left: line.quantity - (line.refunded_quantity ?? 0) }))
    .filter(({ left }) => left);
  const ofLines = open.map(({ id, name, left }) => [
    id,
    group(name, {
      quantity: whole(`Units, of ${left}`, { min: "0", max: String(left) }),
      restock: flag("Back in stock"),
    }),
  ]);
  const shippingLeft = order.refunds.reduce((left, refund) => left - refund.shipping, order.shipping);
  if (!open.length && !shippingLeft) return "";
  const shipping = shippingLeft
    ? { shipping: amount(`Shipping, of ${money(shippingLeft)}`, order.currency) }
    : {};
  const fields = { ...Object.fromEntries(ofLines), ...shipping, reason: text("Reason") };
  return card(
    "Refund",
    form("Refund", fields, async (values) => {
      const items = open.map(({ id }) => ({ line_id: id, ...values[id] })).filter(({ quantity }) => quantity);
      const body = withoutNulls({ items, shipping: values.shipping ?? null, reason: values.reason });
      /** @type {Schemas["Refund"]} */
      const look = await admin.call("POST", `${path}?dry_run=true`, body);
      const parts = `${money(look.to_balance)} goes back to the gift card, and ${money(look.to_payment)} is for you to send through your payment provider.`;
      if (!(await ask(`Refund ${money(look.amount)}? ${parts}`, "Refund"))) return;
      /** @type {Schemas["Refund"]} */
      const made = await admin.call("POST", path, body);
      await reload();
      say(`Refunded ${money(made.amount)}.`);
    }),
  );
}

/** @param {Schemas["Order"]} order @param {() => Promise<void>} reload */
function cancelButton(order, reload) {
  const isPaid = order.status === "confirmed";
  const owed = order.refunds.reduce((left, refund) => left - refund.to_payment, order.due);
  const paid = ` It has been paid, so you must send ${formatMoney(owed, order.currency)} back through your payment provider.`;
  const question = `Cancel this order? Its stock and its part of a gift card are given back.${isPaid ? paid : ""}`;
  return carefulButton("Cancel the order", question, async () => {
    // It may have been paid since this page was loaded.
    await admin
      .call("POST", at`/admin/orders/${order.id}/cancel`, isPaid ? {} : { if_status: "pending" })
      .finally(reload);
    say("The order is cancelled.");
  });
}

/** @param {string} id */
export const order = (id) => [
  loaded(async (reload) => {
    /** @type {Schemas["Order"]} */
    const order = await get(at`/admin/orders/${id}`);
    /** @param {number} value */
    const money = (value) => formatMoney(value, order.currency);
    const about = facts([
      ["Status", order.status],
      ["Placed", when(order.created_at)],
      ["Held until", order.status === "pending" ? when(order.expires_at) : ""],
      ["Customer", link("customers", order.customer)],
      [
        "Goes to",
        [order.destination?.region, order.destination?.country, order.shipping_method]
          .filter(Boolean)
          .join(", "),
      ],
      ["From a gift card", link("balances", order.balance, money(order.balance_used))],
      ["By payment", money(order.due)],
      ...Object.entries(order.attributes),
    ]);
    const refunds = order.refunds.map((it) => [
      when(it.created_at),
      money(it.amount),
      money(it.to_payment),
      it.reason ?? "",
    ]);
    return [
      card(
        `Order ${order.id}`,
        about,
        pricedView(order),
        order.status === "cancelled" ? "" : el("p", {}, cancelButton(order, reload)),
      ),
      refunds.length
        ? card("Refunds so far", table(["When", "Amount", "By payment", "Reason"], refunds))
        : "",
      order.status === "confirmed" ? refundForm(order, reload) : "",
    ];
  }),
];
