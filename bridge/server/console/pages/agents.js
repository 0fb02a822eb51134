// All agents, for the admin.

import { agentPath, get, getAll, request } from "../api/client.js";
import { href } from "../frame/routes.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { field, input } from "../ui/form.js";
import { briefMoment, compact, totalTokens } from "../ui/format.js";
import { badge } from "../ui/notices.js";
import { empty, page } from "../ui/page.js";
import { table } from "../ui/table.js";
import { stateBadge } from "./computer.js";

/** @import { Agent, DailyUsage, List, Sandbox } from "../api/types.js" */

/** Each row costs two requests. */
const ROWS_AT_ONCE = 25;

const ID = /^[A-Za-z0-9][A-Za-z0-9._@:-]{0,127}$/;

/** @param {AbortSignal} signal */
export async function agentsPage(signal) {
  /** @type {Agent[]} */
  const agents = await getAll("v1/agents", signal);
  const add = () => button("New agent", addAgent, { kind: "primary", symbol: "plus" });
  if (agents.length === 0) {
    const text =
      "An agent belongs to one user, and has a Linux computer of its own. Make one to start chatting.";
    return page({ title: "Agents" }, h("div", "card", empty("agents", "No agents yet", text, add())));
  }
  const state = onceEach(async (id) =>
    stateBadge(/** @type {Sandbox} */ (await get(agentPath(id, "sandbox"), { signal })))
  );
  const tokens = onceEach(async (id) => {
    /** @type {List<DailyUsage>} */
    const { data } = await get(agentPath(id, "usage", "daily"), { query: { days: 1 }, signal });
    return compact(data.reduce((sum, line) => sum + totalTokens(line), 0));
  });
  const search = input({
    type: "search",
    placeholder: "Find an agent",
    "aria-label": "Find an agent",
    oninput: () => draw(),
  });
  const list = h("div");

  function draw(limit = ROWS_AT_ONCE) {
    const found = agents.filter(({ id }) => id.toLowerCase().includes(search.value.trim().toLowerCase()));
    const rows = table(
      [
        { title: "Agent", kind: "main", cell: agentLink },
        {
          title: "State",
          cell: (agent) => agent.suspended ? badge("Suspended", "warning") : state(agent.id),
        },
        { title: "Permissions", isOptional: true, cell: (agent) => agent.permissions },
        { title: "Tokens today", kind: "number", isOptional: true, cell: (agent) => tokens(agent.id) },
        {
          title: "Created",
          kind: "number",
          isOptional: true,
          cell: (agent) => briefMoment(agent.created_at),
        },
      ],
      found.slice(0, limit),
      empty("search", "No agent has that in its id", "Try a shorter part of it."),
    );
    if (found.length > limit) {
      rows.append(
        h("div", "table-more", button("Show more", () => draw(limit + ROWS_AT_ONCE), { kind: "quiet" })),
      );
    }
    fill(list, rows);
  }

  draw();
  return page({ title: "Agents", actions: [add()] }, h("div", "stack", search, list));
}

/** @param {Agent} agent */
function agentLink({ id, model }) {
  return h(
    "a",
    { class: "row-link", href: href(id, "chat") },
    h("span", { class: "avatar", "aria-hidden": "true" }, id[0]),
    h("span", "two-lines", h("span", "clipped", id), h("span", "clipped hint", model ?? "The default model")),
  );
}

/**
 * A cell that fills itself in, and is loaded once for each agent however often the table is drawn.
 * @param {(id: string) => Promise<Node | string>} load
 */
function onceEach(load) {
  /** @type {Map<string, HTMLElement>} */
  const cells = new Map();
  /** @param {string} id */
  return (id) => {
    const cell = cells.get(id) ?? h("span", "", "…");
    if (!cells.has(id)) load(id).then((content) => fill(cell, content), () => fill(cell, "Unknown"));
    cells.set(id, cell);
    return cell;
  };
}

function addAgent() {
  const id = input({ required: true, placeholder: "ann" });
  const hint = "Letters, digits and `. _ @ : -`. It names the agent in the API, and cannot be changed.";
  return ask({
    title: "New agent",
    fields: [field("Id", id, { hint })],
    action: "Create",
    run: async () => {
      const chosen = id.value.trim();
      if (!ID.test(chosen)) {
        throw new Error("An id starts with a letter or a digit, and has no spaces or other signs.");
      }
      // `PUT` would clear the settings of an agent that has this id already.
      /** @type {Agent[]} */
      const agents = await getAll("v1/agents");
      if (agents.some((agent) => agent.id === chosen)) throw new Error("An agent has this id already.");
      await request("PUT", agentPath(chosen), { body: {} });
      location.hash = href(chosen, "chat");
    },
  });
}
