// The cache's state, and the rebuild and the audit.

import { button } from "./actions.js";
import { admin, get, unlessMissing } from "./api.js";
import { card, columns, el, note, when } from "./dom.js";
import { live } from "./loading.js";

/** @import {Schemas} from "../js/index.js" */

export const cacheState = () =>
  card(
    "The cache",
    live(async () => {
      /** @type {Schemas["CacheStatus"]} */
      const { answers_reads, summary, since, hit_rate, binlog } = await get("/admin/cache");
      const hits =
        hit_rate == null ? "" : ` ${(100 * hit_rate).toFixed(1)}% of reads on all instances have been hits.`;
      const byHand = binlog.following
        ? "SQL that is typed by hand shows within a second."
        : `Only the audit finds SQL that is typed by hand.${binlog.fix ? ` To change that: ${binlog.fix}.` : ""}`;
      return [
        note(summary, answers_reads ? "good" : "bad"),
        note(`Since ${when(since)}.${hits}`),
        note(byHand),
      ];
    }),
  );

/** @param {string} kind @param {string} title @param {string} purpose */
function job(kind, title, purpose) {
  const path = `/admin/cache/${kind}`;
  const progress = live(async () => {
    /** @type {Schemas["Job"] | null} */
    const run = await get(path).catch(unlessMissing);
    if (!run) return [note("It has not been run.")];
    return [
      el("progress", { value: run.state === "done" ? 1 : run.done / (run.total || 1), ariaLabel: title }),
      note(`${title} ${run.state}: ${run.done} of ${run.total}, ${run.diverged} diverged`, ""),
      note(`Started ${when(run.started_at)}.`),
      ...[...run.findings, ...(run.error ? [run.error] : [])].map((text) => note(text, "bad")),
    ];
  });
  return card(
    title,
    note(purpose),
    button(`Start ${kind}`, () => admin.call("POST", path)),
    progress,
  );
}

export const cache = () => [
  cacheState(),
  columns(
    job("rebuild", "Rebuild", "Loads every cart from MySQL into Redis. It is safe under traffic."),
    job("audit", "Audit", "Compares Redis with MySQL, repairs what differs, and checks the books."),
  ),
];
