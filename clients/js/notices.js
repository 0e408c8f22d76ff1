// What a cart's notices and codes say, in English.

import { formatMoney } from "./money.js";

/** @import {Schemas} from "./index.js" */

/** @type {Record<Schemas["DiscountReason"], string>} */
const REASONS = {
  withdrawn: "has been withdrawn",
  not_started: "has not started yet",
  ended: "has ended",
  wrong_currency: "is not for this currency",
  used_up: "has been used up",
  customer_required: "is only for known customers",
  wrong_group: "is for another group of customers",
  wrong_country: "is for another country",
  no_eligible_items: "is for other products",
  below_minimum: "needs more in the cart",
  better_deal: "saves less than another discount",
  already_applied: "is already applied through another code",
  gift_unavailable: "has no gifts left",
  no_shipping_cost: "is for shipping, which is free already",
  code_not_entered: "needs its code",
};

/** Why a discount does not apply. It goes after the discount's name. @param {Schemas["DiscountReason"]} reason */
export const describeReason = (reason) => REASONS[reason] ?? "does not apply";

/** @param {Schemas["Notice"]} notice @param {Schemas["Prices"]} cart @returns {string} */
export function describeNotice(notice, cart) {
  const name =
    "sku" in notice ? (cart.items.find((line) => line.sku === notice.sku)?.name ?? notice.sku) : "";
  /** @param {number} amount */
  const money = (amount) => formatMoney(amount, cart.currency);
  switch (notice.code) {
    case "price_changed":
      return `${name} now costs ${money(notice.unit_price)}. It was ${money(notice.previous_price)}.`;
    case "unavailable":
      return `${name} is not for sale now, and is left out of the total.`;
    case "insufficient_stock":
      return notice.available ? `${name}: only ${notice.available} left.` : `${name} has sold out.`;
    case "total_too_large":
      return `${name} makes the total too large, and is left out of it.`;
    case "discount_unavailable":
      return `The code ${notice.discount_code} can no longer be used.`;
    case "gift_unavailable":
      return `The free gift (${name}) has run out.`;
    case "shipping_method_unavailable":
      return "The delivery that was chosen is not available, so the cheapest is used.";
    case "no_shipping":
      return "This cannot be delivered to that address.";
    case "lines_combined":
      return `${name} was in both carts. The quantity is now ${notice.quantity}.`;
    case "quantity_reduced":
      return `${name} was cut from ${notice.requested} to ${notice.quantity}.`;
    case "currency_changed":
      return `Prices are now in ${notice.currency}.`;
    case "not_carried_over":
      return `The ${notice.field.replaceAll("_", " ")} of the other cart was not kept.`;
  }
}
