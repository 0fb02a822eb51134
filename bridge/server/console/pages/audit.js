// Every call, approval and connection, the newest first.

import { agentPath } from "../api/client.js";
import { describeCall } from "../chat/tools.js";
import { href } from "../frame/routes.js";
import { iconButton } from "../ui/buttons.js";
import { codeBlock } from "../ui/code.js";
import { dialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { briefMoment, moment } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge } from "../ui/notices.js";
import { empty, page, section } from "../ui/page.js";
import { pagedTable } from "../ui/table.js";

/** @import { Arguments, Closing } from "../api/types.js" */
/** @import { IconName } from "../ui/icons.js" */
/** @import { Visit } from "./index.js" */

/**
 * @typedef {{ at: string, conversation?: string | null } & (
 *   | { type: "call", tool: string, arguments: Arguments, is_error: boolean | null }
 *   | { type: "approval", summary: string, closing: Closing }
 *   | { type: "egress", host: string, port: number, verdict: string, count: number }
 * )} Entry
 */

/** @param {Visit} visit */
export async function auditPage({ agent, signal, reload }) {
  const entries = await pagedTable(agentPath(agent.id, "audit"), { query: { order: "newest" }, signal }, [
    { title: "What", kind: "main", cell: (/** @type {Entry} */ entry) => what(agent.id, entry) },
    { title: "Outcome", cell: outcome },
    {
      title: "When",
      kind: "number",
      isOptional: true,
      cell: ({ at }) => h("time", { datetime: at, title: moment(at) }, briefMoment(at)),
    },
  ], empty("audit", "Nothing has happened yet", "Calls, approvals and connections are recorded here."));
  const text = "Every call, approval and connection. Entries stay when their conversation is deleted.";
  return page(
    { title: "Audit", actions: [iconButton("refresh", "Refresh", reload)] },
    section({ title: "Activity", text }, entries),
  );
}

/**
 * @param {string} agent
 * @param {Entry} entry
 */
function what(agent, entry) {
  const { symbol, label, subject } = describe(entry);
  const open = () =>
    dialog(label, () => [
      h(
        "div",
        "toolbar",
        h("span", "muted", moment(entry.at)),
        entry.conversation &&
          h("a", { href: href(agent, "chat", entry.conversation) }, "Open its conversation"),
      ),
      codeBlock(JSON.stringify(entry, null, 2), "entry"),
    ], { size: "wide" });
  const time = h("span", "hint narrow-only", ` · ${briefMoment(entry.at)}`);
  const words = h("span", "two-lines", h("span", "clipped", label, time), h("code", "clipped hint", subject));
  return h("button", { type: "button", class: "row-link", onclick: open }, icon(symbol), words);
}

/**
 * @param {Entry} entry
 * @returns {{ symbol: IconName, label: string, subject: string }}
 */
function describe(entry) {
  switch (entry.type) {
    case "call":
      return describeCall(entry.tool, entry.arguments);
    case "approval":
      return { symbol: "shield", label: "Approval", subject: entry.summary };
    case "egress": {
      const label = entry.count > 1 ? `${entry.count} connections` : "Connection";
      return { symbol: "globe", label, subject: `${entry.host}:${entry.port}` };
    }
  }
}

/** @param {Entry} entry */
function outcome(entry) {
  if (entry.type === "call") {
    return entry.is_error === null
      ? badge("Running")
      : entry.is_error
      ? badge("Failed", "bad")
      : badge("Done", "good");
  }
  const word = entry.type === "egress" ? entry.verdict : entry.closing.outcome;
  return badge(word[0].toUpperCase() + word.slice(1), word === "allowed" ? "good" : "warning");
}
