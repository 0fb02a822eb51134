// Where a message is written. All but its text and its two buttons is a feature.

import { randomHex } from "../api/client.js";
import { iconButton, whileBusy } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { problem } from "../ui/notices.js";
import { attachments } from "./attachments.js";
import { autoApprove } from "./auto-approve.js";
import { checklist } from "./checklist.js";
import { draftOf } from "./draft.js";
import { modelPicker } from "./model-picker.js";
import { planState } from "./plan-state.js";
import { skillMenu } from "./skill-menu.js";

/** @import { Visit } from "../pages/index.js" */
/** @import { Chat } from "./chat.js" */

/** @typedef {{ text: string, [field: string]: unknown }} Message The body of `POST C/messages`. */

/**
 * What a feature can build on.
 * @typedef {object} Parts
 * @property {Visit} visit
 * @property {Chat} chat
 * @property {HTMLTextAreaElement} text A feature that takes a key press calls `preventDefault`.
 * @property {HTMLElement} notices Above the box.
 * @property {HTMLElement} tray In the box, above the text.
 * @property {HTMLElement} tools In the box, below the text.
 * @property {HTMLElement} dropArea
 * @property {ReturnType<typeof draftOf>} draft
 * @property {() => void} changed To call when there may be more or less to send.
 */

/**
 * @typedef {object} Hooks
 * @property {() => boolean} [hasContent] Whether there is something to send even without text.
 * @property {(message: Message) => void | Promise<() => void>} [prepare] What it gives runs once the message is sent.
 * @property {() => void} [update] The chat's state may have changed.
 */

/** @typedef {(parts: Parts) => Hooks} Feature */

/** @type {Feature[]} */
const FEATURES = [attachments, skillMenu, modelPicker, autoApprove, planState, checklist];

/**
 * @param {Visit} visit
 * @param {Chat} chat
 * @param {HTMLElement} dropArea
 * @param {() => void} onSent
 */
export function composer(visit, chat, dropArea, onSent) {
  const draft = draftOf(() => `${visit.agent.id}/${chat.conversation?.id ?? ""}`);
  const text = h(
    "textarea",
    { rows: 1, "aria-label": "Message", "data-first-focus": true, oninput: changed },
    draft.get("text"),
  );
  const [notices, failure, tray, tools] = [
    h("div", "stack"),
    h("div", "form-failure"),
    h("div"),
    h("div", "tools"),
  ];
  const send = h("button", { class: "icon-button send", title: "Send", "aria-label": "Send" }, icon("up"));
  const stop = iconButton("stop", "Stop", async () => {
    await chat.stop();
    text.focus({ preventScroll: true });
  });
  stop.classList.add("stop");
  const box = h("form", "composer-box", tray, text, h("div", "composer-row", tools, stop, send));
  const features = FEATURES.map((feature) =>
    feature({ visit, chat, text, notices, tray, tools, dropArea, draft, changed })
  );
  /** A message whose fate is unknown is sent again under the same key, and so cannot arrive twice. */
  let unconfirmed = { json: "", key: "" };

  function hasContent() {
    return text.value.trim() !== "" || features.some((feature) => feature.hasContent?.());
  }

  function changed() {
    draft.set("text", text.value);
    update();
  }

  function update() {
    const { awaited, isBusy } = chat.timeline;
    text.placeholder = awaited?.kind === "question"
      ? "Answer the question"
      : awaited
      ? "Or say what to do instead"
      : isBusy
      ? "Queue another message"
      : "Message your agent";
    // A sub-agent takes its orders from its parent.
    box.hidden = Boolean(chat.conversation?.parent);
    stop.hidden = !isBusy;
    send.disabled = !hasContent();
    send.hidden = isBusy && send.disabled;
    features.forEach((feature) => feature.update?.());
  }

  async function submit() {
    const typed = text.value;
    /** @type {Message} */
    const message = { text: typed.trim() };
    const cleanups = await Promise.all(features.map((feature) => feature.prepare?.(message)));
    const json = JSON.stringify(message);
    if (json !== unconfirmed.json) unconfirmed = { json, key: randomHex(16) };
    await chat.send(message, unconfirmed.key);
    unconfirmed = { json: "", key: "" };
    // The user may have typed on meanwhile.
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
    cleanups.forEach((cleanup) => cleanup?.());
    changed();
    onSent();
  }

  box.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(failure);
    if (hasContent()) whileBusy(send, submit, (error) => fill(failure, problem(error)));
  });
  text.addEventListener("keydown", (event) => {
    // A touch keyboard has no other way to a new line.
    const isTouch = matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.defaultPrevented || isTouch) {
      return;
    }
    event.preventDefault();
    box.requestSubmit();
  });
  // A new conversation's draft moves to its name as soon as it has one.
  chat.addEventListener("news", changed, { signal: visit.signal });
  update();
  return {
    element: h("div", "composer", notices, failure, box),
    notices,
    update,
    focus: () => text.focus({ preventScroll: true }),
    /** @param {string} words */
    suggest(words) {
      text.value = words;
      text.focus();
      changed();
    },
  };
}
