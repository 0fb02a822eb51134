// The composer's files: chosen, pasted or dropped.

import { iconButton } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { acceptDrops, fileChooser } from "../ui/file-input.js";
import { size } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { report } from "../ui/notices.js";

/** @import { Feature } from "./composer.js" */

const MAX_FILES = 20;

/** In base64 this is just under the 70 MB that a message can have. */
const MAX_BYTES = 50_000_000;

/** @type {Feature} */
export function attachments({ text, tray, tools, dropArea, changed }) {
  /** @type {File[]} */
  let files = [];
  const chips = h("div", "chips");

  /** @param {File[]} wanted */
  function set(wanted) {
    if (wanted.length > MAX_FILES || wanted.reduce((bytes, file) => bytes + file.size, 0) > MAX_BYTES) {
      return report(`A message takes ${MAX_FILES} files and ${size(MAX_BYTES)}. Upload more under Files.`);
    }
    files = wanted;
    fill(
      chips,
      files.map((file) => {
        const remove = iconButton("close", `Remove ${file.name}`, () => {
          set(files.filter((other) => other !== file));
          text.focus();
        });
        return h(
          "span",
          "chip",
          icon("file"),
          h("span", "clipped", file.name),
          h("span", "hint", size(file.size)),
          remove,
        );
      }),
    );
    changed();
  }

  /** @param {File[]} more */
  const add = (more) => set([...files, ...more]);
  const chooser = fileChooser(add);
  tray.append(chips);
  tools.append(iconButton("attach", "Attach files", () => chooser.click()), chooser);
  acceptDrops(dropArea, add);
  text.addEventListener("paste", (event) => {
    // A spreadsheet puts a picture of its cells beside their text, and the text is what was meant.
    if (!event.clipboardData?.files.length || event.clipboardData.types.includes("text/plain")) return;
    event.preventDefault();
    add([...event.clipboardData.files]);
  });
  return {
    hasContent: () => files.length > 0,
    async prepare(message) {
      const taken = files;
      message.attachments = await Promise.all(
        taken.map(async (file) => ({ name: file.name, data: await base64(file) })),
      );
      return () => set(files.filter((file) => !taken.includes(file)));
    },
  };
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(";base64,")[1] ?? "");
    reader.onerror = () =>
      reject(new Error(`\`${file.name}\` cannot be read. If it is a folder, pack it first.`));
    reader.readAsDataURL(file);
  });
}
