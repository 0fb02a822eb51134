// The chat page. Its address ends with the conversation's id, which a new one gets at its first message.

import { randomHex } from "../api/client.js";
import { href } from "../frame/routes.js";
import { button, iconButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { field, input } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { banner, problem } from "../ui/notices.js";
import { topBar } from "../ui/page.js";
import { Chat } from "./chat.js";
import { composer } from "./composer.js";
import { scroller } from "./scroller.js";

/** @import { Visit } from "../pages/index.js" */
/** @import { IconName } from "../ui/icons.js" */

/** @type {[IconName, string][]} */
const SUGGESTIONS = [
  ["terminal", "What is installed on your computer?"],
  ["image", "Build a small web page, serve it, and show me a screenshot"],
  ["usage", "Write a script that finds the primes below 1,000, and send me the list"],
];

/** @param {Visit} visit */
export async function chatPage(visit) {
  const { agent, rest, signal } = visit;
  const id = rest[0] ?? `chat-${randomHex(6)}`;
  const chat = new Chat(agent.id, id, signal);
  if (rest.length > 0) await chat.refresh();
  chat.open();

  const element = h("div", "page chat");
  const [title, connection, log] = [h("span"), h("div", "stack"), h("div")];
  const actions = h(
    "div",
    "actions",
    iconButton("edit", "Rename", () => rename(chat)),
    iconButton("trash", "Delete the conversation", () => remove(chat)),
  );
  const earlier = button("Show earlier messages", () => chat.showEarlier(), { kind: "quiet" });
  const greeting = welcome((words) => writing.suggest(words));
  const view = scroller(h("div", "column", earlier, greeting, log), signal);
  const writing = composer(visit, chat, element, view.toEnd);
  const reconnecting = banner(
    "plain",
    "refresh",
    "Reconnecting to the bridge. The agent works on meanwhile.",
  );
  writing.notices.append(connection);
  const parent = chat.conversation?.parent;
  if (parent) {
    const back = h("a", { class: "button", href: href(agent.id, "chat", parent) }, "Go back");
    writing.notices.append(banner("plain", "agents", "This is the work of a sub-agent.", back));
  }
  let wasAwaiting = false;

  function update() {
    const { conversation, timeline } = chat;
    title.textContent = conversation ? conversation.title ?? id : "New chat";
    document.title = `${timeline.awaited ? "● " : ""}${title.textContent} · Gangway`;
    actions.hidden = !conversation || Boolean(parent);
    if (chat.isLoaded && log.firstChild !== timeline.element) {
      if (log.firstChild) view.holdPlace();
      fill(log, timeline.element);
    }
    earlier.hidden = !chat.hasEarlier || !log.firstChild;
    greeting.hidden = !chat.isLoaded || timeline.element.hasChildNodes();
    fill(
      connection,
      chat.failure
        ? problem(chat.failure, button("Try again", visit.reload))
        : chat.isReconnecting && reconnecting,
    );
    // The button that had the focus went away with its card.
    const hasLostFocus = wasAwaiting && !timeline.awaited && document.activeElement === document.body;
    if (hasLostFocus && matchMedia("(pointer: fine)").matches) writing.focus();
    wasAwaiting = timeline.awaited !== null;
    writing.update();
  }

  chat.addEventListener("change", update, { signal });
  chat.addEventListener("gone", () => location.replace(href(agent.id, "chat")), { signal });
  chat.addEventListener("news", () => {
    if (chat.conversation) history.replaceState(null, "", href(agent.id, "chat", id));
    visit.refreshSidebar();
  }, { signal });
  update();
  return fill(
    element,
    topBar(title, actions),
    view.element,
    h("div", "chat-foot", view.jump, writing.element),
  );
}

/** @param {(words: string) => void} suggest */
function welcome(suggest) {
  const suggestions = SUGGESTIONS.map(([symbol, words]) =>
    h("button", { type: "button", class: "suggestion", onclick: () => suggest(words) }, icon(symbol), words)
  );
  const text = "Your agent has a Linux computer of its own, with a terminal, files and a browser.";
  return h(
    "div",
    "welcome",
    h("h2", "", "What shall we work on?"),
    h("p", "muted", text),
    h("div", "suggestions", suggestions),
  );
}

/** @param {Chat} chat */
function rename(chat) {
  const title = input({
    value: chat.conversation?.title,
    required: true,
    maxlength: 200,
    spellcheck: "true",
  });
  const asked = ask({
    title: "Rename",
    fields: [field("Title", title)],
    action: "Save",
    run: () => chat.change({ title: title.value }),
  });
  title.select();
  return asked;
}

/** @param {Chat} chat */
function remove(chat) {
  const text = "Its messages are gone for good, and its turns are stopped. The agent’s files stay.";
  return ask({
    title: "Delete this conversation?",
    text,
    action: "Delete",
    isDangerous: true,
    run: () => chat.delete(),
  });
}
