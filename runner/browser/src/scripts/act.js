// @ts-check
// Finds the target of an action and makes it ready. The input itself comes from the browser, as a person's would.

/**
 * @template T
 * @typedef {{ ready: T } | { blocked: string }} Attempt What is blocked may be tried again.
 */
/** @typedef {{ x: number, y: number }} Point */

const MAX_PAINT_MS = 100;
/** Where to aim within a box, in order, since a badge or a sticky bar may cover only part of it. */
const AIMS = [
  [0.5, 0.5],
  [0.15, 0.15],
  [0.85, 0.85],
  [0.15, 0.85],
  [0.85, 0.15],
];
/** Inputs with a picker, into which no text can be typed. */
const PICKERS = ["color", "date", "datetime-local", "month", "range", "time", "week"];

/** @param {string | null} selector @param {string | null} text @param {boolean} mustBeVisible */
function findTarget(selector, text, mustBeVisible) {
  const matches = queryAll(selector ?? "body *, :host *");
  const named = text === null ? matches : withText(matches, text);
  return named.find((match) => !mustBeVisible || isOnShow(match)) ?? null;
}

/** @param {Element} element */
function isOnShow(element) {
  return isVisible(standIn(element));
}

/**
 * The innermost elements that show a text, exact matches first.
 * @param {Element[]} elements
 * @param {string} text
 */
function withText(elements, text) {
  const wanted = oneLine(text).toLowerCase();
  const name = (/** @type {Element} */ element) => nameOf(element).toLowerCase();
  const holding = elements.filter((element) => name(element).includes(wanted));
  const innermost = holding.filter((element, at) => !element.contains(holding[at + 1] ?? null));
  return [...innermost.filter((element) => name(element) === wanted), ...innermost];
}

/**
 * A checkbox that is hidden behind its label is clicked there.
 * @param {Element} element
 */
function standIn(element) {
  const isHidden = !isVisible(element) || element.getBoundingClientRect().width <= 1;
  return (isHidden && labelsOf(element).find(isVisible)) || element;
}

/** @param {Element} element */
function reveal(element) {
  element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  return { ready: null };
}

/**
 * A point in this frame at which the pointer reaches the element.
 * @param {Element} element
 * @param {boolean} mustBeEnabled
 * @returns {Promise<Attempt<Point>>}
 */
async function aim(element, mustBeEnabled) {
  if (mustBeEnabled && element.closest(":disabled:not(fieldset), [aria-disabled=true]")) {
    return { blocked: "it is disabled" };
  }
  const target = standIn(element);
  const reaches = (/** @type {Point} */ point) =>
    [target, ...labelsOf(element)].some((part) => drawsInside(part, elementAt(point)));
  // Scrolling can close the menu that holds the target, so it is a last resort. A frame may itself be off screen.
  if (window !== top || !pointsOn(target).some(reaches)) reveal(target);
  const place = () => JSON.stringify(target.getBoundingClientRect());
  const before = place();
  await new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, MAX_PAINT_MS);
  });
  const points = pointsOn(target);
  const point = points.find(reaches);
  if (!point) return points.length > 0 ? coveredAt(points[0]) : { blocked: "it is outside the window" };
  return place() === before || pulses(target) ? { ready: point } : { blocked: "it keeps moving" };
}

/** @param {Element} element */
function pulses(element) {
  return element.getAnimations().some(({ effect }) => effect?.getComputedTiming().endTime === Infinity);
}

/**
 * Where a point inside a frame lies in the document around it.
 * @param {Element} frame
 * @param {Point} inner
 * @returns {Attempt<Point>}
 */
function aimThrough(frame, inner) {
  const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const scale = frame instanceof HTMLElement ? box.width / frame.offsetWidth : 1;
  const point = {
    x: box.left + (frame.clientLeft + parseFloat(style.paddingLeft) + inner.x) * scale,
    y: box.top + (frame.clientTop + parseFloat(style.paddingTop) + inner.y) * scale,
  };
  return elementAt(point) === frame ? { ready: point } : coveredAt(point);
}

