// The parts that pages are made of.

import { iconButton } from "./buttons.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { withCode } from "./notices.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */

/** Fired on the window to show the sidebar on a narrow screen. */
export const MENU_WANTED = "gangway:menu-wanted";

/**
 * The bar at the top of a page.
 * @param {Child} title
 * @param {...(Child | Child[])} actions
 */
export function topBar(title, ...actions) {
  const menu = iconButton("menu", "Open the menu", () => dispatchEvent(new Event(MENU_WANTED)));
  menu.classList.add("narrow-only");
  return h("header", "top-bar", menu, h("h1", { tabindex: -1 }, title), h("div", "actions", ...actions));
}

/**
 * @param {{ title: string, actions?: Child[] }} head
 * @param {...(Child | Child[])} content
 */
export function page({ title, actions }, ...content) {
  return h("div", "page", topBar(title, actions), h("div", "scroller", h("div", "page-body", ...content)));
}

/**
 * @param {{ title: string, text?: string, actions?: Child[] }} head
 * @param {...(Child | Child[])} content
 */
export function section({ title, text, actions }, ...content) {
  const words = [h("h2", "", title), text && h("p", "muted", withCode(text))];
  return h("section", "section", h("header", "", words, actions && h("div", "actions", actions)), ...content);
}

/**
 * What stands in for a list with nothing in it: what would be here, and how it gets here.
 * @param {IconName} symbol
 * @param {string} title
 * @param {string} text
 * @param {Child} [action]
 */
export function empty(symbol, title, text, action) {
  const mark = h("div", "empty-mark", icon(symbol));
  return h("div", "empty", mark, h("p", "empty-title", title), h("p", "muted", withCode(text)), action);
}

/**
 * A figure with its name.
 * @param {string} label
 * @param {Child} value
 * @param {{ note?: string, share?: number }} [options] `share` is of a limit, from 0 to 1.
 */
export function stat(label, value, { note, share } = {}) {
  return h(
    "div",
    "stat",
    h("div", "stat-label", label),
    h("div", "stat-value", value),
    share !== undefined && h("progress", { value: Math.min(share, 1), "aria-label": label }),
    note && h("div", "hint", note),
  );
}

/**
 * Runs a refresh now and then while the tab is seen, until the signal aborts. One that fails waits for the next.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} refresh
 */
export function every(milliseconds, signal, refresh) {
  const tick = async () => {
    if (signal.aborted) return;
    if (!document.hidden) await refresh().catch(() => {});
    setTimeout(tick, milliseconds);
  };
  setTimeout(tick, milliseconds);
}
