// @ts-check
// Outlines a frame as assistive technology would meet it, and gives each control a ref.

// As in markdown.js, control characters stand for structure while the text is put together.
const INDENT = "\x03";
const OUTDENT = "\x04";
/** Stands on both sides of what is never shortened. */
const WHOLE = "\x06";
const CELL = "\x07";

/** Of the text between two controls: enough to tell what it is about. */
const MAX_RUN_CHARS = 80;
/** A card's name runs on to its price. */
const MAX_NAME_CHARS = 120;
/** What a page tells its user in an alert or a status line is worth more. */
const MAX_MESSAGE_CHARS = 500;
/** So that a long outline can be cut between lines, and never within a control. */
const MAX_LINE_CHARS = 1000;

const CONTROL_ROLES = new Set(
  `button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio searchbox slider
   spinbutton switch tab textbox treeitem`.split(/\s+/),
);
/** Their content is their value, and not their name. */
const FIELD_ROLES = new Set("combobox listbox searchbox slider spinbutton textbox".split(" "));
const REGION_ROLES = new Set(
  `alert alertdialog banner complementary contentinfo dialog form grid group main menu menubar navigation radiogroup
   region search status table tablist tabpanel toolbar tree`.split(/\s+/),
);
/** @type {Record<string, string>} */
// prettier-ignore
const TAG_ROLES = {
  aside: "complementary", button: "button", dialog: "dialog", fieldset: "group", form: "form", main: "main",
  nav: "navigation", search: "search", summary: "button", td: "cell", textarea: "textbox", th: "cell", tr: "row",
};
/** @type {Record<string, string>} */
// prettier-ignore
const INPUT_ROLES = {
  button: "button", checkbox: "checkbox", file: "file", image: "button", number: "spinbutton", radio: "radio",
  range: "slider", reset: "button", search: "searchbox", submit: "button",
};
const STATES = Object.entries({
  checked: "input:checked, [aria-checked=true]",
  mixed: "[type=checkbox]:indeterminate, [aria-checked=mixed]",
  selected: "[aria-selected=true]",
  pressed: "[aria-pressed=true]",
  current: "[aria-current]:not([aria-current=false])",
  expanded: "[aria-expanded=true], details[open] > summary",
  collapsed: "[aria-expanded=false], details:not([open]) > summary",
  disabled: ":disabled, [aria-disabled=true]",
  readonly: "[readonly], [aria-readonly=true]",
  required: ":required, [aria-required=true]",
  invalid: ":user-invalid, [aria-invalid=true]",
  focused: ":focus",
});

/**
 * The refs of this document. They live in the isolated world, out of the page's reach, and end with the document.
 * @type {{ numbers: WeakMap<Element, number>, known: Map<number, { element: WeakRef<Element>, face: string }> }}
 */
const refs = (globalThis.gangwayRefs ??= { numbers: new WeakMap(), known: new Map() });

/** @param {number} firstRef @param {number} maxRefs @param {Element[]} frames */
function readOutline(firstRef, maxRefs, ...frames) {
  for (const [number, { element }] of refs.known) if (!element.deref()) refs.known.delete(number);
  const outliner = new Outliner(firstRef, firstRef + maxRefs, frames);
  const root = document.body ?? document.documentElement;
  const text = root ? layOut(outliner.write(root)) : "";
  return { text, next_ref: outliner.nextRef, is_cut: outliner.isCut };
}

/** @param {number} number */
function findRef(number) {
  const known = refs.known.get(number);
  const element = known?.element.deref();
  return element?.isConnected && faceOf(element) === known?.face ? element : null;
}

/**
 * What a control says and where it leads. Pages reuse an element for something else, which this gives away.
 * @param {Element} element
 */
function faceOf(element) {
  const text = FIELD_ROLES.has(roleOf(element)) ? "" : element.textContent;
  const attributes = ["aria-label", "href", "name"].map((name) => element.getAttribute(name));
  const labels = element.matches("[type=checkbox], [type=radio]") ? nameOf(element) : "";
  return JSON.stringify([shortened(text), labels, ...attributes]);
}

class Outliner {
  isCut = false;
  /** How many controls and frames have been written. */
  #marks = 0;
  #chars = 0;
  #depth = 0;
  #deadline = performance.now() + MAX_WRITING_MS;

  /** @param {number} nextRef @param {number} endRef @param {Element[]} frames */
  constructor(nextRef, endRef, frames) {
    this.nextRef = nextRef;
    this.endRef = endRef;
    this.frames = frames;
  }

