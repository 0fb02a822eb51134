// Markdown within a block, in one pass. Every look ahead is bounded or indexed, so the time is linear.

/** How many marks can wait for their ends. It also bounds how deep the result nests. */
const MAX_OPEN = 24;

const MAX_URL_PARENTHESES = 4;

const SPECIAL = /[\\`*_~[\]\n<&]|!\[|https?:\/\//g;
const BRACKETED_URL = /<((?:https?:\/\/|mailto:)[^\s<>]+)>/y;
const LINE_BREAK_TAG = /<br ?\/?>/y;
const ENTITY = /&(amp|lt|gt|quot|nbsp);/y;
const LINK_END = /(?: {1,4}"[^"\n]{0,300}")?\)/y;
const PUNCTUATION = /[!-/:-@[-`{-~]/;
const WORD = /[\p{L}\p{N}]/u;

/** @type {Record<string, string>} */
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" };

/**
 * @typedef {(
 *   | string
 *   | { type: "code", text: string }
 *   | { type: "break" }
 *   | { type: "em" | "strong" | "del" | "span", children: Inline[] }
 *   | { type: "link" | "image", url: string, children: Inline[] }
 * )} Inline
 */

/**
 * The URL if it is one that a link may have, and otherwise null.
 * @param {unknown} text
 */
export function safeUrl(text) {
  const url = typeof text === "string" ? URL.parse(text) : null;
  return url && ["http:", "https:", "mailto:"].includes(url.protocol) ? url.href : null;
}

/**
 * @param {string} text
 * @param {boolean} [isUnfinished] More is coming, so what is open is shown as it will be once it closes.
 * @returns {Inline[]}
 */
export function parseInline(text, isUnfinished = false) {
  return new Parser(text, isUnfinished).parse();
}

class Parser {
  #at = 0;
  /** @type {Inline[]} */
  #nodes = [];
  /**
   * Each mark is among the nodes as text, until something closes it.
   * @type {{ mark: string, index: number }[]}
   */
  #open = [];
  /**
   * Where the runs of backticks of each length start, the last first.
   * @type {Map<number, number[]>}
   */
  #ticks = new Map();
  #text;
  #isUnfinished;

  /**
   * @param {string} text
   * @param {boolean} isUnfinished
   */
  constructor(text, isUnfinished) {
    this.#text = text;
    this.#isUnfinished = isUnfinished;
    for (const { 0: run, index } of [...text.matchAll(/`+/g)].reverse()) {
      const starts = this.#ticks.get(run.length) ?? [];
      starts.push(index);
      this.#ticks.set(run.length, starts);
    }
  }

  parse() {
    while (this.#at < this.#text.length) {
      const special = this.#match(SPECIAL);
      this.#take((special?.index ?? this.#text.length) - this.#at);
      if (special) this.#read(special[0]);
    }
    for (let last; this.#isUnfinished && (last = this.#open.at(-1));) {
      if (last.mark.endsWith("[")) this.#open.pop();
      else this.#emphasise(this.#open.length - 1, last.mark.length);
    }
    return this.#nodes.filter((node) => node !== "");
  }

  /** @param {string} special */
  #read(special) {
    switch (special) {
      case "\\": {
        const next = this.#text.charAt(this.#at + 1);
        if (next === "\n") return this.#take(1, "");
        return PUNCTUATION.test(next) ? this.#take(2, next) : this.#take(1);
      }
      case "\n":
        return this.#take(1, { type: "break" });
      case "&": {
        const entity = this.#match(ENTITY);
        return entity ? this.#take(entity[0].length, ENTITIES[entity[1]]) : this.#take(1);
      }
      case "<":
        return this.#angleBracket();
      case "`":
        return this.#code();
      case "[":
      case "![":
        return this.#opening(special);
      case "]":
        return this.#link();
      case "*":
      case "_":
      case "~":
        return this.#delimiters();
      default:
        return this.#bareUrl();
    }
  }

  /**
   * Moves on, and adds a node for what was passed.
   * @param {number} length
   * @param {Inline} [node]
   */
  #take(length, node = this.#text.slice(this.#at, this.#at + length)) {
    if (node !== "") this.#nodes.push(node);
    this.#at += length;
  }

  /** @param {RegExp} pattern */
  #match(pattern, at = this.#at) {
    pattern.lastIndex = at;
    return pattern.exec(this.#text);
  }

  #runLength() {
    let end = this.#at;
    while (this.#text[end] === this.#text[this.#at]) end++;
    return end - this.#at;
  }

  /** @param {string} mark */
  #opening(mark) {
    if (this.#open.push({ mark, index: this.#nodes.length }) > MAX_OPEN) this.#open.shift();
    this.#take(mark.length);
  }

  #angleBracket() {
    const lineBreak = this.#match(LINE_BREAK_TAG);
    if (lineBreak) return this.#take(lineBreak[0].length, { type: "break" });
    const [whole, written] = this.#match(BRACKETED_URL) ?? [];
    const url = safeUrl(written);
    return whole && url
      ? this.#take(whole.length, { type: "link", url, children: [written] })
      : this.#take(1);
  }

  #code() {
    const length = this.#runLength();
    const starts = this.#ticks.get(length) ?? [];
    while ((starts.at(-1) ?? Infinity) <= this.#at) starts.pop();
    const end = starts.at(-1) ?? (this.#isUnfinished ? this.#text.length : null);
    if (end === null) return this.#take(length);
    const inner = this.#text.slice(this.#at + length, end).replaceAll("\n", " ");
    const text = inner.startsWith(" ") && inner.endsWith(" ") && inner.trim() ? inner.slice(1, -1) : inner;
    this.#take(end + length - this.#at, text && { type: "code", text });
  }

  #delimiters() {
    const character = this.#text[this.#at];
    let length = this.#runLength();
    if (this.#isUnfinished && this.#at + length === this.#text.length) return this.#take(length, "");
    if (character === "~" ? length !== 2 : length > 3) return this.#take(length);
    const [before = " ", after = " "] = [this.#text[this.#at - 1], this.#text[this.#at + length]];
    // `snake_case` is a word.
    const opens = /\S/.test(after) && !(character === "_" && WORD.test(before));
    const closes = /\S/.test(before) && !(character === "_" && WORD.test(after));
    while (closes && length > 0) {
      // Within a word, as in `**a*b*c**`, a mark closes only its like.
      const isWithinWord = WORD.test(before) && WORD.test(after);
      const which = this.#open.findLastIndex(({ mark }) =>
        mark[0] === character && (!isWithinWord || mark.length === length)
      );
      if (which < 0) break;
      const used = Math.min(length, this.#open[which].mark.length, 2);
      this.#emphasise(which, used);
      this.#at += used;
      length -= used;
    }
    if (length === 0) return;
    // While text arrives, `2*3` should not lean over.
    const isArithmetic = this.#isUnfinished && WORD.test(before);
    return opens && !isArithmetic ? this.#opening(character.repeat(length)) : this.#take(length);
  }

  /**
   * Closes some characters of an open mark, and gives up the marks after it.
   * @param {number} which
   * @param {number} length
   */
  #emphasise(which, length) {
    const [{ mark, index }] = this.#open.splice(which);
    const children = this.#nodes.splice(index).slice(1);
    const rest = mark.slice(Math.min(length, 2));
    if (rest) {
      this.#open.push({ mark: rest, index });
      this.#nodes.push(rest);
    }
    this.#nodes.push({ type: mark[0] === "~" ? "del" : length > 1 ? "strong" : "em", children });
  }

  #link() {
    const which = this.#open.findLastIndex(({ mark }) => mark.endsWith("["));
    if (which < 0) return this.#take(1);
    const start = this.#at + "](".length;
    const end = this.#text[this.#at + 1] === "(" ? this.#endOfUrl(start) : null;
    const closing = end === null ? null : this.#match(LINK_END, end);
    const isArriving = this.#isUnfinished && end === this.#text.length;
    if (end === null || (!closing && !isArriving)) {
      this.#open.splice(which, 1);
      return this.#take(1);
    }
    const [{ mark, index }] = this.#open.splice(which);
    const children = this.#nodes.splice(index).slice(1);
    const written = this.#text.slice(start, end);
    const url = closing && safeUrl(written);
    this.#at = end + (closing?.[0].length ?? 0);
    if (url) return this.#take(0, { type: mark === "[" ? "link" : "image", url, children });
    // A path in the sandbox or a script is no link, but the reader should see what was meant.
    if (closing && written) children.push(" (", { type: "code", text: written }, ")");
    this.#take(0, { type: "span", children });
  }

  #bareUrl() {
    let end = this.#endOfUrl(this.#at);
    while (/[.,:;!?*_~'(]/.test(this.#text[end - 1])) end--;
    const written = this.#text.slice(this.#at, end);
    const url = safeUrl(written);
    this.#take(written.length, url ? { type: "link", url, children: [written] } : written);
  }

  /** @param {number} end Where it starts. */
  #endOfUrl(end) {
    for (let depth = 0; end < this.#text.length; end++) {
      const character = this.#text[end];
      depth += Number(character === "(") - Number(character === ")");
      if (depth < 0 || depth > MAX_URL_PARENTHESES || /[\s<>"`\]]/.test(character)) break;
    }
    return end;
  }
}
