// A file that came with a message, or that the agent sent.

import { download, pictureUrl } from "../api/sandbox.js";
import { isPicture, viewFile } from "../pages/file-view.js";
import { acting, iconButton } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { fileName, size } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { picture } from "../ui/pictures.js";
import { withApproval } from "./pending.js";

/** @import { SandboxFile } from "../api/types.js" */

const MAX_THUMBNAIL_BYTES = 10_000_000;

/**
 * @param {string} agent
 * @param {SandboxFile} file
 */
export function fileCard(agent, { path, size: bytes, name = fileName(path), caption }) {
  const words = h(
    "span",
    "two-lines",
    h("span", "clipped", name),
    h("span", "hint", caption ? `${caption} · ` : "", size(bytes)),
  );
  const open = h(
    "button",
    { type: "button", class: "row-link", title: name },
    icon(isPicture(name) ? "image" : "file"),
    words,
  );
  const save = iconButton(
    "download",
    `Download ${name}`,
    () => withApproval(agent, () => download(agent, path)),
  );
  const card = h("div", "file-card", h("div", "file-line", acting(open, () => viewFile(agent, path)), save));
  if (isPicture(name) && bytes <= MAX_THUMBNAIL_BYTES) {
    // Without its picture the card is still whole, and its buttons say what is wrong.
    pictureUrl(agent, path).then((url) => {
      const thumbnail = picture(url, name);
      thumbnail.addEventListener("error", () => thumbnail.remove(), { capture: true });
      card.prepend(thumbnail);
    }, () => {});
  }
  return card;
}
