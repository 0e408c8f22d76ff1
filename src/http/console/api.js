// Calls to cartd with the admin key.

import { CartdError, Connection } from "../js/index.js";

export const KEY_NAME = "cartd admin key";

// Relative, so that it also works under a proxy's prefix.
export const admin = new Connection("..", { patienceMs: 8000 });

/** A read that gives up soon, so that a page does not look well for long while cartd is not.
 * @param {string} path */
export const get = (path) => admin.call("GET", path, undefined, { patienceMs: 0, timeoutMs: 4000 });

/** A path whose `${…}` are percent-encoded. @param {TemplateStringsArray} parts @param {string[]} ids */
export const at = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

/** For `catch`, where it is no error that something is not there. @param {unknown} error */
export function unlessMissing(error) {
  if (error instanceof CartdError && error.status === 404) return null;
  throw error;
}
