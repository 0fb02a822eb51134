// @ts-check
// Writes what is visible as Markdown or as plain text. It works from computed styles, since only they know what
// is hidden, what is a block, and where spaces matter.

// While text is put together, control characters stand for breaks that merge with their neighbours, and for
// white space that must be kept.
const LINE = "\x01";
const PARAGRAPH = "\x02";
const KEPT_SPACE = "\x03";
const KEPT_NEWLINE = "\x04";
/** Stands on both sides of a frame's number, where that frame's text belongs. */
const FRAME_MARK = "\x05";

const MAX_TEXT_CHARS = 2_000_000;
const MAX_WRITING_MS = 5000;
const MAX_DEPTH = 600;
const MAX_URL_CHARS = 2000;
const MAX_LISTED_OPTIONS = 20;
const MAX_COLUMN_SPAN = 50;
/** Working out a selector searches the whole document, so a page of thousands of buttons must do without. */
const MAX_SELECTORS_MS = 500;

const CONTROLS = `input, textarea, select, button, [contenteditable=""], [contenteditable=true], a[href^="javascript:"],
  [role=button], [role=checkbox], [role=switch], [role=tab], [role=option]`;

class Writer {
  /** @type {Map<string, string>} The text of each link, by its URL. */
  links = new Map();
  isCut = false;
  #chars = 0;
  #selectorsMs = 0;
  #depth = 0;
  #deadline = performance.now() + MAX_WRITING_MS;

  /**
   * @param {"markdown" | "plain"} format
   * @param {Element[]} frames The frames whose text will be filled in.
   */
  constructor(format, frames = []) {
    this.isMarkdown = format === "markdown";
    this.frames = frames;
  }

  /** @param {Element} element */
  write(element) {
    return joinBreaks(this.#element(element)).replaceAll(KEPT_SPACE, " ").replaceAll(KEPT_NEWLINE, "\n");
  }

  /** @param {Element} element @returns {string} */
  #element(element) {
    if (this.#chars > MAX_TEXT_CHARS || this.#depth > MAX_DEPTH || performance.now() > this.#deadline) {
      this.isCut = true;
      return "";
    }
    const style = getComputedStyle(element);
    if (isConcealed(element, style)) return "";
    this.#depth++;
    const text = this.#meaning(element, style);
    this.#depth--;
    if (/^(inline|contents|ruby|math)/.test(style.display))
      return style.display.includes("-") ? ` ${text} ` : text;
    const edge = element.matches(
      "p, h1, h2, h3, h4, h5, h6, pre, blockquote, table, hr, :is(ul, ol):not(li *)",
    );
    return edge ? PARAGRAPH + text + PARAGRAPH : LINE + text + LINE;
  }

  /** @param {Element} element @param {CSSStyleDeclaration} style */
  #meaning(element, style) {
    const content = () => this.#children(element, style);
    if (style.visibility !== "visible") return content();
    if (element instanceof HTMLBRElement) return LINE;
    if (element instanceof HTMLTableElement && holdsData(element)) return this.#table(element);
    if (element instanceof HTMLTableRowElement && this.#depth === 1)
      return this.#grid([element]).flat().join(" | ");
    if (!this.isMarkdown) return element.matches("input, textarea, select") ? valueOf(element) : content();
    if (element.matches(CONTROLS)) return this.#control(element, content);
    if (element instanceof HTMLAnchorElement) return this.#link(element, content());

    const tag = element.localName;
    if (/^h[1-6]$/.test(tag)) return marked(`${"#".repeat(Number(tag[1]))} `, inline(content()), "");
    switch (tag) {
      case "iframe":
      case "frame":
        return LINE + this.#frame(element) + LINE;
      case "label": {
        // A control that is hidden behind its label is still the one to use.
        const { control } = /** @type {HTMLLabelElement} */ (element);
        return (control && !control.checkVisibility() ? this.#control(control, () => "") : "") + content();
      }
      case "summary": {
        const isCollapsed = element.matches("details:not([open]) > *");
        return content() + (isCollapsed ? ` [collapsed ${this.#selector(element)}]` : "");
      }
      case "img":
        return marked("![", shortened(element.getAttribute("alt")), "]");
      case "b":
      case "strong":
        return marked("**", content(), "**");
      case "del":
      case "s":
        return marked("~~", content(), "~~");
      case "code":
        return element.closest("pre") ? content() : marked("`", content(), "`");
      case "pre":
        return ["```", joinBreaks(content()).replace(/\x04+$/, ""), "```"].join(KEPT_NEWLINE);
      case "blockquote":
        return hanging(`>${KEPT_SPACE}`, `>${KEPT_SPACE}`, content());
      case "li": {
        const bullet = element.parentElement instanceof HTMLOListElement ? `${numberOf(element)}. ` : "- ";
        return hanging(bullet, KEPT_SPACE.repeat(bullet.length), content().replaceAll(PARAGRAPH, LINE));
      }
      case "hr":
        return "---";
      default:
        return content();
    }
  }

  /** @param {Element} element @param {CSSStyleDeclaration} style */
  #children(element, style) {
    if (element.matches("iframe, video, audio, canvas")) return "";
    const write = (/** @type {Node} */ child) =>
      child instanceof Element ? this.#element(child) : child instanceof Text ? this.#text(child, style) : "";
    return drawnChildren(element).map(write).join("");
  }

