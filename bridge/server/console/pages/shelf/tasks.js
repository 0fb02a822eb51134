// An agent's to-do list, from all its conversations.

import { agentPath, getAll, request } from "../../api/client.js";
import { href } from "../../frame/routes.js";
import { markdown } from "../../markdown/render.js";
import { button } from "../../ui/buttons.js";
import { h } from "../../ui/dom.js";
import { field, input, select } from "../../ui/form.js";
import { briefMoment, moment } from "../../ui/format.js";
import { empty, section } from "../../ui/page.js";
import { table } from "../../ui/table.js";
import { isFinished, STATUSES, taskMark } from "../../ui/task-mark.js";
import { remover } from "../remover.js";
import { edit, opener, read, sideBySide } from "./parts.js";

/** @import { Task } from "../../api/types.js" */
/** @import { Visit } from "../index.js" */

/** @param {Visit} visit */
export async function tasks(visit) {
  /** @param {string[]} id */
  const path = (...id) => agentPath(visit.agent.id, "tasks", ...id);
  /** @type {Task[]} */
  const all = await getAll(path(), visit.signal);
  const open = all.filter((task) => !isFinished(task));

  /** @param {Task} task */
  function blockers({ dependencies }) {
    return open.filter(({ id }) => dependencies.includes(id)).map(({ title }) => title).join("; ");
  }

  /** @param {Task} [task] */
  function write(task) {
    const controls = {
      title: input({ required: true, value: task?.title, spellcheck: "true" }),
      owner: input({ value: task?.owner }),
      description: h("textarea", { rows: 4 }, task?.description),
      status: select(STATUSES, task?.status),
      output: h("textarea", { rows: 3 }, task?.output),
    };
    const values = () => Object.entries(controls).filter(([, { isConnected }]) => isConnected);
    const before = Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value]));
    return edit(visit, {
      title: task ? "Edit the task" : "New task",
      fields: [
        field("Title", controls.title),
        sideBySide(task && field("Status", controls.status), field("Owner", controls.owner)),
        field("Description", controls.description),
        task && field("Outcome", controls.output),
      ],
      run: () => {
        // The agent may have changed the rest meanwhile.
        const changed = values().filter(([name, { value }]) => value !== before[name]);
        const body = Object.fromEntries(changed.map(([name, { value }]) => [name, value]));
        return task ? request("PATCH", path(task.id), { body }) : request("POST", path(), { body });
      },
    });
  }

  /** @param {Task} task */
  const show = (task) =>
    read({
      title: task.title,
      facts: {
        Number: task.id,
        Status: STATUSES[task.status],
        "Waits for": blockers(task),
        Owner: task.owner,
        Changed: moment(task.updated_at),
        "Worked on": task.conversation &&
          h("a", { href: href(visit.agent.id, "chat", task.conversation) }, "In this conversation"),
      },
      body: [
        task.description && h("div", "document", markdown(task.description)),
        task.output && h("div", "document", h("h3", "", "Outcome"), markdown(task.output)),
      ],
      change: () => write(task),
    });

  /** @param {Task} task */
  function line(task) {
    const waits = !isFinished(task) && blockers(task);
    const about = waits ? `Waits for: ${waits}` : task.output || task.description;
    return h("div", `task ${task.status}`, taskMark(task), opener(task.title, about, () => show(task)));
  }

  const text = "The agent’s to-do list. It takes up a task of yours when you ask it to.";
  const effect = "To keep it in the list, mark it as cancelled instead.";
  return section(
    { title: "Tasks", text, actions: [button("New task", () => write(), { symbol: "plus" })] },
    table(
      [
        { title: "Task", kind: "main", cell: line },
        { title: "Changed", isOptional: true, cell: (task) => briefMoment(task.updated_at) },
        {
          title: "Delete",
          kind: "controls",
          cell: (task) => remover(visit, "Delete", task.title, effect, path(task.id)),
        },
      ],
      [...open, ...all.filter(isFinished).reverse()],
      empty(
        "done",
        "No tasks yet",
        "For work of several steps the agent keeps a checklist, here and in the chat.",
      ),
    ),
  );
}
