// A storefront on a guest's token. cartd's routes under /demo stand in for the shop's backend.

import { inWords, say } from "../console/actions.js";
import { card, el, redraw } from "../console/dom.js";
import { form, text } from "../console/fields.js";
import { formatMoney, ShopperCart } from "../js/index.js";
import { basket, payment } from "./basket.js";
import { shelf } from "./shelf.js";

const cart = new ShopperCart("..");
const [lines, checkout] = [el("div", {}, "Loading…"), el("div")];
const code = form(
  "Apply",
  { code: text("Discount code", { required: true, placeholder: "WELCOME10" }) },
  async ({ code: typed }) => {
    await cart.update([{ action: "add_code", code: typed }]);
    code.reset();
  },
);
const own = Object.assign(card("Your cart", lines, code, checkout), { id: "cart" });
document.querySelector("main")?.append(card("Products", shelf(cart)), own);

cart.watch(
  (now) => {
    document.getElementById("summary")?.replaceChildren(`Cart ${formatMoney(now.total, now.currency)}`);
    redraw(lines, basket(cart, now));
    redraw(checkout, payment(cart, now));
  },
  (error) => (error ? say(inWords(error), "bad") : say()),
);