  /** @param {Text} node @param {CSSStyleDeclaration} style */
  #text(node, style) {
    if (style.visibility !== "visible") return "";
    const text = node.data.slice(0, Math.max(0, MAX_TEXT_CHARS - this.#chars));
    this.isCut ||= text.length < node.length;
    this.#chars += node.length;
    const clean = text.replace(/[\0-\x08]/g, "");
    const collapse = style.getPropertyValue("white-space-collapse");
    if (collapse === "collapse") return clean.replace(/\s+/g, " ");
    const lines = clean.replaceAll("\n", KEPT_NEWLINE);
    return collapse === "preserve-breaks" ? lines : lines.replaceAll(" ", KEPT_SPACE);
  }

  /** @param {HTMLAnchorElement} link @param {string} content */
  #link(link, content) {
    const url = link.href;
    if (!/^(https?|file|mailto|tel):/.test(url) || url.length > MAX_URL_CHARS) return content;
    const text = inline(content) || shortened(nameOf(link));
    if (!this.links.get(url)) this.links.set(url, shortened(nameOf(link)));
    if (!text) return "";
    const [before, after] = [/^[ \x01\x02]/, /[ \x01\x02]$/].map((edge) => content.match(edge)?.[0] ?? "");
    return `${before}[${text}](${url})${after}`;
  }

  /** @param {Element} control @param {() => string} content */
  #control(control, content) {
    const isField = control.matches("input, textarea, select");
    const isEditor = control.hasAttribute("contenteditable");
    const tag =
      control instanceof HTMLInputElement ? `${control.type} input` : isField ? control.localName : "button";
    const value = isField ? valueOf(control) : isEditor ? inline(content()) : "";
    const name = (!isField && !isEditor && inline(content())) || shortened(nameOf(control));
    const parts = [
      isEditor ? "editor" : (control.getAttribute("role") ?? tag),
      name && `"${name}"`,
      value && value !== name && `= "${value}"`,
      control.matches(":checked, [aria-checked=true], [aria-selected=true]") && "checked",
      control.matches(":disabled, [aria-disabled=true]") && "disabled",
      // Chromium refuses to send such a form, and says why in a bubble that is no part of the page.
      control.matches(":user-invalid") && `invalid ("${shortened(Reflect.get(control, "validationMessage"))}")`,
      control instanceof HTMLSelectElement && `of ${optionsOf(control)}`,
      this.#selector(control),
    ];
    return ` [${parts.filter(Boolean).join(" ")}] `;
  }

  /** @param {Element} control */
  #selector(control) {
    if (this.#selectorsMs > MAX_SELECTORS_MS) return "";
    const started = performance.now();
    const selector = selectorFor(control);
    this.#selectorsMs += performance.now() - started;
    return `\`${selector}\``;
  }

  /** @param {Element} frame */
  #frame(frame) {
    const index = this.frames.indexOf(frame);
    if (index >= 0) return FRAME_MARK + index + FRAME_MARK;
    const source = URL.parse(frame.getAttribute("src") ?? "about:blank", document.baseURI)?.href;
    return isVisible(frame) ? `[frame that could not be read: ${shortened(source)}]` : "";
  }

  /** @param {HTMLTableElement} table */
  #table(table) {
    const rows = this.#grid([...table.rows]);
    const caption = table.caption ? this.#element(table.caption) : "";
    if (!this.isMarkdown) return rows.map((row) => row.join(" | ")).join(LINE);
    const columns = rows.reduce((most, row) => Math.max(most, row.length), 0);
    const lines = rows.map(
      (row) => `| ${Array.from({ length: columns }, (_, at) => row[at] ?? "").join(" | ")} |`,
    );
    if (lines.length > 0) lines.splice(1, 0, `|${"---|".repeat(columns)}`);
    return caption + lines.join(LINE);
  }

  /**
   * Lays cells out in their columns. One that spans rows is repeated, so that each row can be read alone.
   * @param {HTMLTableRowElement[]} rows
   */
  #grid(rows) {
    const shown = rows.filter((row) => row.checkVisibility());
    /** @type {string[][]} */
    const grid = shown.map(() => []);
    shown.forEach((row, top) => {
      let column = 0;
      for (const cell of [...row.cells].filter((cell) => cell.checkVisibility())) {
        while (column in grid[top]) column++;
        const text = inline(this.#element(cell)).replaceAll("|", "\\|");
        const width = Math.min(cell.colSpan, MAX_COLUMN_SPAN);
        for (const spanned of grid.slice(top, top + (cell.rowSpan || 1))) {
          for (let extra = 0; extra < width; extra++) spanned[column + extra] = extra === 0 ? text : "";
        }
        this.#chars += text.length * (cell.rowSpan - 1);
      }
    });
    return grid.filter((row) => row.some(Boolean));
  }
}

