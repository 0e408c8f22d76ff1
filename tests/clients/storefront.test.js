// The client in clients/js as npm installs it, and the two modules in docs/storefront.md as they are written.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { API_KEY, eventually, openPage, startCartd } from "./harness.js";

const SECRET = "jwt-secret-for-the-tests-0123456789";
const guide = readFileSync(new URL("../../docs/storefront.md", import.meta.url), "utf8");
const [browserCode, backendCode] = [...guide.matchAll(/```js\n(.*?)```/gs)].map((block) => block[1]);

const project = mkdtempSync(join(tmpdir(), "shop-"));
after(() => rmSync(project, { recursive: true }));
const run = (program, ...words) =>
  execFileSync(program, words, { cwd: project, encoding: "utf8", stdio: "pipe" });
function write(name, text) {
  writeFileSync(join(project, name), text);
  return join(project, name);
}
write("package.json", '{"type": "module"}');
const packed = run("npm", "pack", "--silent", fileURLToPath(new URL("../../clients/js", import.meta.url)));
run("npm", "install", "--offline", "--no-audit", packed.trim().split("\n").at(-1));
const client = await import(write("client.js", 'export * from "cartd";'));

test("its types come from the OpenAPI document", () => {
  const check = (field) => {
    const code = `import { ShopperCart } from "cartd"; export const it: number = (await new ShopperCart("").add("mug")).${field};`;
    return run("tsc", "--noEmit", "--strict", "--module", "nodenext", write("check.ts", code));
  };
  assert.equal(check("total"), "");
  assert.throws(
    () => check("currency"),
    ({ stdout }) => stdout.includes("'string' is not assignable to type 'number'"),
  );
});

test("money is exact, in ISO's decimals", () => {
  for (const [amount, currency, shown] of [
    [2 ** 53 - 1, "USD", "$90,071,992,547,409.91"],
    [-5, "USD", "-$0.05"],
    [900, "JPY", "¥900"],
    [25500, "IQD", "IQD\u00a025.500"],
  ]) {
    assert.equal(client.formatMoney(amount, currency, "en-US"), shown);
    assert.equal(client.parseMoney(client.decimal(amount, currency), currency), amount);
  }
  for (const text of ["1,250", "1.255", "", "1e3"])
    assert.throws(() => client.parseMoney(text, "USD"), RangeError);
});

test("a watcher follows a price that changes and at once changes back", async (t) => {
  const { url, call } = await startCartd(t);
  const cart = new client.ShopperCart(url);
  await cart.add("mug");
  t.after(cart.watch(() => {}));
  const setPrice = (USD) => call("PUT", "/admin/products/mug", { name: "Enamel mug", prices: { USD } });
  for (let round = 0; round < 4; round++) {
    await setPrice(900);
    assert.equal((await cart.read()).subtotal, 900);
    await setPrice(1250);
    await eventually(() => assert.equal(cart.current.subtotal, 1250));
  }
});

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
    const page =
      '<script type="importmap">{"imports": {"cartd": "/cartd/index.js"}}</script><output></output>';
    const isScript = request.url.endsWith(".js");
    const script = () =>
      request.url === "/cart.js"
        ? browserCode.replace("https://cart.example.com", url)
        : readFileSync(join(project, "node_modules/cartd", basename(request.url)));
    response
      .writeHead(200, { "content-type": isScript ? "text/javascript" : "text/html" })
      .end(isScript ? script() : page);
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
  await page.evaluate(async () => {
    const { addToCart } = await import("/cart.js");
    await Promise.all([addToCart("mug"), addToCart("mug")]);
  });
  await page.reload();
  await page.evaluate(async (token) => (await import("/cart.js")).cart.logIn("u42", () => token), jwt("u42"));
  await page.getByText("$49.00").waitFor();
  await call("PUT", "/admin/products/mug", { name: "Mug", prices: { USD: 1000 } });
  await page.getByText("$44.00").waitFor();
  const etag = await page.evaluate(async () => (await import("/cart.js")).cart.etag);

  // In Node, and as after the secret that signed the guest's token was withdrawn.
  const outdated = () => {
    let kept = JSON.stringify({ id: "guest-1", token: "guest-1.00" });
    const keep = (_, value) => {
      kept = value;
    };
    return new client.ShopperCart(url, { storage: { getItem: () => kept, setItem: keep, removeItem: keep } });
  };
  assert.equal((await outdated().add("mug")).total, 1000);
  const inNode = outdated();
  assert.equal((await inNode.logIn("u42", jwt("u42"))).total, 4400);
  await assert.rejects(inNode.update([{ action: "clear" }], { ifMatch: '"old"' }), {
    code: "precondition_failed",
  });
  const watched = [];
  t.after(inNode.watch((cart) => watched.push(cart.items.length)));

  Object.assign(process.env, { CARTD_URL: url, CARTD_API_KEY: API_KEY });
  const { pay, settle } = await import(write("pay.js", backendCode));
  assert.equal((await pay("u42", etag, { charge: () => false })).status, "cancelled");
  const refunded = [];
  const cancelledMeanwhile = {
    charge: (id) => call("POST", `/v1/orders/${id}/cancel`),
    refund: (id) => refunded.push(id),
  };
  assert.equal((await pay("u42", etag, cancelledMeanwhile)).status, "cancelled");
  assert.equal(refunded.length, 1);
  const paid = await pay("u42", etag, { charge: (_, due) => due === 4895 });
  assert.equal(paid.status, "confirmed");
  await eventually(() => assert.equal(watched.at(-1), 0));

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
  const free = await import(write("free.js", withoutShipping));
  await call("PUT", "/admin/products/sample", { name: "Sample", prices: { USD: 0 } });
  await call("POST", "/v1/carts/free/items", { sku: "sample", quantity: 1 });
  assert.equal((await free.pay("free", "*", {})).status, "confirmed");
});
