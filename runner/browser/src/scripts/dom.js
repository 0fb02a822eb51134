// @ts-check
// The document as a person sees it: shadow trees are part of it, and hidden things are not.

const MAX_LABEL_CHARS = 80;

/** @param {Node} node @returns {Node[]} The children that are drawn inside it. */
function drawnChildren(node) {
  if (node instanceof HTMLSlotElement && node.assignedNodes().length > 0) return node.assignedNodes();
  if (node instanceof HTMLDetailsElement && !node.open) return [...node.querySelectorAll(":scope > summary")];
  return [...((node instanceof Element && node.shadowRoot) || node).childNodes];
}

/** @param {Element} outer @param {Element | null} inner */
function drawsInside(outer, inner) {
  while (inner && inner !== outer) {
    const parent = inner.assignedSlot ?? inner.parentNode;
    inner = parent instanceof ShadowRoot ? parent.host : parent instanceof Element ? parent : null;
  }
  return inner === outer;
}

/**
 * The matches in the document, then those in each open shadow root.
 * @param {string} selector
 * @param {Document | ShadowRoot} root
 * @returns {Element[]}
 */
function queryAll(selector, root = document) {
  const shadows = [...root.querySelectorAll("*")].flatMap((element) => element.shadowRoot ?? []);
  return [...root.querySelectorAll(selector), ...shadows.flatMap((shadow) => queryAll(selector, shadow))];
}

/** @param {Element} element @returns {boolean} */
function isVisible(element) {
  if (getComputedStyle(element).display === "contents") {
    return drawnChildren(element).some((child) => (child instanceof Element ? isVisible(child) : true));
  }
  const { width, height, right } = element.getBoundingClientRect();
  const hasArea = (width > 0 && height > 0) || [...element.children].some(isVisible);
  return hasArea && right + scrollX > 0 && element.checkVisibility({ visibilityProperty: true });
}

/** @param {string | null | undefined} text */
function oneLine(text) {
  return (text ?? "").replace(/[\s\0-\x08]+/g, " ").trim();
}

/** @param {string | null | undefined} text */
function shortened(text) {
  return cutTo(oneLine(text), MAX_LABEL_CHARS);
}

/** @param {string} line @param {number} maxChars */
function cutTo(line, maxChars) {
  return line.length > maxChars ? `${line.slice(0, maxChars)}…` : line;
}

/** @param {Element} field Also one whose "show password" button has been pressed, where that can be told. */
function holdsPassword(field) {
  return field.matches("[type=password], [autocomplete*=password], input[name=password i]");
}

/** @param {Element} element @returns {HTMLLabelElement[]} */
function labelsOf(element) {
  return [...(Reflect.get(element, "labels") ?? [])];
}

/**
 * What a person would call a link or a control.
 * @param {Element} element
 */
function nameOf(element) {
  const isField = element.matches("input, select, textarea, [contenteditable]");
  const isInputButton = element.matches("input:is([type=submit], [type=button], [type=reset])");
  const ownText = (/** @type {Element} */ label) =>
    [...label.childNodes].map((child) => (child.contains(element) ? "" : child.textContent)).join("");
  const names = [
    !isField && element instanceof HTMLElement ? element.innerText : "",
    isInputButton ? element.getAttribute("value") : "",
    ...labelsOf(element).map(ownText),
    ...["aria-label", "placeholder", "title", "alt"].map((name) => element.getAttribute(name)),
    element.querySelector("img[alt]")?.getAttribute("alt"),
    isField ? "" : element.textContent,
  ];
  return names.map(oneLine).find(Boolean) ?? "";
}

/**
 * A short selector that matches this element alone in its document or shadow root.
 * @param {Element} element
 */
function selectorFor(element) {
  const root = /** @type {Document | ShadowRoot} */ (element.getRootNode());
  let below = "";
  for (let /** @type {Element | null} */ step = element; step; step = step.parentElement) {
    const unique = waysToName(step).find((way) => root.querySelectorAll(way + below).length === 1);
    if (unique) return unique + below;
    const tag = step.localName;
    const alike = [...(step.parentNode?.children ?? [])].filter((sibling) => sibling.localName === tag);
    const place = alike.length > 1 ? `:nth-of-type(${alike.indexOf(step) + 1})` : "";
    const path = CSS.escape(tag) + place + below;
    if (root.querySelectorAll(path).length === 1) return path;
    below = `>${path}`;
  }
  return below.slice(1);
}

/** @param {Element} element */
function waysToName(element) {
  const tag = CSS.escape(element.localName);
  const having = (/** @type {string[]} */ ...names) =>
    names.every((name) => element.getAttribute(name))
      ? tag + names.map((name) => `[${name}=${JSON.stringify(oneLine(element.getAttribute(name)))}]`).join("")
      : "";
  return [
    element.id && `#${CSS.escape(element.id)}`,
    having("name"),
    having("name", "value"),
    having("data-testid"),
    having("aria-label"),
    ...[...element.classList].slice(0, 2).map((name) => `${tag}.${CSS.escape(name)}`),
  ].filter((way) => way && way.length <= MAX_LABEL_CHARS && element.matches(way));
}
