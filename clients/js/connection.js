// Sends requests, and repeats each under one Idempotency-Key until it has a final answer.

/** @import {Schemas} from "./index.js" */

/**
 * @typedef {object} Options
 * @property {string} [token] In place of the connection's own.
 * @property {string} [key] The Idempotency-Key. A write makes one up if it is left out.
 * @property {Record<string, string>} [headers]
 * @property {number} [patienceMs] How long to keep trying. 30 seconds if left out.
 * @property {number} [timeoutMs] How long one try may take. 10 seconds if left out.
 * @property {AbortSignal} [signal]
 */

/** @typedef {{status: number, headers: Headers, body: any}} Answer */

export class CartdError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message @param {Schemas["Problem"]} [problem] */
  constructor(status, message, problem) {
    super(message);
    this.name = "CartdError";
    this.status = status;
    this.problem = problem;
    this.code = problem?.code;
  }
}

/** @param {number} millis @param {AbortSignal} [signal] Ends the pause early. */
export function pause(millis, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve(undefined);
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : millis);
    signal?.addEventListener("abort", end);
  });
}

// Not randomUUID, which browsers leave out on plain HTTP.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export class Connection {
  /** @param {string} url @param {Options} [defaults] */
  constructor(url, defaults = {}) {
    this.url = url.replace(/\/$/, "");
    this.defaults = defaults;
  }

  /**
   * @param {string} method @param {string} path @param {unknown} [body] @param {Options} [options]
   * @returns {Promise<Answer>}
   */
  async send(method, path, body, options) {
    const settings = { patienceMs: 30_000, timeoutMs: 10_000, ...this.defaults, ...options };
    const headers = new Headers(settings.headers);
    if (settings.token) headers.set("authorization", `Bearer ${settings.token}`);
    if (method !== "GET") headers.set("idempotency-key", settings.key ?? newKey());
    if (body !== undefined) headers.set("content-type", "application/json");
    const request = { method, headers, body: JSON.stringify(body) };
    const deadline = Date.now() + settings.patienceMs;
    for (let tries = 0; ; tries++) {
      const answer = await this.#tryOnce(path, request, settings.timeoutMs, settings.signal);
      settings.signal?.throwIfAborted();
      if (answer && answer.status < 400) return answer;
      const problem = answer?.body?.code ? answer.body : undefined;
      const mayPass = !answer || [408, 502, 503, 504].includes(answer.status);
      if (answer && !mayPass) {
        throw new CartdError(answer.status, problem?.detail ?? `The answer was ${answer.status}.`, problem);
      }
      const asked = 1000 * Number(answer?.headers.get("retry-after")) || 0;
      const wait = Math.max(asked, Math.min(100 * 2 ** tries, 2000)) * (1 + Math.random() / 2);
      if (Date.now() + wait > deadline) {
        const doubt = method === "GET" ? "" : " The change may or may not have been made.";
        const cause = problem ? `cartd is unavailable: ${problem.detail}.` : "cartd does not answer.";
        throw new CartdError(answer?.status ?? 0, cause + doubt, problem);
      }
      await pause(wait, settings.signal);
    }
  }

  /** As `send`, for the body alone.
   * @param {string} method @param {string} path @param {unknown} [body] @param {Options} [options] */
  async call(method, path, body, options) {
    return (await this.send(method, path, body, options)).body;
  }

  /**
   * @param {string} path @param {RequestInit} request @param {number} timeoutMs @param {AbortSignal} [stop]
   * @returns {Promise<Answer | null>} Null if no whole answer came.
   */
  async #tryOnce(path, request, timeoutMs, stop) {
    const signal = AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(stop ? [stop] : [])]);
    const url = new URL(this.url + path, globalThis.location?.href);
    try {
      const response = await fetch(url, { ...request, cache: "no-store", signal });
      const [{ status, headers }, text] = [response, await response.text()];
      const isJson = text && headers.get("content-type")?.includes("json");
      return { status, headers, body: isJson ? JSON.parse(text) : text };
    } catch {
      return null;
    }
  }
}
