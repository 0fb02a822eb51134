// Modal dialogs. The browser keeps the focus inside, and gives it back.

import { button, iconButton } from "./buttons.js";
import { freshId, h } from "./dom.js";
import { form } from "./form.js";

/** @import { Child } from "./dom.js" */

/** @typedef {"narrow" | "medium" | "wide"} Size */

/**
 * Resolves once it is closed: with true if `close(true)` did that.
 * @param {string} title
 * @param {(close: (isDone: boolean) => void) => Child | Child[]} content
 * @param {{ size?: Size }} [options]
 * @returns {Promise<boolean>}
 */
export function dialog(title, content, { size = "narrow" } = {}) {
  const heading = h("h2", { id: freshId() }, title);
  const element = h("dialog", { class: `dialog ${size}`, "aria-labelledby": heading.id });
  /** @param {boolean} isDone */
  const close = (isDone) => element.close(isDone ? "done" : "");
  element.append(
    h("header", "", heading, iconButton("close", "Close", () => close(false))),
    h("div", "dialog-body", content(close)),
  );
  element.addEventListener("cancel", (event) => {
    // A slip of the hand must not cost a long text. The browser heeds a second Escape in any case.
    const texts = [...element.querySelectorAll("textarea")];
    if (texts.some(({ value, defaultValue }) => value !== defaultValue)) event.preventDefault();
  });
  document.body.append(element);
  element.showModal();
  element.querySelector(/** @type {"input"} */ ("input:not([type=checkbox]), textarea"))?.focus();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue === "done");
    });
  });
}

/**
 * Asks for some fields, or just for a yes. It stays open if `run` fails, and resolves with whether that succeeded.
 * @param {object} parts
 * @param {string} parts.title
 * @param {string} [parts.text]
 * @param {Child[]} [parts.fields]
 * @param {string} parts.action
 * @param {boolean} [parts.isDangerous]
 * @param {Size} [parts.size]
 * @param {() => unknown} parts.run
 */
export function ask({ title, text, fields = [], action, isDangerous = false, size, run }) {
  return dialog(title, (close) =>
    form({
      fields: [text && h("p", "muted", text), ...fields],
      action,
      kind: isDangerous ? "danger" : "primary",
      beside: button("Cancel", () => close(false)),
      run: async () => {
        await run();
        close(true);
      },
    }), { size });
}

export function closeDialogs() {
  document.querySelectorAll("dialog").forEach((open) => open.close());
}
