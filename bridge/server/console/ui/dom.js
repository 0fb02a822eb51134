// Making elements. A string is only ever a text node or an attribute's value, and never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */

/** @typedef {Record<string, string | number | boolean | null | undefined | (() => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} [attributes] A string is the class. A function named `onclick` listens for clicks.
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (isShown(value)) element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) {
    if (isShown(child)) parent.append(child instanceof Node ? child : String(child));
  }
  return parent;
}

let ids = 0;

/** For attributes that point at an element. */
export function freshId() {
  return `id-${++ids}`;
}

/**
 * Makes a function that runs `paint` before the next frame, once for any number of calls.
 * @param {() => void} paint
 */
export function oncePerFrame(paint) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      paint();
    });
  };
}

/**
 * A link out of the console, which tells its target nothing.
 * @param {string} href One that `safeUrl` gave.
 * @param {...(Child | Child[])} children
 */
export function outsideLink(href, ...children) {
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, ...children);
}

/** @param {unknown} value */
function isShown(value) {
  return value !== false && value !== null && value !== undefined;
}
