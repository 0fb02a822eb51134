// The ways in which a user hands over files.

import { h } from "./dom.js";

/**
 * A hidden input, to put on the page. `click()` opens the browser's chooser.
 * @param {(files: File[]) => unknown} take
 */
export function fileChooser(take) {
  const input = h("input", { type: "file", multiple: true, hidden: true });
  input.addEventListener("change", () => {
    take([...input.files ?? []]);
    // Or choosing the same file again would be no change.
    input.value = "";
  });
  return input;
}

/**
 * @param {HTMLElement} area
 * @param {(files: File[]) => unknown} take
 */
export function acceptDrops(area, take) {
  area.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    area.classList.add("dropping");
  });
  area.addEventListener("dragleave", () => area.classList.remove("dropping"));
  area.addEventListener("drop", (event) => {
    area.classList.remove("dropping");
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
}
