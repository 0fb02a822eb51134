// One turn in the timeline: its message, and all that follows from it.

import { href } from "../frame/routes.js";
import { markdown } from "../markdown/render.js";
import { button } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { moment } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { withCode } from "../ui/notices.js";
import { CallView } from "./call.js";
import { ending } from "./ending.js";
import { fileCard } from "./file-card.js";
import { closedLine, pendingCard } from "./pending.js";
import { ReplyView } from "./reply.js";

/** @import { LogEvent, Pending } from "../api/types.js" */

const JOB_ID = /^job_[0-9a-z]+$/;

export class TurnView {
  #steps = h("div", "steps");
  #state = h("div", "turn-state");
  /** @type {ReplyView | null} The one that is arriving. */
  #reply = null;
  #lastReply = "";
  /** @type {string[]} The calls of the newest reply. */
  #ownCalls = [];
  /** @type {string | null} */
  #model = null;
  /** @type {Map<string, CallView>} Those that run. */
  #calls = new Map();
  /** @type {Map<string, { pending: Pending, card: HTMLElement, isPassedUp: boolean }>} */
  #open = new Map();
  #agent;
  #cancel;
  /** @type {"queued" | "running" | "finished" | "none"} */
  #phase;

  element = h("article", "turn", this.#steps, this.#state);

  /**
   * @param {string} agent
   * @param {(() => unknown) | null} cancel Null for the events that belong to no turn.
   */
  constructor(agent, cancel) {
    this.#agent = agent;
    this.#cancel = cancel;
    this.#phase = cancel ? "queued" : "none";
  }

  get isUnfinished() {
    return this.#phase === "queued" || this.#phase === "running";
  }

  get isRunning() {
    return this.#phase === "running";
  }

  /** What it waits for a person to answer. */
  get awaited() {
    return this.#open.values().next().value?.pending ?? null;
  }

  /** @param {LogEvent} event */
  apply(event) {
    if (this.#phase === "queued" && event.type !== "message.user") this.#phase = "running";
    this.#show(event);
    if (event.seq !== undefined) this.#showState();
  }

  /** Drops what came of live events, which a new connection sends again. */
  forgetLive() {
    this.#dropReply();
    this.#calls.forEach((call) => call.forgetOutput());
  }

  /** @param {LogEvent} event */
  #show(event) {
    switch (event.type) {
      case "message.user": {
        const files = event.attachments.map((file) => fileCard(this.#agent, file));
        const bubble = event.text !== "" &&
          h("div", { class: "bubble", title: moment(event.at) }, event.text);
        const isScheduled = JOB_ID.test(event.author ?? "");
        const author = isScheduled
          ? h(
            "a",
            { class: "aside", href: href(this.#agent, "agenda", "schedules") },
            icon("clock"),
            "Scheduled",
          )
          : h("span", event.author ? "hint" : "unseen", event.author ?? "You said:");
        return this.#steps.append(
          h("div", isScheduled ? "message scheduled" : "message", author, files, bubble),
        );
      }
      case "turn.started":
        this.#model = event.model;
        return;
      case "text.delta":
        return this.#arriving().addText(event.text);
      case "reasoning.delta":
        return this.#arriving().addReasoning(event.text);
      case "text.reset":
        return this.#dropReply();
      case "message.assistant":
        this.#arriving().finish(event.text);
        [this.#reply, this.#lastReply, this.#ownCalls] = [null, event.text.trim(), event.calls];
        return;
      case "call.started":
        return void this.#call(event);
      case "call.output":
        return this.#calls.get(event.call)?.addOutput(event.text);
      case "call.finished":
        this.#call({ ...event, arguments: {} }).finish(event.result, event.at);
        return void this.#calls.delete(event.call);
      case "pending.opened": {
        const isPassedUp = event.call !== null && !this.#ownCalls.includes(event.call) &&
          [...this.#calls.values()].some(({ tool }) => tool === "subagent");
        const card = pendingCard(this.#agent, event, {
          aside: isPassedUp && h("span", "whose", "for a sub-agent"),
        });
        this.#open.set(event.id, { pending: event, card, isPassedUp });
        return this.#steps.append(card);
      }
      case "pending.closed": {
        const open = this.#open.get(event.id);
        open?.card.replaceWith(closedLine(open.pending, event, open.isPassedUp));
        return void this.#open.delete(event.id);
      }
      case "file.sent":
        return this.#steps.append(fileCard(this.#agent, event));
      case "notice":
        return this.#steps.append(
          event.call
            ? markdown(event.text)
            : h("p", "aside", icon("info"), h("span", "", withCode(event.text))),
        );
      case "turn.finished":
        // What had arrived of a reply that was stopped stays to be read, though it is not stored.
        [this.#reply, this.#phase] = [null, "finished"];
        return this.#steps.append(...ending(this.#agent, event, this.#model, this.#lastReply));
    }
  }

  #showState() {
    const isWorking = this.isRunning && this.#open.size === 0 && this.#calls.size === 0;
    const state = this.#phase === "queued" ? "queued" : isWorking ? "working" : "";
    if (this.element.dataset.state === state) return;
    this.element.dataset.state = state;
    fill(
      this.#state,
      state === "queued" && this.#cancel && ["Queued", button("Cancel", this.#cancel, { kind: "quiet" })],
      state === "working" &&
        h("span", { class: "working", role: "img", "aria-label": "Working" }, h("i"), h("i"), h("i")),
    );
  }

  #arriving() {
    if (!this.#reply) this.#steps.append((this.#reply = new ReplyView()).element);
    return this.#reply;
  }

  #dropReply() {
    this.#reply?.element.remove();
    this.#reply = null;
  }

  /** @param {{ call: string } & ConstructorParameters<typeof CallView>[1]} started */
  #call(started) {
    const call = this.#calls.get(started.call) ?? new CallView(this.#agent, started);
    if (!this.#calls.has(started.call)) this.#steps.append(call.element);
    this.#calls.set(started.call, call);
    return call;
  }
}
