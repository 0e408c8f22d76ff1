// Live charts, from the differences between one reading of the metrics and the next.

import { get } from "./api.js";
import { cacheState } from "./cache.js";
import { card, el, note } from "./dom.js";
import { live } from "./loading.js";

const POINTS = 60;
const SHOP_TRAFFIC = /area="(read|cart_write|order_write)"/;

/** @typedef {Map<string, number>} Series */

async function readMetrics() {
  const lines = String(await get("/metrics")).split("\n");
  const samples = lines.filter((line) => line.startsWith("cartd_")).map((line) => line.split(" "));
  return new Map(samples.map((words) => [words.slice(0, -1).join(" "), Number(words.at(-1))]));
}

/** @param {Series} series @param {string} start @param {RegExp} [labels] */
const sum = (series, start, labels = /(?:)/) =>
  [...series].reduce(
    (total, [name, value]) => total + (name.startsWith(`cartd_${start}`) && labels.test(name) ? value : 0),
    0,
  );

/** The upper edge of the bucket that the 99th percentile is in. @param {Series} change */
function slowestMillis(change) {
  /** @type {Map<number, number>} */
  const within = new Map();
  for (const [name, count] of change) {
    const edge = name.match(/^cartd_request_duration_seconds_bucket.*le="([\d.e-]+)"/)?.[1];
    if (edge && SHOP_TRAFFIC.test(name)) within.set(Number(edge), (within.get(Number(edge)) ?? 0) + count);
  }
  const all = sum(change, "request_duration_seconds_count", SHOP_TRAFFIC);
  const edges = [...within].filter(([, count]) => count >= 0.99 * all).map(([edge]) => edge);
  return all && edges.length ? 1000 * Math.min(...edges) : NaN;
}

/** @type {[string, string, (change: Series, seconds: number) => number][]} */
const CHARTS = [
  ["Requests a second", "", (change, seconds) => sum(change, "requests_total", SHOP_TRAFFIC) / seconds],
  [
    "Errors a second",
    "",
    (change, seconds) => sum(change, "requests_total", /"(read|wait|\w+_write)".*"5xx"/) / seconds,
  ],
  ["Latency, p99", " ms", slowestMillis],
  [
    "Hit rate",
    "%",
    (change) => (100 * sum(change, "cache_hits")) / (sum(change, "cache_hits") + sum(change, "cache_misses")),
  ],
  [
    "Writes in a batch",
    "",
    (change) => sum(change, "write_batch_size_sum") / sum(change, "write_batch_size_count"),
  ],
];

/** @param {string} title @param {string} unit */
function chart(title, unit) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const line = svg.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "polyline"));
  svg.setAttribute("viewBox", `0 -5 ${POINTS - 1} 107`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.ariaHidden = "true";
  const [latest, peak] = [note("–", "figure"), note("")];
  /** @param {number} value */
  const show = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: 3 }) + unit;
  /** @type {number[]} */
  let values = [];

  /** @param {number} value NaN when nothing happened that it could be measured on. */
  function add(value) {
    values = [...values, value].slice(-POINTS);
    const points = values
      .map((y, x) => [POINTS - values.length + x, y])
      .filter(([, y]) => Number.isFinite(y));
    const top = Math.max(0, ...points.map(([, y]) => y));
    line.setAttribute("points", points.map(([x, y]) => `${x},${100 - (100 * y) / (top || 1)}`).join(" "));
    latest.textContent = Number.isFinite(value) ? show(value) : "–";
    peak.textContent = points.length ? `Peak of the last minute: ${show(top)}` : "Nothing to measure";
  }
  return { element: card(title, latest, svg, peak), add };
}

export function overview() {
  const charts = CHARTS.map(([title, unit]) => chart(title, unit));
  const grid = el("div", { className: "columns narrow" }, ...charts.map(({ element }) => element));
  /** @type {{series: Series, at: number} | undefined} */
  let last;
  const source = live(async () => {
    const before = last;
    last = undefined;
    const series = await readMetrics().catch((error) => {
      for (const { add } of charts) add(NaN);
      throw error;
    });
    const [now, words] = [
      { series, at: performance.now() },
      [note("The charts show the instance that answers this page.")],
    ];
    last = now;
    if (!before) return words;
    // After a restart the counters begin again.
    const change = new Map(
      [...now.series].map(([name, value]) => [name, Math.max(0, value - (before.series.get(name) ?? 0))]),
    );
    for (const [place, [, , measure]] of CHARTS.entries()) {
      charts[place].add(measure(change, (now.at - before.at) / 1000));
    }
    return words;
  });
  return [grid, source, cacheState()];
}
