// Markdown as elements.

import { codeBlock } from "../ui/code.js";
import { h, outsideLink } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { parseBlocks, settled } from "./blocks.js";
import { parseInline } from "./inline.js";

/** @import { Block } from "./blocks.js" */
/** @import { Inline } from "./inline.js" */

/** The page's own title is its only `h1`. */
const HEADINGS = /** @type {const} */ (["h2", "h3", "h4", "h5", "h6", "h6"]);

/** @param {string} text */
export function markdown(text) {
  return h("div", "markdown", parseBlocks(text).map((block) => blockElement(block, false)));
}

/** Markdown that is still arriving. Blocks that have not changed stay, and so does a selection in them. */
export class GrowingMarkdown {
  element = h("div", "markdown");
  /** @type {string[]} */
  #shown = [];

  /**
   * @param {string} text All of it so far.
   * @param {boolean} isUnfinished
   */
  show(text, isUnfinished) {
    const blocks = parseBlocks(isUnfinished ? settled(text) : text);
    /** @param {number} index */
    const isGrowing = (index) => isUnfinished && index === blocks.length - 1;
    const wanted = blocks.map((block, index) => JSON.stringify([block, isGrowing(index)]));
    let kept = 0;
    while (kept < wanted.length && wanted[kept] === this.#shown[kept]) kept++;
    for (let count = this.#shown.length; count > kept; count--) this.element.lastChild?.remove();
    for (let index = kept; index < blocks.length; index++) {
      this.element.append(blockElement(blocks[index], isGrowing(index)));
    }
    this.#shown = wanted;
  }
}

/**
 * @param {Block} block
 * @param {boolean} isGrowing
 * @returns {HTMLElement}
 */
function blockElement(block, isGrowing) {
  /** @type {(blocks: Block[], isLast?: boolean) => HTMLElement[]} */
  const inner = (blocks, isLast = true) =>
    blocks.map((child) => blockElement(child, isGrowing && isLast && child === blocks.at(-1)));
  switch (block.type) {
    case "paragraph":
      return h("p", "", inline(parseInline(block.text, isGrowing)));
    case "heading":
      return h(HEADINGS[block.level - 1], "", inline(parseInline(block.text, isGrowing)));
    case "code":
      return codeBlock(block.text, block.language || "text");
    case "rule":
      return h("hr");
    case "quote":
      return h("blockquote", "", inner(block.blocks));
    case "list": {
      const items = block.items.map((item) => {
        const label = item.isDone ? "Done" : "To do";
        const box = item.isDone !== null &&
          h("span", { class: "task-box", role: "img", "aria-label": label }, item.isDone && icon("check"));
        return h("li", box ? "task" : "", box, inner(item.blocks, item === block.items.at(-1)));
      });
      return block.start === null ? h("ul", "", items) : h("ol", { start: block.start }, items);
    }
    case "table": {
      /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
      const row = (tag, cells) =>
        h("tr", "", cells.map((cell, index) => h(tag, block.alignments[index], inline(parseInline(cell)))));
      const body = h("tbody", "", block.rows.map((cells) => row("td", cells)));
      return h("div", "markdown-table", h("table", "", h("thead", "", row("th", block.head)), body));
    }
  }
}

/**
 * @param {Inline[]} nodes
 * @param {boolean} [isInLink]
 * @returns {(Node | string)[]}
 */
function inline(nodes, isInLink = false) {
  return nodes.map((node) => {
    if (typeof node === "string") return node;
    switch (node.type) {
      case "code":
        return h("code", "", node.text);
      case "break":
        return h("br");
      case "link":
      case "image": {
        // Loading a picture would tell its host whatever a model was tricked into putting in the URL.
        const label = [node.type === "image" && icon("image"), ...inline(node.children, true)];
        if (node.children.length === 0) label.push(node.url);
        return isInLink ? h("span", "", label) : outsideLink(node.url, label);
      }
      default:
        return h(node.type, "", inline(node.children, isInLink));
    }
  });
}
