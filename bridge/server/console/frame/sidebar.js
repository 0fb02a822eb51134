// The agent, its pages and its conversations.

import { agentPath, getAll } from "../api/client.js";
import { session, signOut } from "../api/session.js";
import { PAGES } from "../pages/index.js";
import { button, iconButton } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { every } from "../ui/page.js";
import { ALL_AGENTS, currentRoute, href } from "./routes.js";
import { logo } from "./sign-in.js";
import { switchTheme } from "./theme.js";

/** @import { Conversation, OpenPending } from "../api/types.js" */
/** @import { IconName } from "../ui/icons.js" */

/** For what happens in other conversations, as through a bot. */
const REFRESH_MS = 15_000;

const CONVERSATIONS_AT_ONCE = 40;

export class Sidebar {
  #head = h("div");
  #pages = h("nav", { class: "nav", "aria-label": "Pages" });
  #list = h("nav", { class: "nav conversations", "aria-label": "Conversations" });
  /** @type {string | undefined | null} Null until something is shown. */
  #agent = null;
  #watching = new AbortController();
  #limit = CONVERSATIONS_AT_ONCE;
  #refreshes = 0;
  #shown = "";

  element = h(
    "aside",
    { class: "sidebar", tabindex: -1, "aria-label": "Menu" },
    h("a", { class: "brand", href: ALL_AGENTS }, logo(), "Gangway"),
    this.#head,
    h("div", "sidebar-scroller", this.#pages, this.#list),
    h(
      "footer",
      "",
      h("span", "muted", session.holder.is_admin ? "Admin key" : "Agent key"),
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("leave", "Sign out", signOut),
    ),
  );

  /**
   * @param {string | undefined} agent
   * @param {string} page
   */
  show(agent, page) {
    if (agent !== this.#agent) this.#switchTo(agent);
    this.#markCurrent(page);
    this.refresh();
  }

  /** A failure leaves the list as it was. The page beside it says what is wrong. */
  async refresh() {
    const [agent, turn, { signal }] = [this.#agent, ++this.#refreshes, this.#watching];
    if (!agent) return;
    /** @type {[Conversation[], OpenPending[]] | null} */
    const found = await Promise.all([
      /** @type {Promise<Conversation[]>} */ (getAll(agentPath(agent, "conversations"), signal)),
      /** @type {Promise<OpenPending[]>} */ (getAll(agentPath(agent, "pending"), signal)),
    ]).catch(() => null);
    if (!found || turn !== this.#refreshes) return;
    this.#showConversations(agent, ...found);
    this.#markCurrent(currentRoute().page ?? "chat");
  }

  /** @param {string | undefined} agent */
  #switchTo(agent) {
    this.#watching.abort();
    this.#watching = new AbortController();
    [this.#agent, this.#limit, this.#shown] = [agent, CONVERSATIONS_AT_ONCE, ""];
    fill(this.#list);
    fill(this.#head, agent !== undefined && agentChip(agent));
    if (agent === undefined) return void fill(this.#pages, pageLink(ALL_AGENTS, "agents", "Agents"));
    fill(this.#pages, PAGES.map(({ name, symbol, label }) => pageLink(href(agent, name), symbol, label)));
    every(REFRESH_MS, this.#watching.signal, () => this.refresh());
  }

  /**
   * @param {string} agent
   * @param {Conversation[]} conversations
   * @param {OpenPending[]} pending
   */
  #showConversations(agent, conversations, pending) {
    const waiting = new Set(pending.map(({ conversation }) => conversation));
    const rows = conversations
      .toSorted((one, other) => Date.parse(other.updated_at) - Date.parse(one.updated_at))
      .slice(0, this.#limit)
      .map(({ id, title }) => ({ id, title: title ?? id, waits: waiting.has(id) }));
    const hasMore = conversations.length > rows.length;
    // Drawing the same again would take the focus from a link.
    const wanted = JSON.stringify([rows, hasMore]);
    if (wanted === this.#shown) return;
    this.#shown = wanted;
    const showMore = () => {
      this.#limit += CONVERSATIONS_AT_ONCE;
      return this.refresh();
    };
    fill(
      this.#list,
      h("h2", "", "Conversations"),
      rows.length === 0 && h("p", "hint", "Your chats will be listed here."),
      rows.map(({ id, title, waits }) =>
        h(
          "a",
          { href: href(agent, "chat", id), title },
          h("span", "clipped", title),
          waits && h("span", { class: "dot warning", role: "img", "aria-label": "waits for an answer" }),
        )
      ),
      hasMore && button("Show more", showMore, { kind: "quiet" }),
    );
  }

  /** @param {string} page */
  #markCurrent(page) {
    const conversation = page === "chat" ? currentRoute().rest.slice(0, 1) : [];
    const current = this.#agent ? href(this.#agent, page, ...conversation) : ALL_AGENTS;
    for (const link of this.element.querySelectorAll(".nav a")) {
      link.ariaCurrent = link.getAttribute("href") === current ? "page" : null;
    }
  }
}

/**
 * @param {string} address
 * @param {IconName} symbol
 * @param {string} label
 */
function pageLink(address, symbol, label) {
  return h("a", { href: address }, icon(symbol), label);
}

/** @param {string} agent */
function agentChip(agent) {
  const parts = [
    h("span", { class: "avatar", "aria-hidden": "true" }, agent[0]),
    h("span", "clipped", agent),
  ];
  if (!session.holder.is_admin) return h("div", "agent-chip", parts);
  const label = `${agent}: switch to another agent`;
  return h(
    "a",
    { class: "agent-chip", href: ALL_AGENTS, title: label, "aria-label": label },
    parts,
    icon("switch"),
  );
}
