// One shopper's cart, as a guest or signed in.

import { CartdError, Connection, pause } from "./connection.js";

/** @import {Schemas} from "./index.js" */
/** @import {Options} from "./connection.js" */
/** @typedef {{id: string, token: string | (() => string | Promise<string>)}} Owner */
/** @typedef {Pick<Storage, "getItem" | "setItem" | "removeItem">} Keeper */

const GUEST = "guest cart";
const WAIT_SECONDS = 25;

/** @returns {Keeper} */
function inMemory() {
  const items = new Map();
  return {
    getItem: (name) => items.get(name) ?? null,
    setItem: (name, value) => items.set(name, value),
    removeItem: (name) => items.delete(name),
  };
}

export class ShopperCart {
  /** The newest state that is known. @type {Schemas["Cart"] | undefined} */
  current;
  /** Stands for `current`. Send it to the backend at checkout. @type {string | undefined} */
  etag;
  #storage;
  /** @type {Owner | undefined} */
  #user;
  /** How many answers have been taken, which shows whether one came while a request was away. */
  #taken = 0;
  /** @type {Promise<unknown>} */
  #writes = Promise.resolve();
  /** @type {Set<(cart: Schemas["Cart"]) => void>} */
  #listeners = new Set();
  /** Ends the waits for a cart that is no longer this shopper's. */
  #ownership = new AbortController();
  /** Ends the waits that were sent with an earlier `etag`. */
  #sameEtag = new AbortController();

  /** @param {string} url @param {Options & {storage?: Keeper}} [options] `storage` keeps a guest's token. */
  constructor(url, { storage, ...defaults } = {}) {
    this.connection = new Connection(url, defaults);
    this.#storage = storage ?? ("document" in globalThis ? localStorage : inMemory());
  }

  /** The cart's id and its token. A guest cart is started if there is none. */
  async credentials() {
    if (!this.#user && !this.#storage.getItem(GUEST)) {
      const guest = await this.connection.call("POST", "/v1/guest-carts");
      // Another call or another tab may have started one meanwhile, and put something in it.
      if (!this.#storage.getItem(GUEST)) this.#storage.setItem(GUEST, JSON.stringify(guest));
    }
    /** @type {Owner} */
    const { id, token } = this.#user ?? JSON.parse(this.#storage.getItem(GUEST) ?? "");
    return { id, token: typeof token === "string" ? token : await token() };
  }

  read() {
    return this.#ask("GET", "");
  }

  /** @param {string} sku @param {number} [quantity] @param {Schemas["Attributes"]} [attributes] */
  add(sku, quantity = 1, attributes) {
    return this.update([{ action: "add", sku, quantity, attributes }]);
  }

  /** @param {string} line_id @param {number} quantity 0 removes the line. */
  setQuantity(line_id, quantity) {
    return this.update([
      quantity ? { action: "set_quantity", line_id, quantity } : { action: "remove", line_id },
    ]);
  }

  /** All of the actions or none. Changes are made in the order in which they were asked for.
   * @param {Schemas["Action"][]} actions @param {{ifMatch?: string}} [conditions] */
  update(actions, { ifMatch } = {}) {
    return this.#inTurn(() =>
      this.#ask("PATCH", "", { actions }, { headers: ifMatch ? { "if-match": ifMatch } : {} }),
    );
  }

