// Asks for the admin key, and shows the page that the address names.

import { CartdError } from "../js/index.js";
import { button, say } from "./actions.js";
import { admin, get, KEY_NAME } from "./api.js";
import { balance, balances } from "./balances.js";
import { cache } from "./cache.js";
import { cart, carts, customer, customers } from "./customers.js";
import { discount, discounts } from "./discounts.js";
import { card, el, note } from "./dom.js";
import { form, text } from "./fields.js";
import { live } from "./loading.js";
import { order, orders } from "./orders.js";
import { overview } from "./overview.js";
import { product, products } from "./products.js";
import { shippingMethod, shippingMethods, taxZone, taxZones } from "./shipping-and-tax.js";

/** Each page's title, its content, and the content for one id. @type {Record<string, [string, () => Node[], ((id: string) => Node[])?]>} */
const PAGES = {
  overview: ["Overview", overview],
  orders: ["Orders", orders, order],
  products: ["Products", products, product],
  discounts: ["Discounts", discounts, discount],
  shipping: ["Shipping", shippingMethods, shippingMethod],
  tax: ["Tax", taxZones, taxZone],
  balances: ["Gift cards", balances, balance],
  customers: ["Customers", customers, customer],
  carts: ["Carts", carts, cart],
  cache: ["Cache", cache],
};

const [nav, main] = [document.getElementsByTagName("nav")[0], document.getElementsByTagName("main")[0]];

function signOut() {
  sessionStorage.removeItem(KEY_NAME);
  window.onhashchange = null;
  nav.replaceChildren();
  const key = text("Admin key", { type: "password", required: true, autocomplete: "current-password" });
  const signIn = form("Sign in", { key }, ({ key }) => check(key).then(() => enter(key)));
  main.replaceChildren(card("Console", note("The key is CARTD_ADMIN_KEY. It stays in this tab."), signIn));
  signIn.querySelector("input")?.focus();
}

/** The metrics answer even while MySQL is down, which is when the console is wanted. @param {string} token */
const check = (token) => admin.call("GET", "/metrics", undefined, { token });

/** @param {string} key */
function enter(key) {
  sessionStorage.setItem(KEY_NAME, key);
  admin.defaults.token = key;
  const links = Object.entries(PAGES).map(([name, [title]]) => el("a", { href: `#${name}` }, title));
  nav.replaceChildren(...links, el("a", { href: "../docs/" }, "API"), button("Sign out", signOut));
  function show() {
    const [wanted, id] = location.hash.slice(1).split("/");
    const name = Object.hasOwn(PAGES, wanted) ? wanted : "overview";
    const [title, all, one] = PAGES[name];
    for (const link of links) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    say();
    document.title = `${title} · cartd`;
    main.replaceChildren(...(id && one ? one(decodeURIComponent(id)) : all()));
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  window.onhashchange = show;
  show();
}

const health = live(async () => {
  const trouble = await get("/readyz").then(
    () => "",
    (error) =>
      error.code
        ? "cartd cannot reach MySQL, so the shop is closed."
        : "cartd does not answer. What this page shows may be out of date.",
  );
  return trouble ? [note(trouble, "bad")] : [];
});
health.replaceChildren();
document.body.append(Object.assign(health, { id: "health" }));

const remembered = sessionStorage.getItem(KEY_NAME);
if (remembered) {
  enter(remembered);
  check(remembered).catch(
    (error) => error instanceof CartdError && [401, 403].includes(error.status) && signOut(),
  );
} else {
  signOut();
}
