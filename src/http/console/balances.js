// Gift cards and store credit.

import { formatMoney } from "../js/index.js";
import { ask, say } from "./actions.js";
import { admin, at, get, unlessMissing } from "./api.js";
import { card, link, note, when } from "./dom.js";
import { flag, form, price, time } from "./fields.js";
import { list, loaded, opener } from "./loading.js";

/** @import {Schemas} from "../js/index.js" */

export const balances = () => [
  card(
    "Gift cards",
    note("Open one by its id, or type a new id to issue one."),
    opener("balances", "Gift card id"),
  ),
];

/** @param {string} id */
export const balance = (id) => [
  loaded(async (reload) => {
    const path = at`/admin/balances/${id}`;
    /** @type {Schemas["Balance"] | null} */
    const now = await get(path).catch(unlessMissing);
    const saved = () => reload().then(() => say("Saved."));
    const adjust = form(
      "Add money",
      { "...": price("Amount, or minus to take", { required: true }) },
      async ({ amount, currency }) => {
        if (
          !(await ask(`Add ${formatMoney(amount, currency)} to ${id}? It can be spent at once.`, "Add money"))
        )
          return;
        await admin.call("POST", `${path}/adjustments`, { delta: amount, currency }).then(saved);
      },
    );
    if (!now)
      return [card(`Gift card ${id}`, note("There is no such gift card. Adding money issues it."), adjust)];
    const terms = { expires_at: time("Expires"), frozen: flag("Frozen") };
    const history = list(
      `${path}/movements`,
      ["When", "Change", "Order"],
      /** @param {Schemas["BalanceMovement"]} movement */
      ({ at, delta, order_id }) => [when(at), formatMoney(delta, now.currency), link("orders", order_id)],
    );
    return [
      card(
        `Gift card ${id}`,
        note(formatMoney(now.amount, now.currency), "figure"),
        adjust,
        form("Save", terms, (values) => admin.call("PUT", path, values).then(saved), now),
      ),
      card("History", history),
    ];
  }),
];
