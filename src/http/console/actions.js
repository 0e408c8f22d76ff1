// Buttons, and the messages and questions that they lead to.

import { el, inline } from "./dom.js";

/** It floats over the page, so it is always in view and moves nothing. */
const message = document.body.appendChild(el("p", { id: "message", role: "alert" }));
let timer = 0;

/** @param {string} [text] Without one, the message is cleared. @param {string} [className] */
export function say(text = "", className = "good") {
  Object.assign(message, { textContent: text || null, className });
  clearTimeout(timer);
  timer = setTimeout(() => message.replaceChildren(), className === "good" ? 4000 : 15_000);
}

/** @param {unknown} error */
export function inWords(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.startsWith("cartd") ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {HTMLElement} control Ignored until the work is done. @param {() => unknown} work */
export async function attempt(control, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  say();
  try {
    await work();
  } catch (error) {
    say(inWords(error), "bad");
  }
  control.ariaBusy = null;
}

/**
 * @param {string} text @param {() => unknown} work
 * @param {{label?: string, repeats?: boolean, className?: string}} [options] `repeats` counts every click.
 */
export function button(text, work, { label = text, repeats = false, className = "" } = {}) {
  const element = el("button", { type: "button", ariaLabel: label, className }, text);
  element.onclick = (event) => {
    // The second click of a double click may land on a button that has only just moved there.
    if (repeats || event.detail < 2) attempt(repeats ? el("span") : element, work);
  };
  return element;
}

/** @param {string} question @param {string} yes @returns {Promise<boolean>} */
export function ask(question, yes) {
  const dialog = el("dialog", { ariaLabel: question }, el("p", {}, question));
  const answers = [
    button("Go back", () => dialog.close()),
    button(yes, () => dialog.close("yes"), { className: "danger" }),
  ];
  dialog.append(inline(...answers));
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** For what cannot be undone. @param {string} text @param {string} question @param {() => unknown} work */
export const carefulButton = (text, question, work) =>
  button(text, async () => (await ask(question, text)) && work(), { className: "danger" });
