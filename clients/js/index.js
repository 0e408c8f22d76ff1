/** @typedef {import("./openapi.js").components["schemas"]} Schemas */

export { Backend } from "./backend.js";
export { CartdError, Connection } from "./connection.js";
export { decimal, formatMoney, parseMoney } from "./money.js";
export { describeNotice, describeReason } from "./notices.js";
export { ShopperCart } from "./shopper.js";
