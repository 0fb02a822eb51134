// Requests to the bridge.

import { session } from "./session.js";

/** @import { List } from "./types.js" */

/** Found from this file's own address, so that the console works under a proxy's prefix. */
const BRIDGE = new URL("../../", import.meta.url);

const LARGEST_PAGE = 1000;

/** How much of a list `getAll` reads. */
const MAX_PAGES = 10;

/** Fired on the window when the bridge no longer takes the key. */
export const KEY_REFUSED = "gangway:key-refused";

/**
 * @typedef {object} Options
 * @property {Record<string, string | number | boolean | null | undefined>} [query]
 * @property {unknown} [body] Sent as JSON, unless it is a file.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

export class ApiError extends Error {
  /**
   * @param {number} status 0 if the bridge did not answer.
   * @param {{ code: string, message: string, pending?: string[] }} problem
   */
  constructor(status, { code, message, pending = [] }) {
    super(message);
    this.status = status;
    this.code = code;
    this.pending = pending;
  }
}

/**
 * Whether the bridge refused a request with this code.
 * @param {unknown} error
 * @param {string} code
 * @returns {error is ApiError}
 */
export function hasCode(error, code) {
  return error instanceof ApiError && error.code === code;
}

/**
 * The path of an agent, or of something of its own.
 * @param {string} agent
 * @param {...string} parts
 */
export function agentPath(agent, ...parts) {
  return ["v1", "agents", agent, ...parts].map(encodeURIComponent).join("/");
}

/**
 * @param {string} path
 * @param {Options["query"]} [query]
 */
export function urlOf(path, query = {}) {
  const url = new URL(path, BRIDGE);
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined) url.searchParams.set(name, String(value));
  }
  return url.href;
}

/**
 * Gives the response if it is a success, and otherwise throws an `ApiError`.
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 */
export async function send(method, path, { query, body, headers, signal } = {}) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(urlOf(path, query), {
    method,
    signal,
    cache: "no-store",
    body: isJson ? JSON.stringify(body) : body,
    headers: {
      authorization: `Bearer ${session.key}`,
      ...(isJson && { "content-type": "application/json" }),
      ...headers,
    },
  }).catch(() => {
    signal?.throwIfAborted();
    const message = "The bridge did not answer. Check that it is running, and that you are online.";
    throw new ApiError(0, { code: "unreachable", message });
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event(KEY_REFUSED));
  const reply = await response.json().catch(() => null);
  const message = `A proxy before the bridge answered with status ${response.status}. Try again.`;
  throw new ApiError(response.status, reply?.error?.code ? reply.error : { code: "proxy", message });
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function request(method, path, options) {
  const response = await send(method, path, options);
  return response.status === 204 ? /** @type {T} */ (null) : response.json();
}

/**
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export function get(path, options) {
  return request("GET", path, options);
}

/**
 * The items of a list, over its pages.
 * @template T
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<T[]>}
 */
export async function getAll(path, signal) {
  const items = [];
  /** @type {List<T>["next"]} */
  let after = null;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    /** @type {List<T>} */
    const page = await get(path, { query: { after, limit: LARGEST_PAGE }, signal });
    items.push(...page.data);
    after = page.next;
    if (after === null) break;
  }
  return items;
}

/**
 * For ids and idempotency keys. `crypto.randomUUID` is missing on a page without TLS.
 * @param {number} bytes
 */
export function randomHex(bytes) {
  const values = crypto.getRandomValues(new Uint8Array(bytes));
  return Array.from(values, (value) => value.toString(16).padStart(2, "0")).join("");
}
