// One call in the timeline: a line, a glimpse of what it did, and everything when opened.

import { href } from "../frame/routes.js";
import { safeUrl } from "../markdown/inline.js";
import { codeBlock, diffBlock } from "../ui/code.js";
import { fill, h, oncePerFrame, outsideLink } from "../ui/dom.js";
import { briefMoment, duration } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { picturesOf } from "../ui/pictures.js";
import { describeCall, diffOf } from "./tools.js";

/** @import { Arguments, Result } from "../api/types.js" */

/** Of a running call. Its result has what the model saw. */
const MAX_OUTPUT_CHARACTERS = 50_000;

const GLIMPSE_LINES = 5;
const GLIMPSE_CHARACTERS = 1000;

/** An argument longer than this gets a block of its own. */
const MAX_INLINE_CHARACTERS = 80;

/** A call quicker than this does not show its time. */
const NOTABLE_SECONDS = 0.5;

/** What these print is worth seeing unasked. */
const TALKATIVE = ["terminal", "repl", "process", "subagent"];

/** What each does is shown by another event, which says all unless the call fails. */
const SHOWN_OTHERWISE = ["ask_user", "notify_user", "send_file", "plan", "structured_output", "task"];

export class CallView {
  #status = h("span", "call-status", h("span", { class: "spinner", role: "img", "aria-label": "running" }));
  #body = h("div", "call-body");
  #outcome = h("div");
  #glimpse = h("pre", { class: "glimpse", hidden: true });
  #output = "";
  /** @type {Result | null} */
  #result = null;
  #paintSoon = oncePerFrame(() => this.#paint());
  #agent;
  #started;
  #details;

  /**
   * @param {string} agent
   * @param {{ tool: string, arguments: Arguments, at: string }} started
   */
  constructor(agent, started) {
    this.#agent = agent;
    this.#started = started;
    const { symbol, label, subject } = describeCall(started.tool, started.arguments);
    const line = [
      icon(symbol),
      h("span", "call-label", label),
      h("code", "clipped", subject),
      this.#status,
      icon("chevron"),
    ];
    this.#details = h("details", { ontoggle: () => this.#paint() }, h("summary", "", line), this.#body);
    this.element = h(
      "div",
      { class: "call", hidden: SHOWN_OTHERWISE.includes(started.tool) },
      this.#details,
      this.#glimpse,
    );
  }

  get tool() {
    return this.#started.tool;
  }

  /** @param {string} text */
  addOutput(text) {
    this.#output = (this.#output + text).slice(-MAX_OUTPUT_CHARACTERS);
    this.#paintSoon();
  }

  forgetOutput() {
    this.#output = "";
  }

  /**
   * @param {Result} result
   * @param {string} at
   */
  finish(result, at) {
    const { tool, arguments: values } = this.#started;
    [this.#result, this.#output] = [result, ""];
    const seconds = (Date.parse(at) - Date.parse(this.#started.at)) / 1000;
    fill(
      this.#status,
      seconds >= NOTABLE_SECONDS && h("span", "wide-only", duration(seconds)),
      result.is_error ? h("span", "failed", failureOf(result)) : [icon("check"), h("span", "unseen", "done")],
    );
    if (result.is_error) this.element.hidden = false;
    const diff = result.is_error ? null : diffOf(tool, values, result);
    if (diff) this.element.append(diffBlock(diff));
    const pictures = picturesOf(result, tool === "web_screenshot" ? "Screenshot" : "Picture");
    if (pictures.length > 0) this.element.append(h("div", "call-yield", pictures));
    const url = tool === "preview" ? safeUrl(result.details.url) : null;
    if (url) this.element.append(previewLink(url, String(result.details.expires_at)));
    const { conversation } = result.details ?? {};
    if (tool === "subagent" && typeof conversation === "string") {
      const link = h("a", { href: href(this.#agent, "chat", conversation) }, icon("chat"), "See what it did");
      this.element.append(h("div", "call-yield", link));
    }
    this.#paint();
  }

  #paint() {
    const text = this.#result?.content ?? plain(this.#output);
    const isNotable = !this.#result || this.#result.is_error || TALKATIVE.includes(this.#started.tool);
    this.#glimpse.textContent = text.trimEnd().slice(-GLIMPSE_CHARACTERS).split("\n").slice(-GLIMPSE_LINES)
      .join("\n");
    this.#glimpse.hidden = this.#details.open || !isNotable || text.trim() === "";
    // A long conversation has many calls, and few are ever opened.
    if (!this.#details.open) return;
    if (!this.#body.hasChildNodes()) fill(this.#body, argumentBlocks(this.#started.arguments), this.#outcome);
    fill(this.#outcome, text !== "" && codeBlock(text, this.#result ? "result" : "output"));
    if (!this.#result) this.#outcome.querySelector("pre")?.scrollTo(0, Number.MAX_SAFE_INTEGER);
  }
}

/**
 * @param {string} url
 * @param {string} expiry
 */
function previewLink(url, expiry) {
  const life = `${Date.parse(expiry) > Date.now() ? "Until" : "Expired"} ${briefMoment(expiry)}`;
  const link = outsideLink(url, icon("link"), "Open the preview");
  return h("div", "call-yield", link, h("span", "spacer"), h("span", "hint", life));
}

/** @param {Result} result */
function failureOf({ details }) {
  if (details.outcome === "exited") return `Exit ${details.exit_code}`;
  return details.outcome === "timed_out"
    ? "Timed out"
    : details.outcome === "cancelled"
    ? "Stopped"
    : "Failed";
}

/** @param {Arguments} values */
function argumentBlocks(values) {
  const [facts, blocks] = [h("dl", "facts"), /** @type {HTMLElement[]} */ ([])];
  for (const [name, value] of Object.entries(values)) {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    if (text.length > MAX_INLINE_CHARACTERS || text.includes("\n")) blocks.push(codeBlock(text, name));
    else facts.append(h("dt", "", name), h("dd", "", text));
  }
  return [facts, ...blocks];
}

/**
 * Output without its colours, and with only the last state of a line that redraws itself.
 * @param {string} output
 */
function plain(output) {
  // deno-lint-ignore no-control-regex -- The escape character is what it looks for.
  const lines = output.replace(/\x1b\[[0-9;?]{0,32}[A-Za-z]/g, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}
