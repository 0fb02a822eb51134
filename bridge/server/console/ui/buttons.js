// Buttons. One whose action takes time shows that, takes no second press, and reports a failure.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { announce, report } from "./notices.js";

/** @import { IconName } from "./icons.js" */

/** @typedef {"" | "primary" | "danger" | "quiet"} Kind */

const COPIED_MS = 1500;

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {{ kind?: Kind, symbol?: IconName, title?: string }} [options]
 */
export function button(label, action, { kind = "", symbol, title } = {}) {
  const attributes = { type: "button", class: `button ${kind}`, title };
  return acting(h("button", attributes, symbol && icon(symbol), h("span", "", label)), action);
}

/**
 * @param {IconName} symbol
 * @param {string} label
 * @param {() => unknown} action
 */
export function iconButton(symbol, label, action) {
  const attributes = { type: "button", class: "icon-button", title: label, "aria-label": label };
  return acting(h("button", attributes, icon(symbol)), action);
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const element = iconButton("copy", label, async () => {
    await copy(text(), element);
    announce("Copied");
    element.replaceChildren(icon("check"));
    setTimeout(() => element.replaceChildren(icon("copy")), COPIED_MS);
  });
  return element;
}

/**
 * Runs an action unless the control is busy with one. A disabled control would lose the focus.
 * @param {HTMLElement} control
 * @param {() => unknown} action
 * @param {(error: unknown) => void} [onError]
 */
export async function whileBusy(control, action, onError = report) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * @param {HTMLButtonElement} element
 * @param {() => unknown} action
 */
export function acting(element, action) {
  element.addEventListener("click", () => whileBusy(element, action));
  return element;
}

/**
 * @param {string} text
 * @param {HTMLElement} control
 */
async function copy(text, control) {
  if (isSecureContext) return await navigator.clipboard.writeText(text);
  // Without TLS there is no clipboard API. Only what is beside the control is sure not to be inert.
  const holder = h("textarea", "unseen", text);
  control.after(holder);
  holder.select();
  document.execCommand("copy");
  holder.remove();
  control.focus();
}
