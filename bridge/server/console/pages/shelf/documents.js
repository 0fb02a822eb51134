// Skills and profiles, both of which are Markdown with front matter.

import { agentPath, getAll, request } from "../../api/client.js";
import { button } from "../../ui/buttons.js";
import { codeBlock } from "../../ui/code.js";
import { h } from "../../ui/dom.js";
import { field, input } from "../../ui/form.js";
import { badge } from "../../ui/notices.js";
import { empty, section } from "../../ui/page.js";
import { table } from "../../ui/table.js";
import { remover } from "../remover.js";
import { edit, freeName, opener, read } from "./parts.js";

/** @import { Skill } from "../../api/types.js" */
/** @import { Visit } from "../index.js" */

const SOURCES = { bundled: "Bundled", operator: "Operator’s", agent: "Its own" };

const SKILLS = {
  title: "Skills",
  noun: "skill",
  prefix: "/",
  symbol: /** @type {const} */ ("slash"),
  text: "Instructions under a name. The agent runs one when it fits, and you by typing `/` in a chat.",
  whenEmpty:
    "When the agent has done something that you will want again, type `/save-skill`. Or write one here.",
  example: "changelog",
  hint:
    "What follows the name in a message takes the place of `$ARGUMENTS`. The front matter can have `allowed-tools` and `model` too.",
};

const PROFILES = {
  title: "Profiles",
  noun: "profile",
  prefix: "",
  symbol: /** @type {const} */ ("agents"),
  text: "The instructions, tools and model of a kind of sub-agent.",
  whenEmpty:
    "Sub-agents work without one. Write a profile for a role that recurs, such as a reviewer who can only read.",
  example: "reviewer",
  hint: "The front matter can have `tools` and `model` too. A Claude Code agent file works as it is.",
};

const TEMPLATE = "---\ndescription: What it does, and when to use it.\n---\n";

/** @param {Visit} visit */
export const skills = (visit) => documents(visit, SKILLS);

/** @param {Visit} visit */
export const profiles = (visit) => documents(visit, PROFILES);

/**
 * @param {Visit} visit
 * @param {typeof SKILLS | typeof PROFILES} kind
 */
async function documents(visit, { title, noun, prefix, symbol, text, whenEmpty, example, hint }) {
  /** @param {string[]} name */
  const path = (...name) => agentPath(visit.agent.id, `${noun}s`, ...name);
  /** @type {Skill[]} */
  const all = await getAll(path(), visit.signal);

  /** @param {Skill} [item] One that is not the agent's own is copied. */
  function write(item) {
    const own = item?.source === "agent" ? item.name : null;
    const name = input({ required: true, placeholder: example, value: item && `my-${item.name}` });
    const content = h("textarea", { class: "mono", required: true, rows: 14 }, item?.content ?? TEMPLATE);
    return edit(visit, {
      title: own ? `Edit ${own}` : `New ${noun}`,
      fields: [!own && field("Name", name), field("Instructions", content, { hint })],
      run: () => request("PUT", path(own ?? freeName(name.value, all)), { body: { content: content.value } }),
    });
  }

  /** @param {Skill} item */
  const show = (item) =>
    read({
      title: prefix + item.name,
      facts: {
        Source: item.source === "agent"
          ? SOURCES.agent
          : `${SOURCES[item.source]}, so it cannot be changed here`,
        Tools: item.tools?.join(", "),
        Model: item.model,
        Files: item.folder,
        "Run by": item.user_only && "You alone",
      },
      body: [h("div", "wrapping", codeBlock(item.content, noun))],
      action: item.source === "agent" ? "Edit" : "Make a copy",
      change: () => write(item),
    });

  /** @type {import("../../ui/table.js").Column<Skill>} */
  const names = {
    title: "Name",
    kind: "main",
    cell: (item) => opener(prefix + item.name, item.description, () => show(item)),
  };
  const effect = "Its instructions cannot be brought back.";
  const shared = all.filter(({ source }) => source !== "agent");
  return section(
    { title, text, actions: [button(`New ${noun}`, () => write(), { symbol: "plus" })] },
    table(
      [names, {
        title: "Delete",
        kind: "controls",
        cell: ({ name }) => remover(visit, "Delete", name, effect, path(name)),
      }],
      all.filter(({ source }) => source === "agent"),
      empty(symbol, `No ${noun}s of its own yet`, whenEmpty),
    ),
    shared.length > 0 && [
      h("h3", "subheading", "Every agent has these"),
      table([names, { title: "Source", cell: ({ source }) => badge(SOURCES[source]) }], shared),
    ],
  );
}
