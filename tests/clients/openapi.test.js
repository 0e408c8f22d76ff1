// The OpenAPI document, as a generator and a fuzzer understand it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { ADMIN_KEY, API_KEY, startCartd } from "./harness.js";

const run = (program, ...words) => execFileSync(program, words, { stdio: "inherit" });

test("the OpenAPI document", async (t) => {
  const { url, call } = await startCartd(t, { CARTD_GUEST_RATE: "100000", CARTD_WRONG_CODE_RATE: "100000" });
  mkdirSync("generated", { recursive: true });
  writeFileSync("generated/openapi.json", JSON.stringify(await call("GET", "/openapi.json")));

  await t.test("gives a TypeScript client that completes a purchase", async () => {
    run("node_modules/.bin/openapi-typescript", "generated/openapi.json", "--output", "generated/cartd.d.ts");
    // This checks the console's types too.
    run("node_modules/.bin/tsc");
    run("node_modules/.bin/tsc", "--noEmit", "false", "--rootDir", "../..", "--outDir", "generated/compiled");
    const { purchase } = await import("./generated/compiled/tests/clients/purchase.js");
    assert.deepEqual(await purchase(url, API_KEY), { status: "confirmed", due: 3 * 4000 + 495 });
  });

  await t.test("matches what schemathesis gets, with no 5xx", () => {
    // Not positive_data_acceptance: no schema can say which SKUs exist, or count bytes.
    const checks =
      "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance," +
      "response_schema_conformance,ignored_auth,unsupported_method";
    const withRefusals = `${checks},negative_data_rejection`;
    for (const [filter, key, wanted] of [
      ["--include-path-regex=^/v1", API_KEY, withRefusals],
      ["--exclude-path-regex=^/(v1|admin/batch)", ADMIN_KEY, withRefusals],
      // A batch answers 200, and reports each item that is wrong.
      ["--include-path=/admin/batch", ADMIN_KEY, checks],
    ]) {
      const target = ["--url", url, "--header", `Authorization: Bearer ${key}`, filter];
      const options = ["--checks", wanted, "--max-examples", "25", "--seed", "1"];
      execFileSync("schemathesis", ["run", "openapi.json", ...target, ...options], {
        cwd: "generated",
        stdio: "inherit",
      });
    }
  });
});
