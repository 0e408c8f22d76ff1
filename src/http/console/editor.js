// The page of something that is put as a whole: a product, a discount, a shipping method or a tax zone.

import { carefulButton, say } from "./actions.js";
import { admin, get, unlessMissing } from "./api.js";
import { card, el, note } from "./dom.js";
import { form, withoutNulls } from "./fields.js";
import { loaded } from "./loading.js";

/**
 * @param {object} what
 * @param {string} what.title
 * @param {string} what.path
 * @param {import("./fields.js").Fields} what.fields
 * @param {string[]} [what.clearable] The fields that stay as they are unless they are sent as null.
 * @param {string} what.consequence Of withdrawing it.
 * @param {(stored: any) => import("./dom.js").Child[]} [what.more] What else the page shows, once it exists.
 */
export const editor = ({ title, path, fields, clearable, consequence, more }) =>
  loaded(async (reload) => {
    const stored = await get(path).catch(unlessMissing);
    /** @param {string} method @param {string} done @param {object} [body] */
    async function change(method, done, body) {
      await admin.call(method, path, body);
      await reload();
      say(done);
    }
    const edit = form(
      "Save",
      fields,
      (values) => change("PUT", "Saved.", withoutNulls(values, clearable)),
      stored,
    );
    if (!stored) return [card(title, note("It does not exist yet. Saving creates it."), edit)];
    const withdraw = carefulButton("Withdraw", `Withdraw ${title}? ${consequence}`, () =>
      change("DELETE", "Withdrawn."),
    );
    return [card(title, edit, el("p", {}, withdraw)), ...(more?.(stored) ?? [])];
  });