  /** @param {Element} element @param {boolean} isInControl @returns {string} */
  write(element, isInControl = false) {
    const isSpent = this.#chars > MAX_TEXT_CHARS || this.nextRef + this.#depth >= this.endRef;
    if (isSpent || this.#depth > MAX_DEPTH || performance.now() > this.#deadline) {
      this.isCut = true;
      return "";
    }
    const style = getComputedStyle(element);
    if (!isExposed(element, style)) return "";
    const own = roleOf(element);
    const isPlain = !isInControl && !CONTROL_ROLES.has(own) && !REGION_ROLES.has(own);
    const role = isPlain && seemsClickable(element, style) ? "clickable" : own;
    this.#depth++;
    const text =
      style.visibility === "visible"
        ? this.#meaning(element, role, isInControl)
        : this.#children(element, isInControl, false);
    this.#depth--;
    if (/cell|header$/.test(own) && !text.includes(INDENT)) return text.replaceAll(LINE, " ") + CELL;
    if (/^(inline|contents|ruby|math)/.test(style.display) && element.localName !== "br") {
      return style.display.includes("-") ? ` ${text} ` : text;
    }
    return LINE + text + LINE;
  }

  /** @param {Element} element @param {string} role @param {boolean} isInControl */
  #meaning(element, role, isInControl) {
    if (CONTROL_ROLES.has(role) || role === "clickable" || element.matches("input")) {
      return this.#control(element, role);
    }
    if (element.matches("iframe, frame")) return this.#frame(element);
    if (element.matches("img, svg, [role=img]") && !element.querySelector("a, [role], [tabindex]")) {
      const name = shortened(
        givenName(element) || element.getAttribute("alt") || element.querySelector("title")?.textContent,
      );
      return name && (isInControl ? ` ${name} ` : ` ![${name}] `);
    }
    if (element instanceof HTMLLabelElement && element.control) {
      // Its text is the name of its control, which is the one to use even if it is hidden behind it.
      const { control } = element;
      const content = this.#children(element, true, true);
      const style = getComputedStyle(control);
      const isShown = isExposed(control, style) && style.visibility === "visible";
      const inner = content.split(WHOLE).filter((_, at) => at % 2);
      return (isShown ? "" : this.#control(control, roleOf(control))) + inner.map(whole).join("");
    }
    const content = this.#children(element, isInControl, true);
    if (isInControl && !content.includes(WHOLE)) return content;
    if (role === "heading") {
      const level = Number(element.getAttribute("aria-level") ?? element.localName.slice(1)) || 2;
      return inline(content) && `${LINE}${"#".repeat(Math.min(Math.max(level, 1), 6))} ${trimBreaks(content)}${LINE}`;
    }
    if (!REGION_ROLES.has(role) || !inline(content)) return content;
    const name = shortened(givenName(element));
    const isMessage = /^(alert|status)$/.test(role) && !/[\x05\x06]/.test(content);
    const body = isMessage ? whole(cutTo(oneLine(content), MAX_MESSAGE_CHARS)) : content;
    return nested(name ? `${role} ${JSON.stringify(name)}` : role, body);
  }

  /** @param {Element} element @param {boolean} isInControl @param {boolean} showsText */
  #children(element, isInControl, showsText) {
    if (element.matches("input, textarea, select, video, audio")) return "";
    const write = (/** @type {Node} */ child) => {
      if (child instanceof Element) return this.write(child, isInControl);
      if (!(child instanceof Text) || !showsText) return "";
      const text = child.data.slice(0, MAX_TEXT_CHARS).replace(/[\s\0-\x08]+/g, " ");
      this.#chars += Math.min(text.length, MAX_RUN_CHARS);
      return text;
    };
    return drawnChildren(element).map(write).join("");
  }

  /** @param {Element} control @param {string} role */
  #control(control, role) {
    const ref = this.#ref(control);
    const marks = ++this.#marks;
    // What only takes the focus or listens for clicks may be a whole application.
    const content = this.#children(control, role !== "clickable" || getComputedStyle(control).cursor === "pointer", true);
    // A card or a tree's branch holds other controls, which follow it.
    const isLeaf = marks === this.#marks;
    const shown = oneLine(isLeaf ? content : content.split(/[\x05\x06]/)[0]);
    const isField = FIELD_ROLES.has(role) || control.matches("input");
    const isContentValue = isField && !control.matches("input, select, textarea");
    const name = givenName(control) || (!isField && shown) || (isContentValue ? "" : nameOf(control));
    const value = isField ? shownValue(control, role, shown) : "";
    const parts = [
      `e${ref}`,
      role,
      name && JSON.stringify(cutTo(name, MAX_NAME_CHARS)),
      value && `= ${JSON.stringify(cutTo(value, MAX_NAME_CHARS))}`,
      ...STATES.filter(([, selector]) => control.matches(selector)).map(([state]) => state),
      control.matches(":user-invalid") && `("${shortened(Reflect.get(control, "validationMessage"))}")`,
      control instanceof HTMLSelectElement && `of ${optionsOf(control)}`,
    ];
    const text = `[${parts.filter(Boolean).join(" ")}]`;
    this.#chars += text.length;
    return whole(text) + (isLeaf ? "" : nested("", content));
  }

  /** @param {Element} control */
  #ref(control) {
    const number = refs.numbers.get(control) ?? this.nextRef++;
    refs.numbers.set(control, number);
    refs.known.set(number, { element: new WeakRef(control), face: faceOf(control) });
    return number;
  }

  /** @param {Element} frame */
  #frame(frame) {
    const index = this.frames.indexOf(frame);
    if (index < 0) return isVisible(frame) ? `${LINE}frame that could not be read${LINE}` : "";
    this.#marks++;
    const name = shortened(givenName(frame) || frame.getAttribute("title"));
    return nested(name ? `frame ${JSON.stringify(name)}` : "frame", whole(FRAME_MARK + index + FRAME_MARK));
  }
}

