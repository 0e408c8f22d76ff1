// The console and the demo shop, in Chromium. Screenshots go to generated/.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN_KEY, openPage, startCartd } from "./harness.js";

const NAME = "<img src=x onerror=alert(1)>";
const NOTE = String.raw`"it's" \"</td> \\ '`;

test("the console", async (t) => {
  const { url, call } = await startCartd(t);
  const page = await openPage(t);
  const shows = (text) => page.getByText(text).first().waitFor();
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const open = (name) => page.getByRole("link", { name, exact: true }).click();
  const photograph = (name) => page.screenshot({ path: `generated/${name}.png`, fullPage: true });

  await t.test("asks for the admin key, by keyboard alone", async () => {
    await page.goto(`${url}/console`);
    await shows("The key is CARTD_ADMIN_KEY");
    await page.keyboard.type("wrong\n");
    await shows("not a valid key");
    await page.keyboard.press("ControlOrMeta+A");
    await page.keyboard.type(`${ADMIN_KEY}\n`);
    await shows("Redis answers reads");
  });

  await t.test("charts live traffic", async () => {
    const began = Date.now();
    const shopper = async (_, n) => {
      while (Date.now() - began < 1000 * (process.env.CHART_SECONDS ?? 4)) {
        await call("POST", `/v1/carts/c${n}/items`, { sku: "ebook", quantity: 1 });
        for (let reads = 0; reads < 9; reads++) await call("GET", `/v1/carts/c${(n + reads + 1) % 64}`);
      }
    };
    const traffic = Promise.all(Array.from({ length: 64 }, shopper));
    await page.waitForFunction(() =>
      [...document.querySelectorAll(".figure")].every((figure) => parseFloat(figure.textContent) > 0),
    );
    await traffic;
    await photograph("overview");
  });

  await t.test("sells in the demo shop, and says when a read was a hit", async () => {
    await open("Demo shop");
    await page.getByRole("button", { name: "Add Enamel mug" }).focus();
    await page.keyboard.press("Enter");
    await shows("Total $12.50");
    await page.getByLabel("Discount code").fill("welcome10");
    await press("Apply");
    await shows("Total $11.25");
    await press("Read again");
    await shows("A cache hit");
    await press("Check out");
    await shows("is pending");
    await photograph("shop");
    await page.keyboard.press("Enter");
    await shows("is confirmed");
    await shows("The cart is empty");
  });

  await t.test("shows hostile text as text", async () => {
    await call("PUT", "/admin/products/evil", { name: NAME, prices: { USD: 100 } });
    const cart = await call("POST", "/v1/carts/u42/items", {
      sku: "evil",
      quantity: 1,
      attributes: { note: NOTE },
    });
    assert.deepEqual([cart.items[0].name, cart.items[0].attributes], [NAME, { note: NOTE }]);
    await call("POST", "/v1/carts/u42/checkout");
    await open("Cart");
    await page.getByLabel("Cart id").fill("u42");
    await press("Compare");
    await shows("They agree");
    assert.equal(await page.getByText(`note: ${NOTE}`).count(), 2);
    await photograph("cart");
    for (const name of ["Stock", "Orders", "Demo shop"]) {
      await open(name);
      await page.waitForFunction((title) => document.title.startsWith(title), name);
      await shows(NAME);
      assert.equal(await page.locator("img").count(), 0);
    }
  });

  await t.test("filters orders", async () => {
    await open("Orders");
    await page.getByLabel("Status").selectOption("confirmed");
    await press("Search");
    await page.getByText(NAME).waitFor({ state: "detached" });
    await shows("1 × Enamel mug");
  });

  await t.test("shows prices in ISO's decimals, and a page once", async () => {
    for (let n = 10; n < 70; n++) {
      await call("PUT", `/admin/products/rug-${n}`, { name: "Rug", prices: { IQD: 25500, JPY: 900 } });
    }
    await open("Stock");
    await page.getByLabel("Name or SKU").fill("rug");
    await press("Search");
    await shows("rug-59");
    await shows(/IQD\s25\.500, ¥900/);
    await page.getByRole("button", { name: "Show more" }).evaluate((button) => {
      button.click();
      button.click();
    });
    await shows("rug-69");
    await call("GET", "/admin/products");
    assert.equal(await page.getByText("rug-69").count(), 1);
  });

  await t.test("runs a rebuild and an audit", async () => {
    await open("Cache");
    await press("Start rebuild");
    await shows("Rebuild done: 66 of 66");
    await press("Start audit");
    await shows(/Audit done: .* 0 diverged/);
    await photograph("cache");
  });

  await t.test("fits a phone", async () => {
    await page.setViewportSize({ width: 360, height: 700 });
    for (const [name, text] of [
      ["Overview", "Hit rate"],
      ["Stock", "Enamel mug"],
      ["Orders", "Enamel mug"],
      ["Demo shop", "Enamel mug"],
    ]) {
      await open(name);
      await page.waitForFunction((title) => document.title.startsWith(title), name);
      await shows(text);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), name);
    }
    await photograph("phone");
  });

  await t.test("links to a reference that needs no other host", async () => {
    await open("API");
    await shows("Add to a cart");
    assert.deepEqual(page.problems, []);
  });
});
