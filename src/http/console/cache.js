// The cache's state, one cart in both stores, and the rebuild and the audit.

import { call, get, unlessMissing } from "./api.js";
import { button, card, cartView, columns, el, field, form, keepFresh, note } from "./dom.js";

export function cacheState() {
  const words = el("div");
  keepFresh(words, async () => {
    /** @type {{state: string, summary: string, since: string, hit_rate: number | null,
     *   binlog: {following: boolean, fix: string | null}}} */
    const { state, summary, since, hit_rate, binlog } = await get("/admin/cache");
    const hits =
      hit_rate === null ? "" : ` ${(100 * hit_rate).toFixed(1)}% of reads on all instances have been hits.`;
    const byHand = binlog.following
      ? "SQL that is typed by hand shows within a second."
      : `Only the audit finds SQL that is typed by hand.${binlog.fix ? ` To change that: ${binlog.fix}.` : ""}`;
    words.replaceChildren(
      note(summary, state === "on" ? "good" : "bad"),
      note(`Since ${new Date(since).toLocaleString()}.${hits}`),
      note(byHand),
    );
  });
  return card("The cache", words);
}

/** @param {string} kind @param {string} title @param {string} purpose */
function job(kind, title, purpose) {
  const [path, bar, words] = [
    `/admin/cache/${kind}`,
    el("progress", { value: 0, ariaLabel: title }),
    el("div"),
  ];
  async function refresh() {
    /** @type {{state: string, done: number, total: number, diverged: number, findings: string[], error?: string} | null} */
    const run = await get(path).catch(unlessMissing);
    bar.value = run?.state === "done" ? 1 : (run?.done ?? 0) / (run?.total || 1);
    words.replaceChildren(
      note(
        run
          ? `${title} ${run.state}: ${run.done} of ${run.total}, ${run.diverged} diverged`
          : "It has not been run.",
        "",
      ),
      ...[...(run?.findings ?? []), ...(run?.error ? [run.error] : [])].map((text) => note(text, "bad")),
    );
  }
  keepFresh(words, refresh);
  return card(
    title,
    note(purpose),
    bar,
    words,
    button(`Start ${kind}`, () => call("POST", path).then(refresh)),
  );
}

export const cache = () => [
  cacheState(),
  columns(
    job("rebuild", "Rebuild", "Loads every cart from MySQL into Redis. It is safe under traffic."),
    job("audit", "Audit", "Compares Redis with MySQL, repairs what differs, and checks the books."),
  ),
];

/** @type {Record<string, string>} */
const WITHOUT_VALUE = {
  absent: "Redis does not hold this cart. The next read fills it.",
  claimed: "A write or a fill is under way, so reads come from MySQL.",
  garbage: "The key holds something that cartd did not write, so reads come from MySQL.",
  off: "The cache is off, so reads come from MySQL.",
};

export function cart() {
  const [id, result] = [el("input", { required: true, placeholder: "u42" }), columns()];
  const verdict = el("div", { role: "status" });
  async function compare() {
    /** @type {{mysql: import("./api.js").Cart, redis: import("./api.js").Cart | null, entry: string}} */
    const { mysql, redis, entry } = await get(`/admin/cache/carts/${encodeURIComponent(id.value.trim())}`);
    const agree = JSON.stringify(mysql) === JSON.stringify(redis);
    const words = agree ? "They agree." : "They differ. Unless a write came in between, run an audit.";
    verdict.replaceChildren(redis ? note(words, agree ? "good" : "bad") : "");
    result.replaceChildren(
      card("MySQL", cartView(mysql)),
      card("Redis", redis ? cartView(redis) : note(WITHOUT_VALUE[entry])),
    );
  }
  return [card("One cart in both stores", form("Compare", compare, field("Cart id", id)), verdict), result];
}