/** @param {Element} element @param {CSSStyleDeclaration} style */
function isExposed(element, style) {
  if (element.matches("[aria-hidden=true], [inert]")) return false;
  return style.display === "contents" || (element.checkVisibility() && style.contentVisibility !== "hidden");
}

/** @param {Element} element @returns {string} Empty for one that only holds other things. */
function roleOf(element) {
  const [stated] = oneLine(element.getAttribute("role")).split(" ");
  const own = ownRole(element);
  // No role makes a real control any less of one.
  const isVoid = !CONTROL_ROLES.has(stated) && CONTROL_ROLES.has(own);
  return stated && !isVoid ? stated : own;
}

/** @param {Element} element @returns {string} */
function ownRole(element) {
  if (element instanceof HTMLInputElement) {
    if (PICKERS.includes(element.type) && element.type !== "range") return element.type;
    return INPUT_ROLES[element.type] ?? (element.list ? "combobox" : "textbox");
  }
  if (element instanceof HTMLSelectElement) return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (element instanceof HTMLTableElement) return holdsData(element) ? "table" : "";
  if (element.matches("a[href]")) return "link";
  if (isEditor(element) && !(element.parentElement && isEditor(element.parentElement))) return "textbox";
  if (element.matches("h1, h2, h3, h4, h5, h6")) return "heading";
  if (element.matches("header, footer") && !element.closest("article, aside, main, nav, section")) {
    return element.localName === "header" ? "banner" : "contentinfo";
  }
  if (element.matches("td, th") && element.querySelector("table, h1, h2, h3")) return "";
  return Object.hasOwn(TAG_ROLES, element.localName) ? TAG_ROLES[element.localName] : "";
}

/**
 * Many pages make a control of a plain element. The pointer's shape is inherited, so only its source counts.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 */
function seemsClickable(element, style) {
  if (element.matches("body, label, input, iframe, frame")) return false;
  if (element.matches("[onclick], [tabindex]:not([tabindex^='-']), video[controls], audio[controls]")) return true;
  return style.cursor === "pointer" && !!element.parentElement && getComputedStyle(element.parentElement).cursor !== "pointer";
}

/** @param {Element} element The name that its author gave it, which wins over what it shows. */
function givenName(element) {
  const root = /** @type {Document | ShadowRoot} */ (element.getRootNode());
  const ids = oneLine(element.getAttribute("aria-labelledby")).split(" ");
  const labels = ids.map((id) => root.getElementById(id)?.textContent ?? "");
  return oneLine(labels.join(" ")) || oneLine(element.getAttribute("aria-label"));
}

/** @param {Element} field @param {string} role @param {string} content */
function shownValue(field, role, content) {
  if (field.matches("input") && /^(button|checkbox|radio|switch)$/.test(role)) return "";
  if (field.matches("input, textarea, select")) return valueOf(field);
  return oneLine(field.getAttribute("aria-valuetext") ?? field.getAttribute("aria-valuenow")) || content;
}

/** @param {string} text */
function whole(text) {
  return WHOLE + text + WHOLE;
}

/** @param {string} heading @param {string} content */
function nested(heading, content) {
  return ["", heading && whole(`${heading}:`), INDENT, content, OUTDENT, ""].join(LINE);
}

/** @param {string} text */
function trimBreaks(text) {
  return text.includes(INDENT) ? text : text.replaceAll(LINE, " ");
}

/** @param {string} text */
function layOut(text) {
  const lines = [];
  let depth = 0;
  for (const line of text.split(LINE)) {
    if (line === INDENT || line === OUTDENT) {
      depth += line === INDENT ? 1 : -1;
      continue;
    }
    const runs = line.replace(/\x07 *$/, "").split(WHOLE);
    const shorten = (/** @type {string} */ cell) => cutTo(oneLine(cell), MAX_RUN_CHARS);
    let written = "";
    for (const [at, run] of runs.entries()) {
      const piece = at % 2 ? run : run.split(CELL).map(shorten).join(" | ").trim();
      if (written && written.length + piece.length > MAX_LINE_CHARS) {
        lines.push(" ".repeat(depth) + written);
        written = "";
      }
      written += written && piece ? ` ${piece}` : piece;
    }
    if (written) lines.push(" ".repeat(depth) + written);
  }
  return lines.join("\n");
}
