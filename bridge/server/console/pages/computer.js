// An agent's sandbox, what waits for an answer, and the ways to stop, reset, suspend or delete it.

import { agentPath, get, getAll, request } from "../api/client.js";
import { pendingCard, withApproval } from "../chat/pending.js";
import { ALL_AGENTS, href } from "../frame/routes.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { checkbox, field, input } from "../ui/form.js";
import { duration, size } from "../ui/format.js";
import { badge, banner, toast } from "../ui/notices.js";
import { empty, every, page, section, stat } from "../ui/page.js";

/** @import { Agent, OpenPending, Sandbox } from "../api/types.js" */
/** @import { Visit } from "./index.js" */

const REFRESH_MS = 5000;

const MAX_SHOWN_PENDING = 20;

const BYTES_PER_MB = 2 ** 20;

/** @param {Sandbox} sandbox */
export function stateBadge({ state }) {
  return state === "running"
    ? badge("Running", "good")
    : badge(state === "stopped" ? "Asleep" : "Not started");
}

/** @param {Visit} visit */
export async function computerPage(visit) {
  const { agent, isAdmin, signal } = visit;
  const [state, figures] = [h("span"), h("div", "stack")];
  const refresh = async () => {
    /** @type {Sandbox} */
    const sandbox = await get(agentPath(agent.id, "sandbox"), { signal });
    fill(state, stateBadge(sandbox));
    const image = sandbox.pending_image;
    fill(
      figures,
      gauges(agent, sandbox),
      image && banner("plain", "info", `A reset changes its image to ${image}.`),
    );
  };
  const [pending] = await Promise.all([
    /** @type {Promise<OpenPending[]>} */ (getAll(agentPath(agent.id, "pending"), signal)),
    refresh(),
  ]);
  every(REFRESH_MS, signal, refresh);
  const stop = async () => {
    await request("POST", agentPath(agent.id, "sandbox", "stop"));
    toast("The sandbox is stopped.");
    await refresh();
  };
  return page(
    { title: "Computer" },
    pending.length > 0 &&
      section(
        { title: "Waiting for an answer" },
        pending.slice(0, MAX_SHOWN_PENDING).map((one) => waiting(visit, one)),
      ),
    section(
      { title: "Sandbox", text: "It sleeps when idle, and wakes at the next call.", actions: [state] },
      figures,
    ),
    section(
      { title: "Manage" },
      h(
        "div",
        "card",
        choice("Stop the sandbox", "Ends its processes. Files and packages stay.", button("Stop", stop)),
        choice(
          "Reset the sandbox",
          "Gives it a new container. Installed packages go, and /root stays.",
          button("Reset…", () => reset(visit)),
        ),
        isAdmin && !agent.suspended &&
          choice(
            "Suspend the agent",
            "Cancels its turns, and refuses its messages and keys until you resume it.",
            button("Suspend…", () => suspend(visit)),
          ),
        isAdmin &&
          choice(
            "Delete the agent",
            "Removes its sandbox, files, conversations and keys for good.",
            button("Delete…", () => remove(agent), { kind: "danger" }),
          ),
      ),
    ),
  );
}

/**
 * @param {Agent} agent
 * @param {Sandbox} sandbox
 */
function gauges(agent, { state, usage }) {
  if (!usage) {
    const [title, text] = state === "none"
      ? ["It has not been started", "The agent gets its computer at the first call that needs one."]
      : ["It is asleep", "Its files are kept, and it uses no memory or processor time."];
    return h("div", "card", empty("computer", title, text));
  }
  /** @type {(label: string, used: number | null, limit: number, format: (value: number) => string) => HTMLElement} */
  const gauge = (label, used, limit, format) =>
    stat(label, used === null ? "–" : format(used), {
      share: (used ?? 0) / limit,
      note: `of ${format(limit)}`,
    });
  const cpu = usage.cpu_seconds === null ? "–" : duration(usage.cpu_seconds);
  return h(
    "div",
    "stats",
    gauge("Memory", usage.memory_bytes, agent.memory_mb * BYTES_PER_MB, size),
    gauge("Disk", usage.disk_bytes, agent.disk_mb * BYTES_PER_MB, size),
    gauge("Processes", usage.pids, agent.pids, String),
    stat("Processor time", cpu, { note: "since it woke" }),
  );
}

/**
 * @param {Visit} visit
 * @param {OpenPending} pending
 */
function waiting({ agent, reload }, pending) {
  const { conversation } = pending;
  const link = conversation !== null &&
    h("a", { href: href(agent.id, "chat", conversation) }, "Open its conversation");
  return pendingCard(agent.id, pending, { onAnswer: reload, aside: link });
}

/**
 * @param {string} title
 * @param {string} text
 * @param {HTMLElement} action
 */
function choice(title, text, action) {
  return h("div", "choice", h("div", "", h("h3", "", title), h("p", "muted", text)), action);
}

/** @param {Visit} visit */
async function reset({ agent, reload }) {
  const wipe = checkbox("Also delete all files in /root");
  const send = () =>
    request("POST", agentPath(agent.id, "sandbox", "reset"), { body: { wipe: wipe.box.checked } });
  const isDone = await ask({
    title: "Reset the sandbox?",
    text: "Its processes end, and all that is outside /root is lost.",
    fields: [wipe.element],
    action: "Reset",
    isDangerous: true,
    run: () => withApproval(agent.id, send),
  });
  if (!isDone) return;
  toast("The sandbox is reset.");
  await reload();
}

/** @param {Visit} visit */
async function suspend({ agent, reload }) {
  const isDone = await ask({
    title: `Suspend ${agent.id}?`,
    text: "Its turns are cancelled and its sandbox stops. Nothing is deleted.",
    action: "Suspend",
    isDangerous: true,
    run: () => request("PATCH", agentPath(agent.id), { body: { suspended: true } }),
  });
  if (isDone) await reload();
}

/** @param {Agent} agent */
async function remove({ id }) {
  const typed = input({ required: true });
  const isDone = await ask({
    title: `Delete ${id}?`,
    text: "This cannot be undone. Only its lines in the usage ledger stay.",
    fields: [field("Type the agent’s id to confirm", typed)],
    action: "Delete",
    isDangerous: true,
    run: () => {
      if (typed.value.trim() !== id) throw new Error(`That is not \`${id}\`.`);
      return request("DELETE", agentPath(id));
    },
  });
  if (isDone) location.hash = ALL_AGENTS;
}
