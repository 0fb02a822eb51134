// Tables of things, whole or a page at a time.

import { get } from "../api/client.js";
import { button } from "./buttons.js";
import { h } from "./dom.js";

/** @import { Options } from "../api/client.js" */
/** @import { List } from "../api/types.js" */
/** @import { Child } from "./dom.js" */

const PAGE_ROWS = 50;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => Child | Child[]} cell
 * @property {"main" | "number" | "controls"} [kind] The `main` one takes the room that is left.
 * @property {boolean} [isOptional] Left out on a narrow screen.
 */

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} items
 * @param {HTMLElement} [whenEmpty]
 */
export function table(columns, items, whenEmpty) {
  if (items.length === 0 && whenEmpty) return h("div", "card", whenEmpty);
  const titles = columns.map((column) => {
    const title = h("span", column.kind === "controls" ? "unseen" : "", column.title);
    return h("th", { scope: "col", class: classOf(column) }, title);
  });
  const body = h("tbody", "", items.map((item) => row(columns, item)));
  return h("div", "card", h("table", "table", h("thead", "", h("tr", "", titles)), body));
}

/**
 * A list of the API's, with a button for its next page.
 * @template T
 * @param {string} path
 * @param {Options} options
 * @param {Column<T>[]} columns
 * @param {HTMLElement} whenEmpty
 */
export async function pagedTable(path, { query, signal }, columns, whenEmpty) {
  /** @type {(after: List<T>["next"]) => Promise<List<T>>} */
  const load = (after) => get(path, { query: { ...query, after, limit: PAGE_ROWS }, signal });
  let { data, next } = await load(null);
  const element = table(columns, data, whenEmpty);
  const more = button("Show more", async () => {
    ({ data, next } = await load(next));
    element.querySelector("tbody")?.append(...data.map((item) => row(columns, item)));
    if (next === null) more.parentElement?.remove();
  }, { kind: "quiet" });
  if (next !== null) element.append(h("div", "table-more", more));
  return element;
}

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T} item
 */
function row(columns, item) {
  return h("tr", "", columns.map((column) => h("td", classOf(column), column.cell(item))));
}

/** @param {{ kind?: string, isOptional?: boolean }} column */
function classOf({ kind = "", isOptional }) {
  return isOptional ? `${kind} wide-only` : kind;
}
