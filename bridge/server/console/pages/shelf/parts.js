// What the lists of memories, skills, profiles, tasks and jobs have in common.

import { button } from "../../ui/buttons.js";
import { ask, dialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";

/** @import { Child } from "../../ui/dom.js" */
/** @import { Visit } from "../index.js" */

/**
 * A row's name with a line about it, which opens the whole.
 * @param {string} name
 * @param {Child} about
 * @param {() => unknown} open
 */
export function opener(name, about, open) {
  const lines = [h("span", "clipped item-name", name), about && h("span", "clipped hint", about)];
  return h("button", { type: "button", class: "row-link item", onclick: open }, lines);
}

/**
 * Shows one thing in a dialog, and goes on to change it if the user wants to.
 * @param {object} parts
 * @param {string} parts.title
 * @param {Record<string, Child>} parts.facts Those with no value are left out.
 * @param {Child[]} parts.body
 * @param {string} [parts.action]
 * @param {() => unknown} parts.change
 */
export async function read({ title, facts, body, action = "Edit", change }) {
  const known = Object.entries(facts).filter(([, value]) => value);
  const isWanted = await dialog(title, (close) => [
    h("dl", "facts plain", known.flatMap(([name, value]) => [h("dt", "", name), h("dd", "", value)])),
    ...body,
    h("div", "actions", button(action, () => close(true), { symbol: "edit" })),
  ], { size: "medium" });
  if (isWanted) await change();
}

/**
 * Asks for the fields, and draws the page anew once they are saved.
 * @param {Visit} visit
 * @param {{ title: string, text?: string, fields: Child[], run: () => unknown }} parts
 */
export async function edit({ reload }, parts) {
  if (await ask({ ...parts, action: "Save", size: "medium" })) await reload();
}

/**
 * Saving under a name replaces what has it, which a form for a new thing must not do.
 * @param {string} typed
 * @param {{ name: string }[]} all
 * @returns {string} The name as the bridge spells it.
 */
export function freeName(typed, all) {
  const name = typed.trim().replace(/\s+/g, "-").toLowerCase();
  // A browser would take dots alone for a step up in the address.
  if (!/^[\p{L}\p{N}]/u.test(name)) throw new Error("Start the name with a letter or a digit.");
  if (all.some((item) => item.name === name)) {
    throw new Error(`The name \`${name}\` is taken. Choose another.`);
  }
  return name;
}

/** @param {...Child} fields */
export function sideBySide(...fields) {
  return h("div", "field-row", fields);
}
