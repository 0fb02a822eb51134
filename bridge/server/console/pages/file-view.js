// A look at one file, as the agent would read it.

import { callTool, download } from "../api/sandbox.js";
import { withApproval } from "../chat/pending.js";
import { markdown } from "../markdown/render.js";
import { button } from "../ui/buttons.js";
import { codeBlock } from "../ui/code.js";
import { dialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { fileName, size } from "../ui/format.js";
import { problem } from "../ui/notices.js";
import { empty } from "../ui/page.js";
import { picturesOf } from "../ui/pictures.js";

/** @import { Result } from "../api/types.js" */

/** @typedef {Result<{ kind: string, size: number, text?: string | null, next?: object | null }>} Reading */

const MAX_SHOWN_BYTES = 200_000;

/**
 * Whether the bridge serves it as a picture.
 * @param {string} name
 */
export function isPicture(name) {
  return /\.(png|jpe?g|gif|webp)$/i.test(name);
}

/**
 * Resolves once it is shown.
 * @param {string} agent
 * @param {string} path
 */
export async function viewFile(agent, path) {
  /** @type {Reading} */
  const reading = await withApproval(
    agent,
    () => callTool(agent, "file_read", { file_path: path, max_bytes: MAX_SHOWN_BYTES }),
  );
  const failure = h("div", "form-failure");
  const save = () =>
    withApproval(agent, () => download(agent, path)).catch((error) => fill(failure, problem(error)));
  const facts = `${size(reading.details.size)}${reading.details.next ? ", of which this is the start" : ""}`;
  dialog(fileName(path), () => [
    h("div", "toolbar", h("span", "muted", facts), button("Download", save, { symbol: "download" })),
    failure,
    h("div", "file-view", content(fileName(path), reading)),
  ], { size: "wide" });
}

/**
 * @param {string} name
 * @param {Reading} reading
 */
function content(name, reading) {
  const { kind, text } = reading.details;
  if (kind === "image") return picturesOf(reading, name);
  if (kind === "binary") return empty("file", "This is not text or a picture", "Download it to open it.");
  if (!text) return empty("file", "There is no text in it", "");
  return /\.md$/i.test(name) ? markdown(text) : codeBlock(text, "text");
}
