// One `cartd dev`, what can be put around it, and one Chromium.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const API_KEY = "api-key-for-the-tests-0123456789";
export const ADMIN_KEY = "admin-key-for-the-tests-0123456789";

export async function startCartd(test, settings = {}) {
  const directory = await mkdtemp(join(tmpdir(), "cartd-"));
  const env = { ...process.env, CARTD_API_KEY: API_KEY, CARTD_ADMIN_KEY: ADMIN_KEY, ...settings };
  const cartd = spawn(process.env.CARTD, ["dev", "--listen", "127.0.0.1:0", "--log", "warn"], {
    cwd: directory,
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(cartd, "exit");
  test.after(async () => {
    cartd.kill();
    await ended;
    await rm(directory, { recursive: true });
  });
  for await (const line of createInterface(cartd.stdout)) {
    const url = line.match(/serving on (http:\S+)\. /)?.[1];
    if (!url) continue;
    const call = async (method, path, body) => {
      const headers = { authorization: `Bearer ${path.startsWith("/v1") ? API_KEY : ADMIN_KEY}` };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      if (!response.ok) throw new Error(await response.text());
      return response.status === 204 ? null : response.json();
    };
    return { url, call, directory, pid: cartd.pid };
  }
  throw new Error("cartd did not start");
}

export async function eventually(check) {
  for (const deadline = Date.now() + 30_000; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Hangs `cartd dev`, or the server of it whose command matches `name`, while `work` runs. */
export async function whileHung({ pid }, name, work) {
  const processes = execFileSync("ps", ["-A", "-o", "pid=,ppid=,comm="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/));
  const family = (parent) => [
    parent,
    ...processes.filter((it) => it[1] === parent).flatMap(([child]) => family(child)),
  ];
  const own = family(String(pid));
  const victim = Number(processes.find(([id, , command]) => own.includes(id) && name.test(command))[0]);
  process.kill(victim, "SIGSTOP");
  await work().finally(() => process.kill(victim, "SIGCONT"));
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts a second instance, and Caddy before both under a prefix. Returns the address through Caddy. */
export async function behindProxy(test, { url, directory }) {
  const [second, proxy] = [await freePort(), await freePort()];
  const [first, guestSecret] = [
    new URL(url).host,
    readFileSync(join(directory, ".cartd/keys/guest"), "utf8"),
  ];
  const config = `{\n admin off\n persist_config off\n auto_https off\n}
    http://127.0.0.1:${proxy} {
      bind 127.0.0.1
      encode gzip {\n minimum_length 1\n }
      handle_path /shop/* {
        reverse_proxy /demo/* ${first}
        reverse_proxy ${first} 127.0.0.1:${second} {\n lb_policy round_robin\n }
      }
    }`;
  writeFileSync(join(directory, "Caddyfile"), config);
  const env = {
    ...process.env,
    CARTD_GUEST_SECRET: guestSecret,
    CARTD_COUNTRY: "US",
    XDG_DATA_HOME: directory,
  };
  for (const command of [
    `. .cartd/env; exec "$CARTD" serve --listen 127.0.0.1:${second}`,
    "exec caddy run --adapter caddyfile --config Caddyfile",
  ]) {
    const child = spawn("sh", ["-c", command], { cwd: directory, env, stdio: "ignore" });
    test.after(() => child.kill("SIGKILL"));
  }
  for (const port of [second, proxy]) await eventually(() => fetch(`http://127.0.0.1:${port}/healthz`));
  return `http://127.0.0.1:${proxy}/shop`;
}

/** Lets the next request that matches reach cartd, and then gives `deliver` its route and its answer. */
export function intercept(page, pattern, method, deliver) {
  let isUsed = false;
  return page.route(pattern, async (route) => {
    if (isUsed || route.request().method() !== method) return route.fallback();
    isUsed = true;
    await deliver(route, await route.fetch());
  });
}

export const loseAnswer = (page, pattern, method) =>
  intercept(page, pattern, method, (route) => route.abort());

/** Holds back the next answer that matches, until the function that this returns is called. */
export async function holdAnswer(page, pattern, method) {
  const { promise: released, resolve: release } = Promise.withResolvers();
  await intercept(page, pattern, method, (route, response) =>
    released.then(() => route.fulfill({ response })),
  );
  return release;
}

/** What a person does with a page. */
export const person = (page) => ({
  shows: (text) => page.getByText(text).first().waitFor(),
  lacks: (text) => page.getByText(text).first().waitFor({ state: "detached" }),
  press: (name) => page.getByRole("button", { name, exact: true }).last().click(),
  open: (name) => page.getByRole("link", { name, exact: true }).first().click(),
  async fill(fields) {
    for (const [label, value] of Object.entries(fields))
      await page.getByLabel(label, { exact: true }).last().fill(value);
  },
  async photograph(name) {
    await page.evaluate(() => scrollTo(0, 0));
    await page.screenshot({ path: `generated/${name}.png`, fullPage: true });
  },
  fitsItsWidth: () => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
  seesTheMessage: () =>
    page.locator("#message").evaluate((message) => {
      const { top, bottom, height } = message.getBoundingClientRect();
      return height > 0 && top >= 0 && bottom <= innerHeight;
    }),
});

/** The page's `problems` collect script errors, dialogs, and requests to other hosts. */
export async function openPage(test, viewport = { width: 1280, height: 720 }) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium || command -v google-chrome"], {
    encoding: "utf8",
  }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  test.after(() => browser.close());
  const context = await browser.newContext({ viewport, locale: "en-US", timezoneId: "Europe/Berlin" });
  context.setDefaultTimeout(20_000);
  const page = await context.newPage();
  page.problems = [];
  page.on("pageerror", (error) => page.problems.push(error.message));
  page.on("dialog", (dialog) => page.problems.push(`a dialog: ${dialog.message()}`));
  await page.route(
    (url) => url.hostname !== "127.0.0.1",
    (route) => {
      page.problems.push(`a request to ${route.request().url()}`);
      return route.abort();
    },
  );
  return page;
}
