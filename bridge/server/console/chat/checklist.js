// The tasks of a conversation and of its sub-agents, kept in view above the message.

import { agentPath, getAll } from "../api/client.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { isFinished, taskMark } from "../ui/task-mark.js";

/** @import { Task, TaskLine } from "../api/types.js" */
/** @import { Feature } from "./composer.js" */

/** @type {Feature} */
export function checklist({ visit, chat, notices }) {
  const [summary, list] = [h("summary"), h("ul", { tabindex: 0, "aria-label": "Checklist" })];
  const element = h("details", { class: "checklist", hidden: true }, summary, list);
  notices.append(element);
  /** @type {TaskLine[] | null} */
  let shown = null;
  let hasAsked = false;
  let wasOpenEnded = false;

  /** The last change may be older than the events that are loaded, and the user's own changes are no events. */
  async function catchUp() {
    hasAsked = true;
    const before = chat.tasks;
    /** @type {Task[]} */
    const all = await getAll(agentPath(visit.agent.id, "tasks"), visit.signal);
    if (chat.tasks !== before) return;
    chat.tasks = all.filter(({ id, conversation }) =>
      conversation === chat.conversation?.id ||
      (conversation?.startsWith("sub-") && before.some((known) => known.id === id))
    );
    update();
  }

  function update() {
    // If this fails, the events still say nearly the same.
    if (chat.isLoaded && chat.conversation && !hasAsked) catchUp().catch(() => {});
    if (shown === chat.tasks) return;
    shown = chat.tasks;
    const current = shown.find(({ status }) => status === "in_progress");
    const done = shown.filter(isFinished).length;
    element.hidden = shown.length === 0;
    if (wasOpenEnded !== (done < shown.length)) {
      wasOpenEnded = !wasOpenEnded;
      // On a phone it would leave little of the conversation.
      element.open = wasOpenEnded && matchMedia("(width >= 50rem)").matches;
    }
    fill(
      summary,
      h("span", "call-label", "Tasks"),
      h("span", "count", `${done} of ${shown.length}`),
      h("span", "clipped", current && wordsOf(current)),
      icon("chevron"),
    );
    fill(
      list,
      shown.map((task) =>
        h("li", `task ${task.status}`, taskMark(task), h("span", "item-name", wordsOf(task)))
      ),
    );
    const next = list.children[shown.findIndex((task) => !isFinished(task))];
    if (next instanceof HTMLElement) list.scrollTop = next.offsetTop - list.clientHeight / 2;
  }

  return { update };
}

/** @param {TaskLine} task */
function wordsOf({ status, label, title }) {
  return status === "in_progress" ? label ?? title : title;
}
