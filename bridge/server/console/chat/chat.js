// A conversation as the page knows it, and what can be done to it.

import { agentPath, get, hasCode, request } from "../api/client.js";
import { follow } from "../api/follow.js";
import { announce } from "../ui/notices.js";
import { Timeline } from "./timeline.js";

/** @import { Conversation, LogEvent, TaskLine } from "../api/types.js" */
/** @import { Message } from "./composer.js" */

/** How many of the newest events are loaded at first, and how many more on request. Some hold pictures. */
const EVENTS_AT_ONCE = 400;

/** The stored events after which the list of conversations may look different. */
const NEWSWORTHY = ["message.user", "pending.opened", "pending.closed", "notice"];

/** Fires `change` when its state may have changed, `news` when its record has, and `gone` once it is deleted. */
export class Chat extends EventTarget {
  /** @type {Conversation | null} Null until something is written to it. */
  conversation = null;
  /** Whether the events that were stored before it was opened are all shown. */
  isLoaded = false;
  isReconnecting = false;
  /** @type {unknown} Why it is no longer followed. */
  failure = null;
  /** @type {TaskLine[]} It is replaced at each change. */
  tasks = [];
  #skipped = 0;
  #following = new AbortController();
  #refreshes = 0;
  #tasksSeq = 0;
  #agent;
  #path;
  #signal;

  /**
   * @param {string} agent
   * @param {string} id
   * @param {AbortSignal} signal
   */
  constructor(agent, id, signal) {
    super();
    this.#agent = agent;
    this.#path = agentPath(agent, "conversations", id);
    this.#signal = signal;
    this.timeline = new Timeline(agent, this.#path);
  }

  get hasEarlier() {
    return this.#skipped > 0;
  }

  /** Reads the conversation's record anew. */
  async refresh() {
    const turn = ++this.#refreshes;
    /** @type {Conversation | null} */
    const found = await get(this.#path, { signal: this.#signal }).catch((error) => {
      if (!hasCode(error, "no_such_conversation")) throw error;
      return null;
    });
    if (turn !== this.#refreshes) return;
    if (this.conversation && !found) this.dispatchEvent(new Event("gone"));
    else this.#learn(found);
  }

  open() {
    this.#follow((this.conversation?.last_seq ?? 0) - EVENTS_AT_ONCE);
  }

  /** Starts over from further back, with a new timeline. */
  showEarlier() {
    this.timeline = new Timeline(this.#agent, this.#path);
    this.#follow(this.#skipped - EVENTS_AT_ONCE);
  }

  /**
   * @param {Message} message
   * @param {string} key
   */
  async send(message, key) {
    const headers = { "idempotency-key": key };
    await request("POST", `${this.#path}/messages`, { body: { ...message, wait: false }, headers });
    if (!this.conversation) this.#learn(await get(this.#path));
  }

  async stop() {
    await request("POST", `${this.#path}/cancel`);
  }

  /** @param {{ title?: string, auto_approve?: boolean }} body */
  async change(body) {
    /** @type {Conversation} */
    const changed = await request("PATCH", this.#path, { body });
    // A refresh that is under way may have read the record before the change.
    this.#refreshes++;
    this.#learn(changed);
  }

  async delete() {
    await request("DELETE", this.#path);
    this.dispatchEvent(new Event("gone"));
  }

  /** @param {Conversation | null} conversation */
  #learn(conversation) {
    this.conversation = conversation;
    this.dispatchEvent(new Event("news"));
    this.#changed();
  }

  /** @param {number} after */
  #follow(after) {
    this.#following.abort();
    this.#following = new AbortController();
    this.#skipped = Math.max(after, 0);
    const backlogEnd = this.conversation?.last_seq ?? 0;
    this.isLoaded = backlogEnd === 0;
    // If this fails, so does the stream, and that is shown.
    const refresh = () => this.refresh().catch(() => {});
    follow(this.#path, this.#skipped, AbortSignal.any([this.#signal, this.#following.signal]), {
      opened: () => {
        if (this.isLoaded && this.conversation) refresh();
        this.timeline.forgetLive();
        this.isReconnecting = false;
        this.#changed();
      },
      event: (event) => {
        this.timeline.apply(event);
        if (event.seq === undefined) return;
        if (event.type === "tasks.changed" && event.seq > this.#tasksSeq) {
          this.#learnTasks(event.tasks, event.seq);
        }
        if (this.isLoaded) speak(event);
        if (this.isLoaded && (NEWSWORTHY.includes(event.type) || this.#mayChangePlan(event))) refresh();
        this.isLoaded ||= event.seq >= backlogEnd;
        if (this.isLoaded) this.#changed();
      },
      lost: () => {
        this.isReconnecting = true;
        this.#changed();
      },
      failed: (error) => {
        [this.isReconnecting, this.failure] = [false, error];
        this.#changed();
      },
    });
  }

  /**
   * An event has either the conversation's own tasks or those of one sub-agent, so it adds to what is known.
   * @param {TaskLine[]} tasks
   * @param {number} seq
   */
  #learnTasks(tasks, seq) {
    const byId = new Map([...this.tasks, ...tasks].map((task) => [task.id, task]));
    [this.tasks, this.#tasksSeq] = [[...byId.values()], seq];
  }

  /** @param {LogEvent} event */
  #mayChangePlan(event) {
    if (event.type === "call.finished") return event.tool === "plan";
    return Boolean(this.conversation?.plan) && event.type.startsWith("turn.");
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * A screen reader hears what matters, and not each word as it arrives.
 * @param {LogEvent} event
 */
function speak(event) {
  if (event.type === "pending.opened") announce(`Your answer is needed: ${event.summary}`);
  if (event.type === "turn.finished") {
    announce(`The agent has finished. ${event.error ? "" : event.text.slice(0, 500)}`);
  }
}
