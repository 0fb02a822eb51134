// Direct calls and files. Each can fail with `needs_answer`; see `withApproval`.

import { agentPath, ApiError, request, send, urlOf } from "./client.js";

/** @import { Arguments, Result } from "./types.js" */

export const HOME = "/root";

const DOWNLOAD_LINK_SECONDS = 60;

/**
 * Runs a tool, and throws if it fails.
 * @template Details
 * @param {string} agent
 * @param {string} tool
 * @param {Arguments} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<Result<Details>>}
 */
export async function callTool(agent, tool, body, signal) {
  /** @type {Result<Details & { pending?: string }>} */
  const result = await request("POST", agentPath(agent, "tools", tool), { body, signal });
  if (!result.is_error) return result;
  const { pending } = result.details;
  const message = result.content;
  throw new ApiError(
    200,
    pending ? { code: "needs_answer", message, pending: [pending] } : { code: "tool_failed", message },
  );
}

/**
 * A signed link's query. Its URL names `public_url`, which need not be the address that this page came from.
 * @param {string} agent
 * @param {string} path
 * @param {number} [seconds]
 */
async function sign(agent, path, seconds) {
  /** @type {{ url: string }} */
  const link = await request("POST", agentPath(agent, "links"), { body: { path, expires_in: seconds } });
  return { token: new URL(link.url).searchParams.get("token") };
}

/**
 * An address for an `<img>`.
 * @param {string} agent
 * @param {string} path
 */
export async function pictureUrl(agent, path) {
  return urlOf("v1/link", await sign(agent, path));
}

/**
 * Hands a file to the browser's downloads, which write it to disk as it comes.
 * @param {string} agent
 * @param {string} path
 */
export async function download(agent, path) {
  const query = await sign(agent, path, DOWNLOAD_LINK_SECONDS);
  // The browser would only say "failed", where the bridge says why.
  await (await send("GET", "v1/link", { query })).body?.cancel();
  Object.assign(document.createElement("a"), { href: urlOf("v1/link", query), download: "" }).click();
}

/**
 * @param {string} agent
 * @param {string} path
 * @param {Blob} body
 */
export async function upload(agent, path, body) {
  await request("PUT", agentPath(agent, "files"), { query: { path }, body });
}
