// Pictures, which open large when pressed.

import { dialog } from "./dialog.js";
import { h } from "./dom.js";

/** @import { Result } from "../api/types.js" */

const MEDIA_TYPE = /^image\/(png|jpeg|gif|webp)$/;

/**
 * @param {string} src
 * @param {string} alt
 */
export function picture(src, alt) {
  const enlarge = () => dialog(alt, () => h("img", { class: "enlarged", src, alt }), { size: "wide" });
  return h(
    "button",
    { type: "button", class: "picture", title: "Enlarge", onclick: enlarge },
    h("img", { src, alt, loading: "lazy" }),
  );
}

/**
 * @param {Result<unknown>} result
 * @param {string} alt
 */
export function picturesOf({ images }, alt) {
  return images
    .filter((image) => MEDIA_TYPE.test(image.media_type))
    .map((image) => picture(`data:${image.media_type};base64,${image.data}`, alt));
}
