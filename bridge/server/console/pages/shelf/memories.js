// What an agent remembers.

import { agentPath, getAll, request } from "../../api/client.js";
import { markdown } from "../../markdown/render.js";
import { button } from "../../ui/buttons.js";
import { h } from "../../ui/dom.js";
import { field, input, select } from "../../ui/form.js";
import { briefMoment, moment } from "../../ui/format.js";
import { badge } from "../../ui/notices.js";
import { empty, section } from "../../ui/page.js";
import { table } from "../../ui/table.js";
import { remover } from "../remover.js";
import { edit, freeName, opener, read, sideBySide } from "./parts.js";

/** @import { Visit } from "../index.js" */

/**
 * @typedef {{
 *   name: string, type: keyof typeof TYPES, description: string, content: string, updated_at: string,
 * }} Memory
 */

const TYPES = { user: "User", feedback: "Feedback", project: "Project", reference: "Reference" };

/** @param {Visit} visit */
export async function memories(visit) {
  /** @param {string[]} name */
  const path = (...name) => agentPath(visit.agent.id, "memories", ...name);
  /** @type {Memory[]} */
  const all = await getAll(path(), visit.signal);

  /** @param {Memory} [memory] */
  function write(memory) {
    const name = input({ required: true, placeholder: "travel-preferences" });
    const type = select(TYPES, memory?.type ?? "project");
    const description = input({ value: memory?.description, spellcheck: "true" });
    const content = h("textarea", { required: true, rows: 9 }, memory?.content);
    const hint = "The agent sees this line in every new conversation, and reads the text when it needs it.";
    return edit(visit, {
      title: memory ? `Edit ${memory.name}` : "New memory",
      fields: [
        sideBySide(!memory && field("Name", name), field("Type", type)),
        field("Description", description, { hint }),
        field("Text", content),
      ],
      run: () =>
        request("PUT", path(memory?.name ?? freeName(name.value, all)), {
          body: { type: type.value, description: description.value.trim() || null, content: content.value },
        }),
    });
  }

  /** @param {Memory} memory */
  const show = (memory) =>
    read({
      title: memory.name,
      facts: { Description: memory.description, Type: TYPES[memory.type], Saved: moment(memory.updated_at) },
      body: [h("div", "document", markdown(memory.content))],
      change: () => write(memory),
    });

  const text = "What the agent knows in every conversation.";
  const effect = "New conversations will not know of it.";
  return section(
    { title: "Memories", text, actions: [button("New memory", () => write(), { symbol: "plus" })] },
    table(
      [
        {
          title: "Name",
          kind: "main",
          cell: (item) => opener(item.name, item.description, () => show(item)),
        },
        { title: "Type", cell: ({ type }) => badge(TYPES[type]) },
        { title: "Saved", isOptional: true, cell: (item) => briefMoment(item.updated_at) },
        {
          title: "Delete",
          kind: "controls",
          cell: ({ name }) => remover(visit, "Delete", name, effect, path(name)),
        },
      ],
      all,
      empty(
        "book",
        "No memories yet",
        "Say “Remember that I prefer metric units” in a chat, or write one here.",
      ),
    ),
  );
}
