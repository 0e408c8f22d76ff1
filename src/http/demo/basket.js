// The cart's lines and totals, and paying for it.

import { attempt, button, say } from "../console/actions.js";
import { el, inline, note } from "../console/dom.js";
import { choice } from "../console/fields.js";
import { lineName, notices, totals } from "../console/prices.js";
import { CartdError, describeReason, formatMoney } from "../js/index.js";

/** @import {Schemas, ShopperCart} from "../js/index.js" */

const COUNTRIES = { US: "United States", DE: "Germany", GB: "United Kingdom" };

/** @param {ShopperCart} cart @param {Schemas["Line"]} line @param {string} currency */
function lineView(cart, line, currency) {
  const { id, name, quantity } = line;
  const controls = inline(
    Object.assign(
      button("−", () => cart.setQuantity(id, quantity - 1), { label: `One less ${name}`, repeats: true }),
      { disabled: quantity === 1 },
    ),
    el("span", {}, String(quantity)),
    button("+", () => cart.add(line.sku, 1, line.attributes), { label: `One more ${name}`, repeats: true }),
    button("Remove", () => cart.setQuantity(id, 0), { label: `Remove ${name}` }),
  );
  const cost = line.unavailable ? "unavailable" : formatMoney(line.unit_price * quantity, currency);
  return el("div", { className: "line" }, lineName(line), el("span", {}, cost), line.gift ? "" : controls);
}

/** @param {ShopperCart} cart @param {import("../console/fields.js").Field} field @param {unknown} value
 * @param {(chosen: string) => Schemas["Action"]} action */
function picker(cart, field, value, action) {
  const { element, read } = field(value);
  element.onchange = () => attempt(element, () => cart.update([action(read())]));
  return element;
}

/** @param {ShopperCart} cart @param {Schemas["Cart"]} now */
export function basket(cart, now) {
  /** @param {number} amount */
  const money = (amount) => formatMoney(amount, now.currency);
  const codes = now.codes.map(({ code, reason }) => {
    const remove = button("Remove", () => cart.update([{ action: "remove_code", code }]), {
      label: `Remove the code ${code}`,
    });
    return el(
      "div",
      { className: "inline code" },
      note(`${code} ${reason ? describeReason(reason) : "is applied"}.`, reason ? "bad" : "good"),
      remove,
    );
  });
  if (!now.items.length)
    return [note("The cart is empty. Open this page in a second tab, and watch it follow."), ...codes];
  const country = now.destination?.country ?? "US";
  const methods = Object.fromEntries(
    now.shipping_options.map(({ id, name, amount }) => [id, `${name}, ${money(amount)}`]),
  );
  return [
    ...now.items.map((line) => lineView(cart, line, now.currency)),
    ...notices(now),
    ...now.offers.map(({ title, minimum, missing }) =>
      note(`${title}: add ${minimum === "subtotal" ? money(missing) : missing} more.`),
    ),
    inline(
      picker(cart, choice("Country", { [country]: country, ...COUNTRIES }), country, (country) => ({
        action: "set_destination",
        destination: { country },
      })),
      now.shipping_method
        ? picker(cart, choice("Delivery", methods), now.shipping_method, (shipping_method) => ({
            action: "set_shipping_method",
            shipping_method,
          }))
        : "",
    ),
    totals(now),
    ...codes,
  ];
}

/** @param {ShopperCart} cart @param {Schemas["Cart"]} now */
export function payment(cart, now) {
  const [seen, pending] = [{ "if-match": cart.etag ?? "" }, now.pending_order];
  /** @param {string} step @param {object} body @param {Record<string, string>} [headers] @returns {Promise<Schemas["Order"]>} */
  async function backend(step, body, headers) {
    const { id, token } = await cart.credentials();
    return cart.connection
      .call("POST", `/demo/carts/${id}/${step}`, body, { token, headers })
      .catch(async (error) => {
        await cart.read().catch(() => {});
        const isOutdated =
          error instanceof CartdError &&
          ["precondition_failed", "order_not_pending"].includes(error.code ?? "");
        throw isOutdated
          ? new Error("The cart has changed meanwhile, so nothing was done. Please look at it again.")
          : error;
      });
  }
  const checkOut = () => backend("checkout", {}, seen);
  async function pay() {
    // A cart that has been edited since its checkout gets a new order, so what is paid is what is shown.
    const order = await backend("pay", { order: (await checkOut()).id });
    await cart.read();
    say(`Thank you. You have paid ${formatMoney(order.total, order.currency)}.`);
  }
  if (!pending)
    return now.items.length
      ? [button("Check out", () => checkOut().then(() => cart.read()), { className: "main" })]
      : [];
  const cancel = button("Cancel the order", () =>
    backend("cancel", { order: pending.id }).then(() => cart.read()),
  );
  return [
    note(
      `Your order is held until ${new Date(pending.expires_at).toLocaleTimeString()}. No real money is taken.`,
    ),
    inline(
      now.items.length
        ? button(`Pay ${formatMoney(now.total, now.currency)}`, pay, { className: "main" })
        : "",
      cancel,
    ),
  ];
}
