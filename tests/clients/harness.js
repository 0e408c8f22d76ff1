// One `cartd dev` and one Chromium.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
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
    const url = line.match(/serving on (http:\S+)\./)?.[1];
    if (!url) continue;
    const call = async (method, path, body) => {
      const headers = { authorization: `Bearer ${path.startsWith("/v1") ? API_KEY : ADMIN_KEY}` };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      if (!response.ok) throw new Error(await response.text());
      return response.json();
    };
    return { url, call };
  }
  throw new Error("cartd did not start");
}

/** The page's `problems` collect script errors, dialogs, and requests to other hosts. */
export async function openPage(test, viewport = { width: 1200, height: 640 }) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium || command -v google-chrome"], {
    encoding: "utf8",
  }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  test.after(() => browser.close());
  const page = await browser.newPage({ viewport, locale: "en-US" });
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
