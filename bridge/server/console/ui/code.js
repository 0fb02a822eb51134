// Code, output and diffs.

import { copyButton } from "./buttons.js";
import { h } from "./dom.js";

/** Each line of a diff is an element. */
const MAX_DIFF_LINES = 2000;

/**
 * @param {string} text
 * @param {string} label
 */
export function codeBlock(text, label) {
  const head = h("div", "code-head", h("span", "", label), copyButton(`Copy ${label}`, () => text));
  return h("div", "code", head, h("pre", "", h("code", "", text)));
}

/** @param {string} diff A unified one. */
export function diffBlock(diff) {
  const lines = diff.trimEnd().split("\n");
  const shown = lines.slice(0, MAX_DIFF_LINES).map((line, index) =>
    h("span", kindOfLine(lines, index), line, "\n")
  );
  if (lines.length > MAX_DIFF_LINES) {
    shown.push(h("span", "hunk", `${lines.length - MAX_DIFF_LINES} more lines`));
  }
  return h("pre", "diff", h("code", "", shown));
}

/**
 * @param {string[]} lines
 * @param {number} index
 */
function kindOfLine(lines, index) {
  // A removed line can start with `--` too, but then no `+++` follows it.
  /** @param {number} at */
  const namesFiles = (at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ");
  if (namesFiles(index) || namesFiles(index - 1)) return "names";
  return { "+": "added", "-": "removed", "@": "hunk" }[lines[index].charAt(0)] ?? "";
}
