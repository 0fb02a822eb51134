// A conversation's events, gathered by turn: a queued message is logged in the midst of the turn before it.

import { request } from "../api/client.js";
import { h } from "../ui/dom.js";
import { TurnView } from "./turn.js";

/** @import { LogEvent } from "../api/types.js" */

export class Timeline {
  element = h("div", "timeline");
  /** @type {Map<string, TurnView>} Those that are unfinished, the oldest first. */
  #turns = new Map();
  /** @type {TurnView | null} Holds the latest run of events outside any turn. */
  #loose = null;
  /** @type {Map<string, TurnView>} Where each direct call or approval that is under way is shown. */
  #homes = new Map();
  #agent;
  #path;

  /**
   * @param {string} agent
   * @param {string} path The conversation's.
   */
  constructor(agent, path) {
    this.#agent = agent;
    this.#path = path;
  }

  get isBusy() {
    return this.#turns.size > 0;
  }

  /** What the turn in progress waits for a person to answer. */
  get awaited() {
    return [...this.#turns.values()].find((turn) => turn.awaited)?.awaited ?? null;
  }

  /** @param {LogEvent} event */
  apply(event) {
    const view = event.turn === null ? this.#homeOf(event) : this.#turn(event.turn);
    view.apply(event);
    if (event.turn !== null && !view.isUnfinished) this.#turns.delete(event.turn);
  }

  forgetLive() {
    for (const view of [...this.#turns.values(), ...this.#homes.values()]) view.forgetLive();
  }

  /** @param {string} id */
  #turn(id) {
    let view = this.#turns.get(id);
    if (!view) {
      view = new TurnView(this.#agent, () => request("POST", `${this.#path}/turns/${id}/cancel`));
      this.#turns.set(id, view);
      this.element.append(view.element);
      this.#loose = null;
    }
    return view;
  }

  /** @param {LogEvent} event */
  #homeOf(event) {
    const running = [...this.#turns.values()].find((turn) => turn.isRunning);
    if (event.type === "notice" && running) return running;
    const id = "id" in event ? event.id : "call" in event ? event.call : undefined;
    let view = this.#homes.get(id ?? "") ?? this.#loose;
    if (!view) this.element.append((view = this.#loose = new TurnView(this.#agent, null)).element);
    if (event.type === "call.started" || event.type === "pending.opened") this.#homes.set(id ?? "", view);
    if (event.type === "call.finished" || event.type === "pending.closed") this.#homes.delete(id ?? "");
    return view;
  }
}