/** @param {Element} element @returns {Point[]} */
function pointsOn(element) {
  const contents = document.createRange();
  contents.selectNodeContents(element);
  return [...element.getClientRects(), ...contents.getClientRects()].slice(0, 8).flatMap((box) => {
    const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
    const [upper, lower] = [Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
    if (left >= right || upper >= lower) return [];
    return AIMS.map(([across, down]) => ({
      x: left + (right - left) * across,
      y: upper + (lower - upper) * down,
    }));
  });
}

/** @param {Point} point */
function elementAt({ x, y }) {
  let element = document.elementFromPoint(x, y);
  for (let inner; (inner = element?.shadowRoot?.elementFromPoint(x, y)) && inner !== element; )
    element = inner;
  // Text that is drawn in a slot is reported as its host, which lies outside the control that shows it.
  const isAtPoint = (/** @type {Text} */ text) => {
    const range = document.createRange();
    range.selectNodeContents(text);
    return [...range.getClientRects()].some((box) => x >= box.left && x <= box.right && y >= box.top && y <= box.bottom);
  };
  const texts = element?.shadowRoot ? [...element.childNodes].filter((child) => child instanceof Text) : [];
  return texts.find(isAtPoint)?.assignedSlot ?? element;
}

/** @param {Point} point */
function coveredAt(point) {
  const cover = elementAt(point);
  if (!cover) return { blocked: "it is outside the window" };
  const name = shortened(nameOf(cover));
  return { blocked: `\`${selectorFor(cover)}\`${name && ` ("${name}")`} is in the way` };
}

/** @param {Element} element */
function startsDownload(element) {
  return element.closest("a[download]") !== null;
}

/** @param {Element} element @returns {Attempt<null>} */
function focusOn(element) {
  if (element instanceof HTMLElement) element.focus();
  const focused = /** @type {Document | ShadowRoot} */ (element.getRootNode()).activeElement;
  const hasFocus = drawsInside(element, focused) || (isEditor(element) && focused?.contains(element));
  return hasFocus ? { ready: null } : { blocked: "it does not take the keyboard's focus" };
}

/** @param {Element} element */
function isEditor(element) {
  return element instanceof HTMLElement && element.isContentEditable;
}

/**
 * The control that is meant by its label, or by a component that wraps it.
 * @param {Element} element
 * @param {string} kind
 */
function controlOf(element, kind) {
  const inner = (element.shadowRoot ?? element).querySelectorAll(kind);
  const candidates = [
    element,
    element instanceof HTMLLabelElement && element.control,
    inner.length === 1 && inner[0],
  ];
  return candidates.find((candidate) => candidate && candidate.matches(kind)) || element;
}

/**
 * Focuses a field and selects its text, so that typing replaces it. A picker is given the text at once.
 * @param {Element} target
 * @param {string} text
 * @returns {Attempt<{ needs_keys: boolean }>}
 */
function prepareField(target, text) {
  const field = isEditor(target) ? target : controlOf(target, "input, textarea");
  if (field.matches(":disabled, [readonly]")) return { blocked: "it is disabled or read-only" };
  if (field instanceof HTMLInputElement && PICKERS.includes(field.type)) {
    field.value = text;
    announceChange(field);
    return { ready: { needs_keys: false } };
  }
  if (!field.matches(":read-write")) return { blocked: `it is a <${field.localName}> that takes no text` };
  const focus = focusOn(field);
  if ("blocked" in focus) return focus;
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) field.select();
  else getSelection()?.selectAllChildren(field);
  return { ready: { needs_keys: true } };
}

/** @param {Element} target @param {string} typed @returns {{ holds: string } | "as_typed"} */
function checkField(target, typed) {
  const field = isEditor(target) ? target : controlOf(target, "input, textarea");
  const value = oneLine(Reflect.get(field, isEditor(field) ? "innerText" : "value"));
  if (value === oneLine(typed) || !field.isConnected) return "as_typed";
  return { holds: holdsPassword(field) ? value && "••••" : shortened(value) };
}

/** @param {Element} target @param {string} wanted @returns {Attempt<null>} */
function chooseOption(target, wanted) {
  const select = controlOf(target, "select");
  if (!(select instanceof HTMLSelectElement))
    return { blocked: "it is not a <select>; click it, then its option" };
  const options = [...select.options];
  const option =
    options.find(({ value }) => value === wanted) ??
    options.find(({ label }) => oneLine(label).toLowerCase() === oneLine(wanted).toLowerCase());
  if (!option) return { blocked: `it has no such option, only ${optionsOf(select)}` };
  if (select.disabled || option.matches(":disabled")) return { blocked: "it is disabled" };
  select.focus();
  option.selected = true;
  announceChange(select);
  return option.selected ? { ready: null } : { blocked: "the page undoes that choice" };
}

/** @param {Element} target */
function fileInputOf(target) {
  const input = controlOf(target, "input[type=file]");
  return input.matches("input[type=file]:enabled") ? input : null;
}

/**
 * Chromium's pickers lie outside the page and take no events, so these are sent in their name.
 * @param {Element} control
 */
function announceChange(control) {
  control.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  control.dispatchEvent(new Event("change", { bubbles: true }));
}
