// The sidebar beside the page that the address names.

import { agentPath, get, hasCode, request } from "../api/client.js";
import { session } from "../api/session.js";
import { agentsPage } from "../pages/agents.js";
import { PAGES } from "../pages/index.js";
import { button } from "../ui/buttons.js";
import { closeDialogs } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { banner, problem } from "../ui/notices.js";
import { empty, MENU_WANTED, page } from "../ui/page.js";
import { ALL_AGENTS, currentRoute, href } from "./routes.js";
import { Sidebar } from "./sidebar.js";

/** @import { Agent } from "../api/types.js" */

const LAST_AGENT = "gangway.agent";

export function frame() {
  const sidebar = new Sidebar();
  const main = h("main", { tabindex: -1 });
  const skip = h("button", { class: "button skip", onclick: () => main.focus() }, "Skip to the page");
  const scrim = h("button", {
    class: "scrim",
    "aria-label": "Close the menu",
    onclick: () => setMenu(false),
  });
  const element = h("div", "frame", skip, sidebar.element, scrim, main);
  let visit = new AbortController();

  /** @param {boolean} isOpen */
  function setMenu(isOpen) {
    if (main.inert === isOpen) return;
    element.classList.toggle("menu-open", isOpen);
    main.inert = isOpen;
    (isOpen ? sidebar.element : main).focus();
  }

  async function show() {
    visit.abort();
    const { signal } = visit = new AbortController();
    closeDialogs();
    setMenu(false);
    main.ariaBusy = "true";
    const content = await load(signal).catch((error) => [failure(error, show)]);
    if (signal.aborted) return;
    main.ariaBusy = null;
    fill(main, content);
    document.title = `${main.querySelector("h1")?.textContent} · Gangway`;
    // On a touch screen, the keyboard would cover the page.
    const wanted = matchMedia("(pointer: fine)").matches ? main.querySelector("[data-first-focus]") : null;
    (wanted instanceof HTMLElement ? wanted : main.querySelector("h1"))?.focus({ preventScroll: true });
  }

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const isAdmin = session.holder.is_admin;
    const route = currentRoute();
    const own = session.holder.agent;
    if (own !== null && route.agent !== own) history.replaceState(null, "", href(own, "chat"));
    const { agent: id, page: name = "chat", rest } = currentRoute();
    sidebar.show(id, name);
    if (id === undefined) return [await agentsPage(signal)];
    /** @type {Agent} */
    const agent = await get(agentPath(id), { signal }).catch((error) => {
      localStorage.removeItem(LAST_AGENT);
      throw error;
    });
    localStorage.setItem(LAST_AGENT, id);
    const found = PAGES.find((known) => known.name === name);
    if (!found) {
      return [
        page({ title: "Not found" }, empty("search", "There is no such page", "Choose one from the menu.")),
      ];
    }
    const content = await found.render({
      agent,
      isAdmin,
      rest,
      signal,
      reload: show,
      refreshSidebar: () => sidebar.refresh(),
    });
    if (agent.suspended) content.querySelector(".top-bar")?.after(suspension(agent, show));
    return [content];
  }

  addEventListener("hashchange", show);
  addEventListener(MENU_WANTED, () => setMenu(true));
  addEventListener("resize", () => scrim.checkVisibility() || setMenu(false));
  element.addEventListener("keydown", (event) => event.key === "Escape" && setMenu(false));
  // A link to the page that is open changes no address, and so needs this.
  sidebar.element.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a")?.hash === location.hash) show();
  });
  const lastAgent = localStorage.getItem(LAST_AGENT);
  if (location.hash === "") history.replaceState(null, "", lastAgent ? href(lastAgent, "chat") : ALL_AGENTS);
  show();
  return element;
}

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
function failure(error, retry) {
  if (!hasCode(error, "no_such_agent")) {
    return page({ title: "This page did not load" }, problem(error, button("Try again", retry)));
  }
  const back = h("a", { class: "button", href: ALL_AGENTS }, "See all agents");
  return page(
    { title: "Not found" },
    empty("agents", "There is no such agent", "It may have been deleted.", back),
  );
}

/**
 * Only the admin gets this far with a suspended agent.
 * @param {Agent} agent
 * @param {() => unknown} reload
 */
function suspension(agent, reload) {
  const resume = button("Resume", async () => {
    await request("PATCH", agentPath(agent.id), { body: { suspended: false } });
    await reload();
  });
  const text = "This agent is suspended. Its messages, calls and keys are refused.";
  return h("div", "page-notice", banner("warning", "alert", text, resume));
}
