// The prompts that the bridge runs at set times.

import { agentPath, getAll, request } from "../../api/client.js";
import { href } from "../../frame/routes.js";
import { button, iconButton } from "../../ui/buttons.js";
import { h } from "../../ui/dom.js";
import { field, input } from "../../ui/form.js";
import { sentence } from "../../ui/format.js";
import { badge, report } from "../../ui/notices.js";
import { empty, section } from "../../ui/page.js";
import { table } from "../../ui/table.js";
import { remover } from "../remover.js";
import { edit, opener, read } from "./parts.js";
import { inWords, inZone, timingFields } from "./timing.js";

/** @import { Job } from "../../api/types.js" */
/** @import { Visit } from "../index.js" */

const RUNS = /** @type {const} */ ({
  running: ["Running", "warning"],
  succeeded: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "plain"],
  missed: ["Missed", "warning"],
});

/** @param {Visit} visit */
export async function schedules(visit) {
  /** @param {string[]} id */
  const path = (...id) => agentPath(visit.agent.id, "schedules", ...id);
  /** @type {Job[]} */
  const all = await getAll(path(), visit.signal);

  /** @param {Job} [job] */
  function write(job) {
    const name = input({ value: job?.name, placeholder: "Morning report", spellcheck: "true" });
    const prompt = h("textarea", { required: true, rows: 5 }, job?.prompt);
    const timing = timingFields(job, String(visit.agent.timezone));
    return edit(visit, {
      title: job ? "Edit the job" : "New job",
      text: job &&
        "A new job takes its place in the same conversation. If this one was made through a bot, the new one will not answer in that chat.",
      fields: [
        field("Name", name),
        field("Prompt", prompt, { hint: "What the agent is told at each run. `/name` runs a skill." }),
        timing.element,
      ],
      run: async () => {
        const kept = { conversation: job?.conversation, grace_seconds: job?.grace_seconds };
        const body = { name: name.value, prompt: prompt.value, ...timing.values(), ...kept };
        /** @type {Job} */
        const added = await request("POST", path(), { body });
        if (!job) return;
        // From here a failure closes the form too, or saving again would add a third job.
        await request("DELETE", path(job.id)).catch(report);
        if (isPaused(job)) await request("PATCH", path(added.id), { body: { enabled: false } }).catch(report);
      },
    });
  }

  /** @param {Job} job */
  const chatOf = (job) => href(visit.agent.id, "chat", job.conversation);

  /** @param {Job} job */
  const show = (job) =>
    read({
      title: job.name,
      facts: {
        When: inWords(job.schedule),
        "Time zone": job.timezone,
        "Next run": nextRun(job),
        "Last run": lastRun(job),
        Reason: job.last_run?.reason && sentence(job.last_run.reason),
        Answers: h("a", { href: chatOf(job) }, "In its conversation"),
      },
      body: [h("p", "document verbatim", job.prompt)],
      change: () => write(job),
    });

  /** @param {Job} job */
  function controls(job) {
    const toggle = async () => {
      await request("PATCH", path(job.id), { body: { enabled: !job.enabled } });
      await visit.reload();
    };
    return [
      job.next_run &&
      (job.enabled
        ? iconButton("pause", `Pause ${job.name}`, toggle)
        : iconButton("play", `Resume ${job.name}`, toggle)),
      remover(visit, "Delete", job.name, "It will not run again. Its conversation stays.", path(job.id)),
    ];
  }

  /** @param {Job} job */
  const line = (job) => [
    opener(job.name, `${inWords(job.schedule)} · ${job.timezone}`, () => show(job)),
    h(
      "div",
      "narrow-only hint runs",
      h("div", "", "Next: ", nextRun(job)),
      h("div", "", "Last: ", lastRunLink(job)),
    ),
  ];

  /** @param {Job} job */
  const lastRunLink = (job) =>
    job.last_run
      ? h("a", { class: "plain-link", href: chatOf(job), title: "Open its conversation" }, lastRun(job))
      : lastRun(job);

  const text = "Prompts that run by themselves. Times are in each job’s own zone.";
  return section(
    { title: "Schedules", text, actions: [button("New job", () => write(), { symbol: "plus" })] },
    table(
      [
        { title: "Job", kind: "main", cell: line },
        { title: "Next run", isOptional: true, cell: nextRun },
        { title: "Last run", isOptional: true, cell: lastRunLink },
        { title: "Pause or delete", kind: "controls", cell: controls },
      ],
      all,
      empty(
        "clock",
        "Nothing is scheduled",
        "Say “Every weekday at 8, send me the news” in a chat, or add a job here.",
      ),
    ),
  );
}

/** @param {Job} job */
function isPaused({ enabled, next_run }) {
  return !enabled && next_run !== null;
}

/** @param {Job} job */
function nextRun(job) {
  if (job.next_run === null) return h("span", "muted", "None");
  return job.enabled ? inZone(job.next_run, job.timezone) : badge("Paused", "warning");
}

/** @param {Job} job */
function lastRun({ last_run: run, timezone }) {
  if (!run) return h("span", "muted", "Not yet");
  const [words, tone] = RUNS[run.status];
  return h("span", "run", inZone(run.at, timezone), badge(words, tone));
}
