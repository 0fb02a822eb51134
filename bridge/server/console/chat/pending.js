// Approvals and questions: in a conversation, and for what the user does in the console itself.

import { agentPath, getAll, hasCode, request } from "../api/client.js";
import { session } from "../api/session.js";
import { markdown } from "../markdown/render.js";
import { button, whileBusy } from "../ui/buttons.js";
import { diffBlock } from "../ui/code.js";
import { dialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { input } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { banner, problem } from "../ui/notices.js";
import { describeCall } from "./tools.js";

/** @import { Approval, Closing, Pending, Question } from "../api/types.js" */
/** @import { Child } from "../ui/dom.js" */

/** @typedef {(body: { decision: string } | { answer: string }) => Promise<void>} Send */

const CAUSES = {
  preset: "",
  rule: "A rule asks about this call.",
  unclear: "The rules cannot tell what this script would do.",
  admin_rule: "Only an admin can allow this call.",
  plan: "Until you approve, the agent can only read. To have the plan changed, send a message.",
};

const LOOKS = /** @type {const} */ ({
  approval: ["shield", "Approval needed"],
  plan: ["plan", "Plan to approve"],
  question: ["question", "A question for you"],
});

const OUTCOMES = {
  allowed: "Allowed",
  denied: "Denied",
  answered: "Answered",
  expired: "Not answered in time",
  cancelled: "Cancelled",
};

/**
 * @param {string} agent
 * @param {Pending} pending
 * @param {{ onAnswer?: (closing: Closing) => unknown, aside?: Child }} [options]
 */
export function pendingCard(agent, pending, { onAnswer, aside } = {}) {
  const failure = h("div", "form-failure");
  const kind = pending.kind === "approval" && pending.cause === "plan" ? "plan" : pending.kind;
  const [symbol, title] = LOOKS[kind];
  const head = h("header", "", icon(symbol), h("strong", "", title), aside);
  const card = h("div", { class: `pending ${kind}`, role: "group", "aria-label": title });
  // The next card can come up in the same place, and must not take the second half of a double click.
  card.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
  /** @type {Send} */
  const send = (body) =>
    whileBusy(card, async () => {
      fill(failure);
      /** @type {Closing} */
      const closing = await request("POST", agentPath(agent, "pending", pending.id), { body });
      await onAnswer?.(closing);
    }, (error) => fill(failure, problem(error)));
  return fill(
    card,
    head,
    pending.kind === "question"
      ? question(pending, send)
      : (kind === "plan" ? plan : approval)(pending, send),
    failure,
  );
}

/**
 * What stays of a card once it is closed.
 * @param {Pending} pending
 * @param {Closing} closing
 * @param {boolean} isPassedUp Whether it was a sub-agent's.
 */
export function closedLine(pending, { outcome, decision, answer, by }, isPassedUp) {
  const forGood = decision === "always" ? "Always allowed" : decision === "never" ? "Never allowed" : null;
  const verdict = `${forGood ?? OUTCOMES[outcome]}${by ? ` by ${by}` : ""}`;
  if (pending.kind === "question") {
    return h(
      "div",
      "answered",
      markdown(pending.question),
      h("p", "aside", icon("question"), h("span", "", verdict, answer && [": ", h("strong", "", answer)])),
    );
  }
  if (pending.cause === "plan") {
    const state = outcome === "allowed" ? verdict.replace(OUTCOMES.allowed, "Approved") : verdict;
    const line = [
      icon("plan"),
      h("span", "call-label", "Plan"),
      h("span", "clipped spacer", titleOf(pending)),
    ];
    const summary = h("summary", "", line, h("span", "call-status", state), icon("chevron"));
    return h("div", "call", h("details", "", summary, h("div", "call-body", markdown(pending.detail ?? ""))));
  }
  // The call that follows says what it was, unless it is in a sub-agent's conversation.
  const subject = isPassedUp && [" for a sub-agent: ", h("code", "", pending.summary)];
  return h("p", `aside ${outcome}`, icon("shield"), h("span", "", verdict, subject));
}

/**
 * Runs a request. If the agent's permissions hold it for a person, asks the user and runs it again.
 * @template T
 * @param {string} agent
 * @param {() => Promise<T>} attempt
 * @returns {Promise<T>}
 */
export async function withApproval(agent, attempt) {
  try {
    return await attempt();
  } catch (error) {
    if (!hasCode(error, "needs_answer")) throw error;
    /** @type {Pending[]} */
    const open = await getAll(agentPath(agent, "pending"));
    const pending = open.find(({ id }) => error.pending.includes(id));
    const isAnswered = !pending ||
      await dialog(
        "This needs approval",
        (close) => pendingCard(agent, pending, { onAnswer: () => close(true) }),
      );
    if (!isAnswered) throw new Error("That still waits for approval. Try it again once it is allowed.");
    // After a denial too: an answer is good for one request, and would otherwise refuse the next.
    return attempt();
  }
}

/**
 * @param {Approval} pending
 * @param {Send} send
 */
function approval(pending, send) {
  const { tool, detail, diff, warning, cause, always, never } = pending;
  const isAdmin = session.holder.is_admin;
  const mayAllow = isAdmin || cause !== "admin_rule";
  const mayRemember = always.length > 0 && (isAdmin || cause === "preset");
  return [
    h(
      "div",
      "subject",
      h("span", "call-label", describeCall(tool, {}).label),
      h("code", "", titleOf(pending)),
    ),
    detail && h("pre", "detail", detail),
    diff && diffBlock(diff),
    warning && banner("bad", "alert", warning),
    CAUSES[cause] && h("p", "muted", CAUSES[cause]),
    h(
      "div",
      "answers",
      mayAllow &&
        button("Allow", () => send({ decision: "allow" }), { kind: warning ? "danger" : "primary" }),
      button("Deny", () => send({ decision: "deny" })),
      h("span", "spacer"),
      mayRemember && button("Always", () => send({ decision: "always" }), { kind: "quiet" }),
      never.length > 0 && button("Never", () => send({ decision: "never" }), { kind: "quiet" }),
    ),
    remembered(mayRemember ? always : [], never),
  ];
}

/**
 * @param {Approval} pending
 * @param {Send} send
 */
function plan({ detail }, send) {
  const approve = button("Approve", () => send({ decision: "allow" }), { kind: "primary" });
  return [
    markdown(detail ?? ""),
    h("div", "answers", approve, button("Deny", () => send({ decision: "deny" }))),
    h("p", "hint", CAUSES.plan),
  ];
}

/**
 * Its summary, without the tool's name.
 * @param {Approval} pending
 */
function titleOf({ tool, summary }) {
  return summary.startsWith(`${tool} `) ? summary.slice(tool.length + 1) : summary;
}

/**
 * Says what an answer for good would cover, which can be more than this call.
 * @param {string[]} always
 * @param {string[]} never
 */
function remembered(always, never) {
  /** @type {(words: string, patterns: string[]) => Child[]} */
  const covers = (words, patterns) =>
    patterns.length === 0
      ? []
      : [words, ...patterns.flatMap((pattern, index) => [index > 0 && ", ", h("code", "", pattern)]), ". "];
  const words = always.join("\n") === never.join("\n")
    ? covers("Always and Never cover ", always)
    : [...covers("Always covers ", always), ...covers("Never covers ", never)];
  return words.length > 0 && h("p", "hint", words);
}

/**
 * @param {Question} pending
 * @param {Send} send
 */
function question({ question, choices }, send) {
  const placeholder = choices.length > 0 ? "Or write your own answer" : "Your answer";
  const own = input({ required: true, placeholder, "aria-label": "Your answer", spellcheck: "true" });
  const form = h("form", "own-answer", own, h("button", "button", "Answer"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send({ answer: own.value });
  });
  const buttons = choices.map((answer) => button(answer, () => send({ answer })));
  return [markdown(question), buttons.length > 0 && h("div", "answers", buttons), form];
}
