// The two modules in docs/storefront.md, run as they are written.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { API_KEY, openPage, startCartd } from "./harness.js";

const SECRET = "jwt-secret-for-the-tests-0123456789";
const guide = readFileSync(new URL("../../docs/storefront.md", import.meta.url), "utf8");
const [browserCode, backendCode] = [...guide.matchAll(/```js\n(.*?)```/gs)].map((block) => block[1]);

function jwt(sub) {
  const parts = [
    { alg: "HS256" },
    { sub, iss: "shop", aud: "cartd", exp: Math.floor(Date.now() / 1000) + 600 },
  ];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}`;
}

test("a guest shops in a browser, logs in, and pays through the backend", async (t) => {
  const shop = createServer((request, response) => {
    const isScript = request.url === "/cart.js";
    response
      .writeHead(200, { "content-type": isScript ? "text/javascript" : "text/html" })
      .end(isScript ? browserCode : "<title>Shop</title>");
  }).listen(0, "127.0.0.1");
  t.after(() => shop.close());
  await once(shop, "listening");
  const origin = `http://127.0.0.1:${shop.address().port}`;
  const settings = {
    CARTD_CORS_ORIGINS: origin,
    CARTD_JWT_SECRET: SECRET,
    CARTD_JWT_ISSUER: "shop",
    CARTD_JWT_AUDIENCE: "cartd",
  };
  const { url, call } = await startCartd(t, settings);
  await call("POST", "/v1/carts/u42/items", { sku: "tee", quantity: 1 });

  const page = await openPage(t);
  await page.goto(origin);
  const { total, etag } = await page.evaluate(
    async ([url, token]) => {
      const { Cart } = await import("/cart.js");
      const cart = new Cart(url);
      await Promise.all([cart.add("mug", 1), cart.add("mug", 1)]);
      const afterReload = new Cart(url);
      return { total: (await afterReload.logIn("u42", token)).total, etag: afterReload.etag };
    },
    [url, jwt("u42")],
  );
  assert.equal(total, 4900);

  // As after the secret that signed the guest's token was withdrawn.
  const totals = await page.evaluate(
    async ([url, token]) => {
      const { Cart } = await import("/cart.js");
      const outdated = () => {
        localStorage.setItem("guest cart", JSON.stringify({ id: "guest-1", token: "guest-1.00" }));
        return new Cart(url);
      };
      return [(await outdated().add("mug", 1)).total, (await outdated().logIn("u42", token)).total];
    },
    [url, jwt("u42")],
  );
  assert.deepEqual(totals, [1250, 4900]);

  Object.assign(process.env, { CARTD_URL: url, CARTD_API_KEY: API_KEY });
  const { pay, settle } = await import(`data:text/javascript,${encodeURIComponent(backendCode)}`);
  assert.equal((await pay("u42", etag, { charge: () => false })).status, "cancelled");
  const refunded = [];
  const cancelledMeanwhile = {
    charge: (id) => call("POST", `/v1/orders/${id}/cancel`),
    refund: (id) => refunded.push(id),
  };
  assert.equal((await pay("u42", etag, cancelledMeanwhile)).status, "cancelled");
  assert.equal(refunded.length, 1);
  const paid = await pay("u42", etag, { charge: (_, due) => due === 5395 });
  assert.equal(paid.status, "confirmed");

  // Webhooks that come again, or late.
  for (const isPaid of [true, false]) assert.equal((await settle(paid.id, isPaid, {})).status, "confirmed");

  await call("PUT", "/admin/products/wool", { name: "Wool", prices: { ISK: 5, MGA: 5 } });
  for (const [currency, amount] of [
    ["ISK", 50000],
    ["MGA", 5],
  ]) {
    const actions = [
      { action: "set_currency", currency },
      { action: "add", sku: "wool", quantity: 1 },
    ];
    await call("PATCH", `/v1/carts/${currency}`, { actions });
    assert.equal((await pay(currency, "*", { charge: (_, due) => due === amount })).status, "confirmed");
  }

  const withoutShipping = backendCode.replace("shipping: 495", "");
  const free = await import(`data:text/javascript,${encodeURIComponent(withoutShipping)}`);
  await call("PUT", "/admin/products/sample", { name: "Sample", prices: { USD: 0 } });
  await call("POST", "/v1/carts/free/items", { sku: "sample", quantity: 1 });
  assert.equal((await free.pay("free", "*", {})).status, "confirmed");
});
