// Telling the user something: in place, in passing, or only through a screen reader.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */

/** @typedef {"plain" | "good" | "warning" | "bad"} Tone */

const TOAST_MS = 4000;
const ERROR_TOAST_MS = 12_000;
const MAX_TOASTS = 3;

const toasts = h("div", { class: "toasts", role: "status" });
const announcer = h("div", { class: "unseen", role: "status" });

/** They are on the page from the start, or a screen reader would miss their first words. */
export const liveRegions = [toasts, announcer];

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export function badge(text, tone = "plain") {
  return h("span", `badge ${tone}`, text);
}

/**
 * @param {Tone} tone
 * @param {IconName} symbol
 * @param {Child | Child[]} text
 * @param {Child} [action]
 */
export function banner(tone, symbol, text, action) {
  const role = tone === "bad" ? "alert" : null;
  return h("div", { class: `banner ${tone}`, role }, icon(symbol), h("div", "banner-text", text), action);
}

/**
 * @param {unknown} error
 * @param {Child} [action]
 */
export function problem(error, action) {
  return banner("bad", "alert", withCode(sentence(error)), action);
}

/**
 * Sets what is between backticks as code, as the bridge's messages mean it.
 * @param {string} text
 */
export function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => index % 2 ? h("code", "", part) : part);
}

/** @param {string} text */
export function toast(text) {
  show(h("div", "toast", icon("check"), h("span", "", text)), TOAST_MS);
}

/**
 * Shows an error that has no place of its own.
 * @param {unknown} error
 */
export function report(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  show(h("div", "toast bad", icon("alert"), h("span", "", withCode(sentence(error)))), ERROR_TOAST_MS);
}

/** @param {string} text */
export function announce(text) {
  announcer.textContent = text;
}

/**
 * @param {HTMLElement} element
 * @param {number} milliseconds
 */
function show(element, milliseconds) {
  if (toasts.childElementCount >= MAX_TOASTS) toasts.firstElementChild?.remove();
  toasts.append(element);
  setTimeout(() => element.remove(), milliseconds);
}
