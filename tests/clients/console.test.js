// The console, in Chromium. Screenshots go to generated/.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ADMIN_KEY,
  eventually,
  holdAnswer,
  intercept,
  loseAnswer,
  openPage,
  person,
  startCartd,
  whileHung,
} from "./harness.js";

const NAME = "<img src=x onerror=alert(1)>";
const NOTE = String.raw`"it's" \"</td> \\ '`;

test("the console", async (t) => {
  const cartd = await startCartd(t);
  const { url, call } = cartd;
  const page = await openPage(t);
  const { shows, lacks, press, open, fill, photograph, fitsItsWidth, seesTheMessage } = person(page);
  const visit = (hash) => page.goto(`${url}/console/#${hash}`);
  const agree = (name) => page.getByRole("dialog").getByRole("button", { name }).click();
  async function save() {
    await press("Save");
    await shows("Saved.");
  }
  let order;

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
    let isCharted = false;
    const shopper = async (_, n) => {
      while (!isCharted) {
        await call("POST", `/v1/carts/c${n}/items`, { sku: "ebook", quantity: 1 });
        for (let reads = 0; reads < 9; reads++) await call("GET", `/v1/carts/c${(n + reads + 1) % 8}`);
      }
    };
    const traffic = Promise.all(Array.from({ length: 8 }, shopper));
    const figures = async () =>
      (await page.locator(".figure").allTextContents()).map((text) => parseFloat(text) > 0);
    await eventually(async () => assert.deepEqual(await figures(), [true, false, true, true, true])).finally(
      () => {
        isCharted = true;
      },
    );
    await traffic;
  });

  await t.test(
    "adds a product with a price rule, and stocks it once although an answer is lost",
    async () => {
      await open("Products");
      await fill({ SKU: "a/b" });
      await press("Add");
      await fill({ Name: NAME, Price: "1,50 USD" });
      await press("Save");
      await shows('"1,50" is not an amount of USD');
      await press("Add a price rule");
      await fill({
        Price: "1.5 USD; 25.5 IQD",
        Tags: "a, b\nc",
        "Unit price": "1 USD",
        From: "2040-01-01T00:00",
      });
      await save();
      const stored = await call("GET", "/admin/products/a%2Fb");
      assert.deepEqual([stored.prices, stored.tags], [{ IQD: 25500, USD: 150 }, ["a, b", "c"]]);
      assert.deepEqual(stored.price_rules, [
        { currency: "USD", amount: 100, starts_at: "2039-12-31T23:00:00Z" },
      ]);
      await save();
      assert.deepEqual(await call("GET", "/admin/products/a%2Fb"), stored);

      await fill({ "Units counted": "10" });
      await press("Set the count");
      await loseAnswer(page, /adjustments/, "POST");
      await fill({ "Units to add, or minus to take": "5", Reason: "delivery" });
      await press("Adjust");
      await shows("+5");
      assert.equal((await call("GET", "/admin/stock/a%2Fb")).on_hand, 15);
    },
  );

  await t.test("issues and freezes a gift card", async () => {
    await visit("balances/card");
    await fill({ "Amount, or minus to take": "2 USD" });
    await press("Add money");
    await agree("Add money");
    await shows("History");
    const items = [{ sku: "a/b", quantity: 3, attributes: { note: NOTE } }];
    order = await call("POST", "/v1/orders", {
      items,
      customer: "u42",
      balance: "card",
      codes: ["WELCOME10"],
      shipping: 495,
    });
    await page.getByLabel("Frozen").check();
    await save();
    await eventually(async () => assert.equal((await call("GET", "/admin/balances/card")).frozen, true));
  });

  await t.test("finds an order, cancels no order that was paid meanwhile, and refunds it", async () => {
    await open("Orders");
    await fill({ "Order id": ` ${order.id} ` });
    await press("Open");
    await shows(`note: ${NOTE}`);
    await shows("Welcome: 10% off");
    await call("POST", `/v1/orders/${order.id}/confirm`);
    await press("Cancel the order");
    await agree("Cancel the order");
    await fill({ "Units, of 3": "1", "Shipping, of $4.95": "1" });
    await page.getByLabel("Back in stock").check();
    await press("Refund");
    await shows("Refund $2.35?");
    await agree("Go back");
    assert.equal((await call("GET", `/admin/orders/${order.id}`)).refunded, 0);
    await press("Refund");
    await agree("Refund");
    await shows("Refunded $2.35.");
    assert.equal((await call("GET", "/admin/stock/a%2Fb")).on_hand, 13);
    const other = await call("POST", "/v1/orders", { items: [{ sku: "mug", quantity: 1 }] });
    await visit(`orders/${other.id}`);
    await shows("Held until");
    await press("Cancel the order");
    await agree("Cancel the order");
    await shows("The order is cancelled.");
    assert.equal((await call("GET", `/admin/orders/${other.id}`)).status, "cancelled");
  });

  await t.test("makes a discount, previews it, issues codes and withdraws it", async () => {
    await visit("discounts/LATER");
    await page.getByLabel("Applies").selectOption("automatic");
    await fill({ Title: "Later", "Percent off": "20", From: "2040-01-01T00:00" });
    await save();
    await open("Discounts");
    await fill({ SKU: "mug", Quantity: "2" });
    await press("Preview");
    await shows("has not started yet");
    await fill({ "At, if not now": "2040-06-01T00:00" });
    await press("Preview");
    await shows("Total $20.00");
    await open("LATER");
    await page.getByLabel("Applies").selectOption("issued");
    await save();
    await fill({ "How many codes": "3" });
    await press("Issue");
    await press("Revoke");
    await agree("Revoke");
    await eventually(async () =>
      assert.equal((await call("GET", "/admin/discounts/LATER/codes")).codes.length, 2),
    );
    await press("Withdraw");
    await agree("Withdraw");
    await shows("It does not exist yet");
  });

  await t.test("saves each kind of rule as it was, and makes new ones", async () => {
    for (const [hash, path] of [
      ["discounts/SOCKS"],
      ["discounts/PIN"],
      ["products/scarf"],
      ["shipping/post", "shipping-methods/post"],
      ["tax/california", "tax-zones/california"],
    ]) {
      const before = await call("GET", `/admin/${path ?? hash}`);
      await visit(hash);
      await page.getByRole("heading", { name: hash.split("/")[1] }).waitFor();
      await save();
      assert.deepEqual(await call("GET", `/admin/${path ?? hash}`), before);
    }
    await visit("shipping/owl");
    await shows("It does not exist yet");
    await press("Add a rate");
    await fill({ Name: "Owl", "Countries, if not all": "fr", Cost: "1 USD" });
    await save();
    await visit("tax/france");
    await shows("It does not exist yet");
    await press("Add a rate");
    await fill({ Countries: "fr", Class: "standard", Percent: "5.5" });
    await save();
    const quote = await call("POST", "/v1/quotes", {
      items: [{ sku: "tee", quantity: 1 }],
      destination: { country: "FR" },
    });
    assert.deepEqual([quote.shipping_method, quote.total], ["owl", 2638]);
  });

  await t.test("shows a cart in both stores, and nothing of it under another id", async () => {
    await call("POST", "/v1/carts/u42/items", { sku: "a/b", quantity: 1, attributes: { note: NOTE } });
    await visit("carts/u42");
    await shows("They agree");
    assert.equal(await page.getByText(`note: ${NOTE}`).count(), 2);
    for (const [id, words] of [
      ["u43", "There is no cart"],
      ["u 42", "1 to 128"],
    ]) {
      await fill({ "Cart id": id });
      await press("Open");
      await shows(words);
      assert.equal(await page.getByText(/They agree|Total/).count(), 0);
    }
  });

  await t.test("shows the newest search, and a page once", async () => {
    const rugs = Array.from({ length: 6000 }, (_, n) => ({
      sku: `rug-${1000 + n}`,
      name: "Rug",
      prices: { JPY: 900 },
    }));
    await call("POST", "/admin/batch", { products: rugs });
    await open("Products");
    await shows("¥900");
    const overtake = await holdAnswer(page, /search=mug/, "GET");
    await fill({ "Name or SKU": "mug" });
    await press("Search");
    await shows("Loading…");
    await fill({ "Name or SKU": "scarf wool " });
    await press("Search");
    await shows("Wool scarf");
    overtake();
    await page.waitForResponse(/search=mug/);
    await page.waitForResponse(/readyz/);
    assert.equal(await page.getByText("Enamel mug").count(), 0);

    await fill({ "Name or SKU": "rug" });
    await press("Search");
    await page.getByRole("button", { name: "Show more" }).dblclick();
    await shows("rug-1099");
    assert.equal(await page.locator("tbody tr").count(), 100);
  });

  await t.test("runs a rebuild and an audit", async () => {
    await open("Cache");
    await press("Start rebuild");
    await shows("Rebuild done: 9 of 9");
    await press("Start audit");
    await shows(/Audit done: .* 0 diverged/);
    await shows("Started ");
  });

  await t.test("fits a desk and a phone, and keeps text as text", async () => {
    const screens = {
      overview: "Redis answers",
      orders: NAME,
      [`orders/${order.id}`]: "Refunds so far",
      products: NAME,
      "products/a%2Fb": "delivery",
      discounts: "WELCOME10",
      "discounts/SOCKS": "Pending and confirmed",
      shipping: "Owl",
      "shipping/post": "Up to grams",
      tax: "germany",
      "tax/germany": "Percent",
      "balances/card": "-$2.00",
      "customers/u42": NAME,
      "carts/u42": "u42 in MySQL",
      cache: "Audit done",
    };
    for (const width of [1280, 390]) {
      await page.setViewportSize({ width, height: 720 });
      for (const [hash, text] of Object.entries(screens)) {
        await visit(hash);
        await page.reload();
        await shows(text);
        assert.ok(await fitsItsWidth(), hash);
        assert.equal(await page.locator("img").count(), 0);
        await photograph(`${width}-${hash.replace(/\/.*/, "-one")}`);
      }
    }
    await visit("discounts/EMPTY");
    await press("Save");
    await shows("percent_off");
    assert.ok(await seesTheMessage());
    await open("Tax");
    await lacks("percent_off");
  });

  await t.test("erases a customer", async () => {
    await visit("customers/u42");
    await press("Erase");
    await agree("Erase");
    await shows("There are none.");
    assert.equal((await call("GET", `/admin/orders/${order.id}`)).customer, null);
  });

  await t.test("stays signed in through a passing 502", async () => {
    await intercept(page, /metrics/, "GET", (route) => route.fulfill({ status: 502, body: "Bad Gateway" }));
    await page.reload();
    await open("Overview");
    await shows("Redis answers reads");
  });

  await t.test("does not look well while a server is down", async () => {
    const healthy = page.locator("main .good");
    for (const [server, words] of [
      [/redis|valkey/, "come from MySQL"],
      [/mysqld|mariadbd/, "cannot reach MySQL"],
      [/cartd/, "may be out of date"],
    ]) {
      await whileHung(cartd, server, async () => {
        await shows(words);
        await healthy.waitFor({ state: "detached" });
      });
      await healthy.waitFor();
    }
  });

  await t.test("links to a reference that fits a phone and needs no other host", async () => {
    await page.locator("#health p").waitFor({ state: "detached" });
    await open("API");
    await page.getByText("Add to a cart").click();
    await shows("Enamel mug");
    await shows("rate_limited");
    assert.equal(await page.getByPlaceholder("cart").inputValue(), "u42");
    await page.screenshot({ path: "generated/390-reference.png" });
    assert.ok(await fitsItsWidth());
    assert.deepEqual(page.problems, []);
  });
});
