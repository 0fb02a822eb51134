// Following a conversation's events, across lost connections.

import { ApiError, send } from "./client.js";
import { eventReader } from "./sse.js";

/** @import { LogEvent } from "./types.js" */

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 10_000;

/** The bridge sends a comment every 15 s, so a stream that is silent for this long is dead. */
const SILENCE_MS = 45_000;

/**
 * @typedef {object} Follower
 * @property {() => void} opened The live events still under way are about to be sent again.
 * @property {(event: LogEvent) => void} event
 * @property {() => void} lost Another try follows.
 * @property {(error: unknown) => void} failed None follows.
 */

/**
 * Follows until the signal aborts.
 * @param {string} conversation Its path.
 * @param {number} after
 * @param {AbortSignal} signal
 * @param {Follower} follower
 */
export async function follow(conversation, after, signal, follower) {
  let retryMs = FIRST_RETRY_MS;
  while (!signal.aborted) {
    // A browser opens only six connections to a host, so a tab that nobody sees gives its own back.
    while (document.hidden && !signal.aborted) await pause(LONGEST_RETRY_MS, signal);
    const attempt = new AbortController();
    const ended = AbortSignal.any([signal, attempt.signal]);
    const end = () => attempt.abort();
    document.addEventListener("visibilitychange", end, { signal: ended });
    let silence = setTimeout(end, SILENCE_MS);
    try {
      const headers = { accept: "text/event-stream", "last-event-id": String(after) };
      const { body } = await send("GET", `${conversation}/events`, {
        query: { catch_up: true },
        headers,
        signal: ended,
      });
      follower.opened();
      const read = eventReader();
      const pieces = body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let piece; (piece = (await pieces?.read().catch(() => null))?.value) !== undefined;) {
        clearTimeout(silence);
        silence = setTimeout(end, SILENCE_MS);
        retryMs = FIRST_RETRY_MS;
        for (const data of read(piece)) {
          /** @type {LogEvent} */
          const event = JSON.parse(data);
          after = event.seq ?? after;
          follower.event(event);
        }
      }
    } catch (error) {
      if (!ended.aborted && !mayPass(error)) return follower.failed(error);
    } finally {
      clearTimeout(silence);
      end();
    }
    if (signal.aborted || document.hidden) continue;
    follower.lost();
    await pause(retryMs, signal);
    retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
  }
}

/** @param {unknown} error */
function mayPass(error) {
  return error instanceof ApiError && (error.status === 0 || error.status === 429 || error.status >= 500);
}

/**
 * Ends early when the tab is shown or the network comes back.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
async function pause(milliseconds, signal) {
  const listening = new AbortController();
  await new Promise((resume) => {
    setTimeout(resume, milliseconds);
    signal.addEventListener("abort", resume, { signal: listening.signal });
    addEventListener("online", resume, { signal: listening.signal });
    document.addEventListener("visibilitychange", resume, { signal: listening.signal });
  });
  listening.abort();
}
