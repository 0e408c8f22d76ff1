// What the shop's backend does with the API key.

import { CartdError, Connection } from "./connection.js";

/** @import {Schemas} from "./index.js" */
/** @import {Options} from "./connection.js" */

/** @param {string} id @param {string} [action] */
const orderPath = (id, action = "") => `/v1/orders/${encodeURIComponent(id)}${action}`;

export class Backend extends Connection {
  /** @param {string} url @param {string} apiKey @param {Options} [defaults] */
  constructor(url, apiKey, defaults) {
    super(url, { ...defaults, token: apiKey });
  }

  /**
   * Refuses with `precondition_failed` unless the cart is as the shopper saw it.
   * @param {string} cart @param {string} etag @param {Schemas["Checkout"]} [checkout]
   * @returns {Promise<Schemas["Order"]>}
   */
  checkOut(cart, etag, checkout = {}) {
    const headers = { "if-match": etag };
    return this.call("POST", `/v1/carts/${encodeURIComponent(cart)}/checkout`, checkout, { headers });
  }

  /** @param {Schemas["BuyNow"]} order @param {Options} [options] @returns {Promise<Schemas["Order"]>} */
  buy(order, options) {
    return this.call("POST", "/v1/orders", order, options);
  }

  /** @param {string} id @returns {Promise<Schemas["Order"]>} */
  order(id) {
    return this.call("GET", orderPath(id));
  }

  /** @param {string} id @param {Schemas["RefundInput"]} refund @param {Options} [options]
   * @returns {Promise<Schemas["Refund"]>} */
  refund(id, refund, options) {
    return this.call("POST", orderPath(id, "/refunds"), refund, options);
  }

  /**
   * Records how a payment ended. It is safe to repeat, late and in any order.
   * @param {string} id @param {boolean} isPaid
   * @returns {Promise<{order: Schemas["Order"], mustRefund: boolean}>}
   */
  async settle(id, isPaid) {
    /** @param {string[]} codes */
    const unless = (codes) => (/** @type {unknown} */ error) => {
      if (!(error instanceof CartdError && codes.includes(error.code ?? ""))) throw error;
    };
    const confirm = () => this.call("POST", orderPath(id, "/confirm"));
    const confirmed = isPaid && (await confirm().catch(unless(["refund_required", "order_cancelled"])));
    if (confirmed) return { order: confirmed, mustRefund: false };
    // Cancelled before any refund, so that a repeat cannot confirm what has been refunded.
    const cancel = this.call("POST", orderPath(id, "/cancel"), { if_status: "pending" });
    const order = (await cancel.catch(unless(["order_not_pending"]))) ?? (await this.order(id));
    return { order, mustRefund: isPaid && order.status === "cancelled" };
  }
}