  /** Goes on with the user's cart, and moves the guest's lines into it.
   * @param {string} id @param {Owner["token"]} token The shop's JWT, or a function that gives a fresh one.
   * @param {Schemas["Strategy"]} [strategy] */
  logIn(id, token, strategy) {
    return this.#inTurn(async () => {
      const guest = JSON.parse(this.#storage.getItem(GUEST) ?? "null");
      this.#become({ id, token });
      if (!guest) return this.read();
      const merge = this.#ask("POST", "/merge", { from: guest.id, from_token: guest.token, strategy });
      // 403 says that the guest's token has been withdrawn.
      const cart = await merge.catch((error) => (error.status === 403 ? this.read() : Promise.reject(error)));
      this.#storage.removeItem(GUEST);
      return cart;
    });
  }

  logOut() {
    return this.#inTurn(async () => this.#become(undefined));
  }

  /**
   * Calls `listener` with the cart now, and after each change from anywhere. Returns a function that stops it.
   * @param {(cart: Schemas["Cart"]) => void} listener
   * @param {(error: unknown) => void} [onTrouble] Gets each failure, and null when it works again.
   */
  watch(listener, onTrouble) {
    const stop = new AbortController();
    this.#listeners.add(listener);
    if (this.current) listener(this.current);
    const follow = async () => {
      for (let hasFailed = false; !stop.signal.aborted;) {
        const signal = AbortSignal.any([stop.signal, this.#ownership.signal, this.#sameEtag.signal]);
        /** @type {Record<string, string>} */
        const headers =
          this.etag && !hasFailed ? { "if-none-match": this.etag, prefer: `wait=${WAIT_SECONDS}` } : {};
        try {
          // Chromium can hold back a request until an earlier one for the same URL has been answered.
          await this.#ask("GET", `?watch=${Math.random()}`, undefined, {
            headers,
            signal,
            patienceMs: 0,
            timeoutMs: 1000 * (WAIT_SECONDS + 10),
          });
          if (hasFailed) onTrouble?.(null);
          hasFailed = false;
        } catch (error) {
          if (signal.aborted) continue;
          hasFailed = true;
          onTrouble?.(error);
          await pause(1000 + 2000 * Math.random(), signal);
        }
      }
    };
    follow();
    return () => {
      this.#listeners.delete(listener);
      stop.abort();
    };
  }

  /** @param {Owner | undefined} user */
  #become(user) {
    [this.#user, this.current, this.etag] = [user, undefined, undefined];
    this.#ownership.abort();
    this.#ownership = new AbortController();
  }

  /** Such a wait would sleep through a change back to its own cart. Most end by themselves, and keep their connection. */
  #endOutdatedWaits() {
    const outdated = this.#sameEtag;
    this.#sameEtag = new AbortController();
    if (this.#listeners.size) setTimeout(() => outdated.abort(), 1000);
  }

  /** @template T @param {() => Promise<T>} write */
  #inTurn(write) {
    const done = this.#writes.then(write);
    this.#writes = done.catch(() => {});
    return done;
  }

  /**
   * @param {string} method @param {string} path @param {unknown} [body] @param {Options} [options]
   * @returns {Promise<Schemas["Cart"]>} The newest state, which may be newer than this answer.
   */
  async #ask(method, path, body, options, isRetry = false) {
    const ownership = this.#ownership;
    const { id, token } = await this.credentials();
    const takenBefore = this.#taken;
    const sent = this.connection.send(method, `/v1/carts/${encodeURIComponent(id)}${path}`, body, {
      ...options,
      token,
    });
    const answer = await sent.catch((error) => {
      if (!(error instanceof CartdError && error.status === 401) || this.#user || isRetry) throw error;
    });
    if (!answer) {
      // The secret that signed the guest's token has been withdrawn.
      if (this.#storage.getItem(GUEST)?.includes(token)) this.#storage.removeItem(GUEST);
      return this.#ask(method, path, body, options, true);
    }
    // Of two answers that were under way together, only a higher version is surely the newer.
    const isNewer = this.#taken === takenBefore || answer.body.version > (this.current?.version ?? -1);
    if (answer.status !== 304 && ownership === this.#ownership && isNewer) {
      [this.current, this.etag] = [answer.body, answer.headers.get("etag") ?? undefined];
      this.#taken++;
      this.#endOutdatedWaits();
      for (const listener of this.#listeners) listener(answer.body);
    }
    // A merge's notices are only in its own answer.
    return path === "/merge" ? answer.body : (this.current ?? answer.body);
  }
}
