// Forms and their fields.

import { whileBusy } from "./buttons.js";
import { fill, freshId, h } from "./dom.js";
import { problem, withCode } from "./notices.js";

/** @import { Kind } from "./buttons.js" */
/** @import { Attributes, Child } from "./dom.js" */

/**
 * A control with its label.
 * @param {string} label
 * @param {HTMLElement} control
 * @param {{ hint?: string, aside?: Child }} [options]
 */
export function field(label, control, { hint, aside } = {}) {
  control.id = freshId();
  const help = hint ? h("p", { class: "hint", id: freshId() }, withCode(hint)) : null;
  if (help) control.setAttribute("aria-describedby", help.id);
  return h(
    "div",
    "field",
    h("div", "field-head", h("label", { for: control.id }, label), aside),
    control,
    help,
  );
}

/**
 * For ids, names and keys, which a browser should not correct.
 * @param {Attributes} [attributes]
 */
export function input(attributes = {}) {
  return h("input", {
    type: "text",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
  });
}

/**
 * @param {Record<string, string>} labels By value.
 * @param {string} [value]
 */
export function select(labels, value) {
  const options = Object.entries(labels).map(([own, label]) =>
    h("option", { value: own, selected: own === value }, label)
  );
  return h("select", {}, options);
}

/**
 * The items of a list that was typed with commas or spaces.
 * @param {string} text
 */
export function listItems(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}

/** @param {string} label */
export function checkbox(label) {
  const box = h("input", { type: "checkbox" });
  return { box, element: h("label", "checkbox", box, label) };
}

/**
 * A form that shows its own failure, and keeps what was typed.
 * @param {object} parts
 * @param {Child[]} parts.fields
 * @param {string} parts.action The label of its button.
 * @param {() => unknown} parts.run
 * @param {Kind} [parts.kind]
 * @param {Child} [parts.beside] Goes before its button.
 */
export function form({ fields, action, run, kind = "primary", beside }) {
  const failure = h("div", "form-failure");
  const submit = h("button", `button ${kind}`, h("span", "", action));
  const end = h("div", "form-end", failure, h("div", "actions", beside, submit));
  const element = h("form", "form", fields, end);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(failure);
    whileBusy(submit, run, (error) => {
      fill(failure, problem(error));
      // A tall dialog scrolls, and Enter may have been pressed far from its end.
      if (element.closest("dialog")) end.scrollIntoView({ block: "nearest" });
    });
  });
  return element;
}
