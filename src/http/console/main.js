// Asks for the admin key, and shows the page that the address names.

import { call, get, KEY_NAME, Refusal, unlessMissing } from "./api.js";
import { cache, cart } from "./cache.js";
import { button, card, el, field, form, note, report } from "./dom.js";
import { orders, stock } from "./lists.js";
import { overview } from "./overview.js";
import { shop } from "./shop.js";

const [nav, main] = [document.getElementsByTagName("nav")[0], document.getElementsByTagName("main")[0]];

function signOut() {
  sessionStorage.removeItem(KEY_NAME);
  window.onhashchange = null;
  const key = el("input", { type: "password", required: true, autocomplete: "current-password" });
  nav.replaceChildren();
  const signInForm = form("Sign in", () => signIn(key.value.trim()), field("Admin key", key));
  main.replaceChildren(
    card("Console", note("The key is CARTD_ADMIN_KEY. It stays in this tab."), signInForm),
  );
  key.focus();
}

/** @param {string} key */
async function signIn(key) {
  // The metrics answer even while MySQL is down, which is when the console is wanted.
  await call("GET", "/metrics", undefined, key);
  sessionStorage.setItem(KEY_NAME, key);
  /** @type {{api_key: string} | null} */
  const demo = await get("/admin/demo").catch(unlessMissing);
  /** @type {[string, string, () => Node[]][]} */
  const pages = [
    ["#overview", "Overview", overview],
    ["#cache", "Cache", cache],
    ["#cart", "Cart", cart],
    ["#stock", "Stock", stock],
    ["#orders", "Orders", orders],
  ];
  if (demo) pages.push(["#shop", "Demo shop", () => shop(demo.api_key)]);

  const links = pages.map(([href, title]) => el("a", { href }, title));
  nav.replaceChildren(
    ...links,
    el("a", { href: "../docs/" }, "API"),
    button("Sign out", async () => signOut()),
  );
  function show() {
    const current = Math.max(
      0,
      pages.findIndex(([href]) => href === location.hash),
    );
    for (const [place, link] of links.entries()) link.ariaCurrent = place === current ? "page" : null;
    report();
    document.title = `${pages[current][1]} · cartd`;
    main.replaceChildren(...pages[current][2]());
    main.focus({ preventScroll: true });
  }
  window.onhashchange = show;
  show();
}

const remembered = sessionStorage.getItem(KEY_NAME);
if (remembered) {
  signIn(remembered).catch((error) => {
    if (error instanceof Refusal) signOut();
    report(error);
  });
} else {
  signOut();
}
