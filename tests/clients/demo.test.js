// The demo shop in Chromium, behind Caddy with two instances. Screenshots go to generated/.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  behindProxy,
  eventually,
  holdAnswer,
  loseAnswer,
  openPage,
  person,
  startCartd,
  whileHung,
} from "./harness.js";

test("the demo shop", async (t) => {
  const cartd = await startCartd(t);
  const { call } = cartd;
  const url = await behindProxy(t, cartd);
  const page = await openPage(t);
  const otherTab = await page.context().newPage();
  const [{ shows, lacks, press, fill, photograph, fitsItsWidth, seesTheMessage }, other] = [
    person(page),
    person(otherTab),
  ];
  const orders = async () =>
    (await call("GET", "/admin/orders")).orders.map(({ status, total }) => [status, total]);

  await t.test("opens with no key at the first address, and a second tab follows", async () => {
    await page.goto(cartd.url);
    await shows("The cart is empty");
    await page.goto(`${url}/demo/`);
    await shows("The cart is empty");
    await otherTab.goto(`${url}/demo/`);
    await press("Add Enamel mug");
    await other.shows("Total $12.50");
  });

  await t.test("counts an add once although its answer is lost, and ignores a slow answer", async () => {
    await loseAnswer(page, /v1\/carts/, "PATCH");
    const retry = page.waitForResponse((response) => response.request().method() === "PATCH");
    await press("Add Enamel mug");
    await retry;
    await lacks("Total $12.50");
    const overtake = await holdAnswer(page, /v1\/carts/, "PATCH");
    await press("Add Cotton T-shirt");
    await other.shows("Total $49.00");
    await other.press("Add Canvas cap");
    await shows("Total $67.00");
    overtake();
    await shows("Cotton T-shirt is in your cart");
    assert.equal(await page.locator(".total").textContent(), "Total $67.00");
  });

  await t.test("follows a price, and says so in words", async () => {
    await call("PUT", "/admin/products/cap", { name: "Canvas cap", prices: { USD: 1500 } });
    await shows("Canvas cap now costs $15.00. It was $18.00.");
    await page.locator("article", { hasText: "Canvas cap" }).getByText("$15.00").waitFor();
    await fill({ "Discount code": "welcome10" });
    await press("Apply");
    await page.getByLabel("Delivery").selectOption("post");
    await shows("Total $62.55");
    await photograph("1280-demo");
  });

  await t.test("lowers a quantity, removes one line on a double click, and removes a code", async () => {
    await press("One less Enamel mug");
    await shows("Total $51.30");
    await page.getByRole("button", { name: "Remove Enamel mug" }).hover();
    await page.mouse.down();
    await page.mouse.up();
    await shows("Total $40.05");
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await call("DELETE", "/admin/discounts/WELCOME10");
    await shows("WELCOME10 has been withdrawn");
    await press("Remove the code WELCOME10");
    await lacks("WELCOME10");
    await shows("Total $43.95");
  });

  await t.test("keeps a pending order through a reload, and pays for the cart as it is", async () => {
    await press("Check out");
    await shows("Your order is held");
    await page.reload();
    await press("Add Tote bag");
    await press("Pay $58.95");
    await shows("You have paid $58.95");
    await other.shows("The cart is empty");
    await other.lacks("Cancel the order");
    assert.deepEqual(await orders(), [
      ["confirmed", 5895],
      ["cancelled", 4395],
    ]);
  });

  await t.test("cancels no order that another tab has paid", async () => {
    await press("Add Tote bag");
    await press("Check out");
    await other.shows("Your order is held");
    await otherTab.route(/\/cancel$/, async (route) => {
      await press("Pay $19.95");
      await shows("You have paid $19.95");
      await route.continue();
    });
    await other.press("Cancel the order");
    await other.shows("nothing was done");
    assert.deepEqual((await orders())[0], ["confirmed", 1995]);
    await otherTab.close();
  });

  await t.test("shows every product, as text, and a refusal in view on a phone", async () => {
    const name = "<img src=x onerror=alert(1)>";
    await page.setViewportSize({ width: 390, height: 720 });
    const poster = "Add Signed poster, limited run";
    await page.getByRole("button", { name: poster }).click({ clickCount: 4 });
    await shows("has 3 left");
    assert.ok(await seesTheMessage());
    assert.ok(await fitsItsWidth());
    await photograph("390-demo");
    const products = Array.from({ length: 60 }, (_, n) => ({
      sku: `z${10 + n}`,
      name: n < 59 ? "Rug" : name,
      prices: { USD: 1 },
    }));
    await call("POST", "/admin/batch", { products });
    await press("Show more");
    await press(`Add ${name}`);
    await page.locator("#cart").getByText(name).waitFor();
    assert.equal(await page.locator("img").count(), 0);
  });

  await t.test("goes on with Redis down, and counts an add once across a hung MySQL", async () => {
    const rugs = () => page.locator(".line", { hasText: "Rug" }).locator(".inline span").textContent();
    await whileHung(cartd, /redis|valkey/, async () => {
      await press("Add Rug");
      await shows("Rug is in your cart");
    });
    await whileHung(cartd, /mysqld|mariadbd/, async () => {
      await press("Add Rug");
      await page.waitForEvent("request", (request) => request.method() === "PATCH");
    });
    await shows("Rug is in your cart");
    await eventually(async () => assert.equal(await rugs(), "2"));
    assert.deepEqual(page.problems, []);
  });
});
