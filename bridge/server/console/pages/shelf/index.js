// The two pages of what an agent keeps. Each has a tab for each kind, named in its address.

import { href } from "../../frame/routes.js";
import { h } from "../../ui/dom.js";
import { page } from "../../ui/page.js";
import { profiles, skills } from "./documents.js";
import { memories } from "./memories.js";
import { schedules } from "./schedules.js";
import { tasks } from "./tasks.js";

/** @import { Visit } from "../index.js" */

export const libraryPage = tabbed("Library", { Memories: memories, Skills: skills, Profiles: profiles });

export const agendaPage = tabbed("Agenda", { Tasks: tasks, Schedules: schedules });

/**
 * @param {string} title
 * @param {Record<string, (visit: Visit) => Promise<HTMLElement>>} tabs
 */
function tabbed(title, tabs) {
  const labels = Object.keys(tabs);
  return /** @param {Visit} visit */ async (visit) => {
    const current = labels.find((label) => label.toLowerCase() === visit.rest[0]) ?? labels[0];
    const links = labels.map((label) =>
      h("a", {
        href: href(visit.agent.id, title.toLowerCase(), label.toLowerCase()),
        "aria-current": label === current && "page",
      }, label)
    );
    const element = page({ title }, await tabs[current](visit));
    element.querySelector(".top-bar")?.after(h("nav", { class: "tabs", "aria-label": title }, links));
    return element;
  };
}
