// One reply of the model, from its first word to the stored whole.

import { GrowingMarkdown } from "../markdown/render.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

/** The least time between two paints. */
const PAINT_MS = 50;

/** A very long text is painted less often, so that painting takes at most this share of the time. */
const PAINT_SHARE = 0.1;

const MAX_REASONING_CHARACTERS = 100_000;

export class ReplyView {
  #markdown = new GrowingMarkdown();
  #thoughts = h("p");
  #reasoning = h(
    "details",
    { class: "reasoning", hidden: true },
    h("summary", "", "Reasoning", icon("chevron")),
    this.#thoughts,
  );
  #text = "";
  #thought = "";
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #pauseMs = PAINT_MS;

  element = h("div", "reply", this.#reasoning, this.#markdown.element);

  /** @param {string} text */
  addText(text) {
    this.#text += text;
    this.#timer ??= setTimeout(() => this.#paint(true), this.#pauseMs);
  }

  /** @param {string} text */
  addReasoning(text) {
    this.#thought = (this.#thought + text).slice(-MAX_REASONING_CHARACTERS);
    this.#timer ??= setTimeout(() => this.#paint(true), this.#pauseMs);
  }

  /** @param {string} text */
  finish(text) {
    this.#text = text;
    this.#paint(false);
    this.element.hidden = text.trim() === "" && this.#reasoning.hidden;
  }

  /** @param {boolean} isUnfinished */
  #paint(isUnfinished) {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const start = performance.now();
    this.#reasoning.hidden = this.#thought.trim() === "";
    if (this.#thoughts.textContent !== this.#thought) this.#thoughts.textContent = this.#thought;
    this.#markdown.show(this.#text, isUnfinished);
    this.#pauseMs = Math.max(PAINT_MS, (performance.now() - start) / PAINT_SHARE);
  }
}
