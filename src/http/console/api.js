// Calls to cartd, and the parts of its answers that the console uses.

/**
 * @typedef {{id: string, sku: string, name: string, quantity: number, total: number,
 *   attributes: Record<string, string>, unavailable?: boolean}} Line
 * @typedef {{version: number, currency: string, items: Line[], total: number, discount: number,
 *   discount_code?: string, notices: {code: string, sku?: string}[]}} Cart
 * @typedef {{sku: string, name: string, prices: Record<string, number>, available: number | null,
 *   backorder: boolean}} Product
 * @typedef {{id: string, status: string, customer: string | null, currency: string, total: number,
 *   items: Line[], created_at: string}} Order
 */

export const KEY_NAME = "cartd admin key";

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {string} [key] The admin key if left out.
 */
export async function call(method, path, body, key = sessionStorage.getItem(KEY_NAME) ?? "") {
  // Relative, so that it also works under a proxy's prefix.
  const response = await fetch(`..${path}`, {
    method,
    cache: "no-store",
    headers: { authorization: `Bearer ${key}` },
    body: body && JSON.stringify(body),
  });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({ detail: response.statusText }));
    throw new Refusal(response.status, problem.detail);
  }
  return response;
}

/** @param {string} path */
export const get = async (path) => (await call("GET", path)).json();

/** For `catch`, where it is no error that something is not there. @param {unknown} error */
export function unlessMissing(error) {
  if (error instanceof Refusal && error.status === 404) return null;
  throw error;
}