/**
 * Whether nothing inside an element can be seen.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 */
function isConcealed(element, style) {
  if (style.display === "contents") return false;
  if (!element.checkVisibility() || style.contentVisibility === "hidden") return true;
  const isClipped = style.overflow !== "visible" && !element.matches("html, body");
  const isPlaced = isPlacedFreely(style);
  const isClear = style.opacity === "0";
  // Pages hide a real control behind a prettier one, and it is still the one to use.
  if (!(isClipped || isPlaced || isClear) || element.matches("input, select")) return false;
  const { width, height, top, right, bottom } = element.getBoundingClientRect();
  if (isClipped && style.display !== "inline" && Math.min(width, height) <= 1) return !leaks(element);
  // What is clear further down usually fades in when it is scrolled to.
  return (isPlaced && (right + scrollX < 0 || bottom + scrollY < 0)) || (isClear && top < innerHeight);
}

/**
 * Whether something in a box is placed beyond the reach of its clipping, as the whole of an app may be.
 * @param {Element} box
 */
function leaks(box) {
  return [...box.querySelectorAll("*")].some(
    (inner) =>
      inner instanceof HTMLElement &&
      !box.contains(inner.offsetParent) &&
      isPlacedFreely(getComputedStyle(inner)) &&
      isVisible(inner),
  );
}

/** @param {CSSStyleDeclaration} style */
function isPlacedFreely({ position }) {
  return position === "absolute" || position === "fixed";
}

/**
 * Whether a table is more than a way to lay out a page.
 * @param {HTMLTableElement} table
 */
function holdsData(table) {
  return !table.matches("[role=presentation], [role=none]") && !table.querySelector("table, iframe");
}

/** @param {Element} field */
function valueOf(field) {
  if (field instanceof HTMLSelectElement)
    return [...field.selectedOptions].map(({ label }) => oneLine(label)).join(", ");
  const value = oneLine(Reflect.get(field, "value"));
  if (field.matches("[type=checkbox], [type=radio]") && !field.hasAttribute("value")) return "";
  return holdsPassword(field) ? value && "••••" : value;
}

/** @param {HTMLSelectElement} select */
function optionsOf(select) {
  const listed = [...select.options].slice(0, MAX_LISTED_OPTIONS).map(({ label }) => `"${shortened(label)}"`);
  const more = select.options.length - listed.length;
  return listed.join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** @type {WeakMap<Element, number>} Counted once for each list, since a list can be long. */
const itemNumbers = new WeakMap();

/** @param {Element} item */
function numberOf(item) {
  const list = /** @type {HTMLOListElement} */ (item.parentElement);
  if (!itemNumbers.has(item)) {
    list
      .querySelectorAll(":scope > li")
      .forEach((sibling, index) => itemNumbers.set(sibling, list.start + index));
  }
  return itemNumbers.get(item);
}

/**
 * Merges each run of breaks and spaces into the strongest of them.
 * @param {string} text
 */
function joinBreaks(text) {
  return text.replace(/[ \x01\x02]+/g, (run, at) => {
    if (at === 0 || at + run.length === text.length) return "";
    return run.includes(PARAGRAPH) ? KEPT_NEWLINE.repeat(2) : run.includes(LINE) ? KEPT_NEWLINE : " ";
  });
}

/** @param {string} text */
function inline(text) {
  return text.replace(/[ \x01-\x04]+/g, " ").trim();
}

/**
 * Puts marks around text, inside any space at its ends.
 * @type {(open: string, text: string, close: string) => string}
 */
function marked(open, text, close) {
  const core = text.trim();
  return core && !/[\x01\x02]/.test(core) ? text.replace(core, () => open + core + close) : text;
}

/**
 * Starts the first line with one prefix and the others with another.
 * @type {(first: string, rest: string, text: string) => string}
 */
function hanging(first, rest, text) {
  const lines = joinBreaks(text);
  return lines && first + lines.replaceAll(KEPT_NEWLINE, KEPT_NEWLINE + rest);
}
