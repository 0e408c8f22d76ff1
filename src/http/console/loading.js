// Parts of a page that come from cartd. They show that they are loading, and never show what is out of date.

import { button, inWords } from "./actions.js";
import { get } from "./api.js";
import { el, note, redraw, table } from "./dom.js";
import { form, text, withoutNulls } from "./fields.js";

/** @import {Child} from "./dom.js" */

/** A place for the result of one piece of work after another. Only the latest is shown. */
export function outlet() {
  const element = el("div", { className: "stack" });
  let latest = 0;
  /** @param {(isLatest: () => boolean) => Promise<Child[]>} work @param {boolean} [keepsOld] While it loads. */
  async function show(work, keepsOld = false) {
    const turn = ++latest;
    if (!keepsOld) element.replaceChildren(note("Loading…"));
    element.ariaBusy = "true";
    const failed = (/** @type {unknown} */ error) => [
      note(inWords(error), "bad"),
      el(
        "p",
        {},
        button("Try again", () => show(work)),
      ),
    ];
    const children = await work(() => turn === latest).catch(failed);
    if (turn !== latest) return;
    redraw(element, children);
    element.ariaBusy = null;
  }
  return { element, show };
}

/** @param {(reload: () => Promise<void>) => Promise<Child[]>} work */
export function loaded(work) {
  const { element, show } = outlet();
  /** @returns {Promise<void>} */
  const reload = () => show(() => work(reload), true);
  show(() => work(reload));
  return element;
}

/** Runs `work` each second while the result is on the page. A failure takes the place of the last result.
 * @param {() => Promise<Child[]>} work */
export function live(work) {
  const element = el("div", {}, note("Loading…"));
  async function refresh() {
    redraw(element, await work().catch((error) => [note(inWords(error), "bad")]));
    setTimeout(() => element.isConnected && refresh(), 1000);
  }
  refresh();
  return element;
}

/**
 * @template Item
 * @param {string} path @param {string[]} headings @param {(item: Item) => Child[]} cells
 * @param {import("./fields.js").Fields} [filters]
 */
export function list(path, headings, cells, filters) {
  const { element, show } = outlet();
  /** @param {Record<string, string>} query @param {Item[]} earlier */
  function search(query, earlier = []) {
    show(async (isLatest) => {
      let [found, next] = [/** @type {Item[]} */ ([]), query.after ?? ""];
      // A page may be empty although a later one is not.
      do {
        const page = await get(
          `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams({ ...query, after: next })}`,
        );
        [found, next] = [Object.values(page).find(Array.isArray) ?? [], page.next];
      } while (!found.length && next && isLatest());
      const items = [...earlier, ...found];
      const more = next
        ? el(
            "p",
            {},
            button("Show more", () => search({ ...query, after: next }, items)),
          )
        : "";
      return [items.length ? table(headings, items.map(cells)) : note("There are none."), more];
    }, earlier.length > 0);
  }
  search({});
  return el(
    "div",
    {},
    filters ? form("Search", filters, (query) => search(withoutNulls(query))) : "",
    element,
  );
}

/** Goes to the page of the thing whose id is typed. @param {string} page @param {string} label @param {string} action */
export const opener = (page, label, action = "Open") =>
  form(action, { id: text(label, { required: true }) }, ({ id }) => {
    if (id) location.hash = `${page}/${encodeURIComponent(id)}`;
  });
