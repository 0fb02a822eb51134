// An agent's settings. Only what was changed is sent, so the rest goes on following the defaults.

import { agentPath, request } from "../api/client.js";
import { modelsOf } from "../chat/model-picker.js";
import { button } from "../ui/buttons.js";
import { freshId, h } from "../ui/dom.js";
import { field, form } from "../ui/form.js";
import { sentence } from "../ui/format.js";
import { toast } from "../ui/notices.js";
import { page, section } from "../ui/page.js";
import { GROUPS } from "./setting-fields.js";

/** @import { Agent } from "../api/types.js" */
/** @import { Visit } from "./index.js" */
/** @import { Setting } from "./setting-fields.js" */

/**
 * What was typed and not saved, by agent and setting, so that a look at another page does not lose it.
 * @type {Map<string, string>}
 */
const edits = new Map();

addEventListener("beforeunload", (event) => edits.size > 0 && event.preventDefault());

/** @param {Visit} visit */
export async function settingsPage({ agent, isAdmin, signal }) {
  /** @type {(body: Record<string, unknown>) => Promise<Agent>} */
  const patch = (body) => request("PATCH", agentPath(agent.id), { body });
  const models = await modelsOf(agent.id, signal);
  /** @type {Record<string, string[] | undefined>} */
  const suggestions = { model: models.map(({ id }) => id), timezone: Intl.supportedValuesOf("timeZone") };
  const groups = GROUPS.filter((group) => isAdmin || !group.isAdmins).map((group) => ({
    ...group,
    editors: group.settings.map((setting) => editor(setting, agent, patch, suggestions[setting.name])),
  }));
  const editors = groups.flatMap((group) => group.editors);
  const changed = () => editors.filter((one) => one.isChanged());
  const run = async () => {
    const sent = changed();
    const saved = await patch(Object.fromEntries(sent.map((one) => one.change())));
    sent.forEach((one) => one.show(saved));
    toast("Saved.");
  };
  const discard = button("Discard changes", () => editors.forEach((one) => one.discard()), { kind: "quiet" });
  const fields = groups.map((group) =>
    section(group, h("div", "card fields", group.editors.map((one) => one.element)))
  );
  const element = form({ fields, action: "Save", beside: discard, run });
  element.classList.add("long");
  return page({ title: "Settings" }, element);
}

/**
 * @param {Setting} setting
 * @param {Agent} agent
 * @param {(body: Record<string, unknown>) => Promise<Agent>} patch
 * @param {string[]} [suggestions]
 */
function editor({ name, label, kind, hint }, agent, patch, suggestions) {
  const control = kind.control();
  const reset = button("Use the default", async () => {
    show(await patch({ [name]: null }));
    control.focus();
    toast(`${label} follows the default again.`);
  }, { kind: "quiet" });
  const element = field(label, control, { hint, aside: reset });
  element.classList.toggle("wide", kind.isWide ?? false);
  if (suggestions) {
    const list = h("datalist", { id: freshId() }, suggestions.map((value) => h("option", { value })));
    control.setAttribute("list", list.id);
    control.setAttribute("placeholder", "The bridge’s default");
    element.append(list);
  }
  const key = `${agent.id}/${name}`;
  const isChanged = () => control.value !== saved;
  let saved = "";

  /** @param {Agent} known */
  function show(known) {
    control.value = kind.show(known[name]);
    saved = control.value;
    reset.hidden = !(name in known.overrides);
    note();
  }

  function note() {
    element.classList.toggle("changed", isChanged());
    if (isChanged()) edits.set(key, control.value);
    else edits.delete(key);
  }

  /** @param {string} text */
  function type(text) {
    control.value = text;
    note();
  }

  function change() {
    try {
      return [name, kind.read(control.value)];
    } catch (error) {
      control.focus();
      throw new Error(`${label}: ${sentence(error)}`);
    }
  }

  const edit = edits.get(key);
  show(agent);
  if (edit !== undefined) type(edit);
  control.addEventListener("input", note);
  return { element, show, change, isChanged, discard: () => type(saved) };
}
