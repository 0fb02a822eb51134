// Markdown's blocks. Each level of nesting reads a line a fixed number of times, and levels are limited, so the time
// is linear. HTML is text, and so is indented code, which in a chat is mostly a slip.

const MAX_DEPTH = 8;
const MAX_COLUMNS = 64;

const FENCE = /^( *)(`{3,}|~{3,})/;
const HEADING = /^ {0,3}(#{1,6})(?: |$)/;
const QUOTE = /^ {0,3}> ?/;
const MARKER = /^( *)(?:[-+*]|(\d{1,9})[.)])(?: {1,4}|$)/;
const TASK = /^\[([ xX])\] /;

/**
 * @typedef {(
 *   | { type: "paragraph", text: string }
 *   | { type: "heading", level: number, text: string }
 *   | { type: "code", language: string, text: string }
 *   | { type: "rule" }
 *   | { type: "quote", blocks: Block[] }
 *   | { type: "list", start: number | null, items: Item[] }
 *   | { type: "table", alignments: Alignment[], head: string[], rows: string[][] }
 * )} Block
 */

/** @typedef {{ isDone: boolean | null, blocks: Block[] }} Item `isDone` is null unless it is a task. */

/** @typedef {"left" | "center" | "right"} Alignment */

/**
 * Gives the block that starts at a line, if it is of this reader's kind, and the line after it.
 * @typedef {(lines: string[], at: number, depth: number) => [Block, number] | null} Reader
 */

/** @param {string} text */
export function parseBlocks(text) {
  return blocksOf(text.split(/\r\n?|\n/), 0);
}

/**
 * Holds back the end of a text that is still arriving, while more of it could change what it means.
 * @param {string} text
 */
export function settled(text) {
  const lines = text.split("\n");
  if (/^[\s\d.#>*_~`|:+-]*$/.test(lines[lines.length - 1])) lines.pop();
  const [beforeLast = "", last = ""] = lines.length > 1 ? lines.slice(-2) : ["", lines[0]];
  const mayBecomeTable = last.startsWith("|") && !beforeLast.includes("|");
  return lines.slice(0, mayBecomeTable ? -1 : undefined).join("\n");
}

/**
 * @param {string[]} lines
 * @param {number} depth
 */
function blocksOf(lines, depth) {
  /** @type {Block[]} */
  const blocks = [];
  let paragraph = null;
  for (let at = 0; at < lines.length;) {
    const text = lines[at].trim();
    // "1984. A good year." may well start a line in mid-paragraph.
    const isProse = paragraph !== null && (MARKER.exec(lines[at])?.[2] ?? "1") !== "1";
    const found = text === "" || isProse ? null : blockAt(lines, at, depth);
    if (found) blocks.push(found[0]);
    if (found || text === "") paragraph = null;
    else if (paragraph) paragraph.text += `\n${text}`;
    else blocks.push(paragraph = { type: /** @type {const} */ ("paragraph"), text });
    at = found ? found[1] : at + 1;
  }
  return blocks;
}

/** @type {Reader} */
function blockAt(lines, at, depth) {
  for (const read of depth < MAX_DEPTH ? [code, heading, rule, quote, list, table] : [code]) {
    const found = read(lines, at, depth);
    if (found) return found;
  }
  return null;
}

/** @type {Reader} */
function code(lines, at) {
  const [opening, indent, fence] = FENCE.exec(lines[at]) ?? [];
  if (!opening) return null;
  const info = lines[at].slice(opening.length).trim();
  if (info.includes("`")) return null;
  /** @param {string} line */
  const closes = (line) => FENCE.exec(line)?.[2].startsWith(fence) && /^(`+|~+)$/.test(line.trim());
  let end = at + 1;
  while (end < lines.length && !closes(lines[end])) end++;
  const text = lines.slice(at + 1, end).map((line) => line.slice(Math.min(indentOf(line), indent.length)));
  return [{ type: "code", language: info.split(" ", 1)[0], text: text.join("\n") }, end + 1];
}

/** @type {Reader} */
function heading(lines, at) {
  const [opening, hashes] = HEADING.exec(lines[at]) ?? [];
  if (!opening) return null;
  const text = lines[at].slice(opening.length).trim().replace(/ #{1,6}$/, "");
  return [{ type: "heading", level: hashes.length, text }, at + 1];
}

/** @type {Reader} */
function rule(lines, at) {
  return /^(-{3,}|\*{3,}|_{3,})$/.test(lines[at].replaceAll(" ", "")) ? [{ type: "rule" }, at + 1] : null;
}

/** @type {Reader} */
function quote(lines, at, depth) {
  const inner = [];
  for (; at < lines.length && QUOTE.test(lines[at]); at++) inner.push(lines[at].replace(QUOTE, ""));
  return inner.length > 0 ? [{ type: "quote", blocks: blocksOf(inner, depth + 1) }, at] : null;
}

/** @type {Reader} */
function list(lines, at, depth) {
  const first = MARKER.exec(lines[at]);
  if (!first) return null;
  const items = [];
  while (at < lines.length && !rule(lines, at, depth)) {
    const marker = MARKER.exec(lines[at]);
    if (!marker || Boolean(marker[2]) !== Boolean(first[2])) break;
    const opening = lines[at].slice(marker[0].length);
    const task = TASK.exec(opening);
    const inner = [opening.slice(task?.[0].length)];
    // Models indent by two whatever the marker's width, so that is enough to belong to the item.
    for (at++; at < lines.length; at++) {
      const line = lines[at].replace(/^\t{1,8}/, (tabs) => "    ".repeat(tabs.length));
      if (line.trim() !== "" && indentOf(line) < marker[1].length + 2) break;
      inner.push(line.slice(Math.min(indentOf(line), marker[0].length)));
    }
    items.push({ isDone: task && task[1] !== " ", blocks: blocksOf(inner, depth + 1) });
  }
  return [{ type: "list", start: first[2] ? Number(first[2]) : null, items }, at];
}

/** @type {Reader} */
function table(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return null;
  const [head, dashes] = [cellsOf(lines[at]), cellsOf(lines[at + 1])];
  if (head.length > MAX_COLUMNS || head.length !== dashes.length) return null;
  if (head.length === 0 || !dashes.every((cell) => /^:?-+:?$/.test(cell))) return null;
  const alignments = dashes.map((cell) =>
    !cell.endsWith(":") ? "left" : cell.startsWith(":") ? "center" : "right"
  );
  const rows = [];
  for (at += 2; lines[at]?.includes("|"); at++) {
    const cells = cellsOf(lines[at]);
    // What is beyond the last column joins it, so that no text is lost.
    if (cells.length > head.length) cells.push(cells.splice(head.length - 1).join(" | "));
    rows.push(cells);
  }
  return [{ type: "table", alignments, head, rows }, at];
}

/** @param {string} line */
function cellsOf(line) {
  const cells = line.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @param {string} line */
function indentOf(line) {
  return line.search(/[^ ]|$/);
}
