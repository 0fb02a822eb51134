// The button that deletes a row, once the user has said yes.

import { request } from "../api/client.js";
import { iconButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";

/** @import { Visit } from "./index.js" */

/**
 * @param {Visit} visit
 * @param {string} action
 * @param {string} name
 * @param {string} text What follows from it.
 * @param {string} path
 */
export function remover({ reload }, action, name, text, path) {
  return iconButton("trash", `${action} ${name}`, async () => {
    const run = () => request("DELETE", path);
    if (await ask({ title: `${action} ${name}?`, text, action, isDangerous: true, run })) await reload();
  });
}
