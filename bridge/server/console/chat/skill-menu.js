// The list of skills that a `/` at the start of a message opens. The bridge runs the one that a message names.

import { agentPath, getAll } from "../api/client.js";
import { iconButton } from "../ui/buttons.js";
import { fill, freshId, h } from "../ui/dom.js";
import { report } from "../ui/notices.js";

/** @import { Skill } from "../api/types.js" */
/** @import { Feature } from "./composer.js" */

/** @type {Feature} */
export function skillMenu({ visit, text, tray, tools, changed }) {
  const menu = h("div", {
    id: freshId(),
    class: "skill-menu",
    role: "listbox",
    "aria-label": "Skills",
    hidden: true,
  });
  /** @type {Skill[]} */
  let all = [];
  /** @type {Skill[]} */
  let fitting = [];
  let chosen = 0;
  /** @type {string | undefined} What follows the slash, while the caret is in the first word. */
  let typed;

  function look() {
    const wasTyping = typed !== undefined;
    typed = /^\/([^\s/]*)$/.exec(text.value.slice(0, text.selectionStart))?.[1].toLowerCase();
    // Each time anew, since the agent can save one at any turn.
    if (typed !== undefined && !wasTyping) load().catch(report);
    filter();
  }

  async function load() {
    all = await getAll(agentPath(visit.agent.id, "skills"), visit.signal);
    filter(fitting[chosen]?.name);
  }

  /** @param {string} [kept] The name that is to stay chosen. */
  function filter(kept) {
    /** @param {Skill} skill */
    const place = ({ name }) => typed === undefined ? -1 : name.indexOf(typed);
    fitting = all.filter((skill) => place(skill) >= 0).sort((one, other) => place(one) - place(other));
    menu.hidden = fitting.length === 0;
    fill(
      menu,
      fitting.map((skill) =>
        h(
          "div",
          { id: freshId(), role: "option", onclick: () => take(skill) },
          h("span", "item-name", `/${skill.name}`),
          h("span", "clipped hint", skill.description),
        )
      ),
    );
    choose(Math.max(fitting.findIndex(({ name }) => name === kept), 0));
  }

  /** @param {number} index */
  function choose(index) {
    chosen = index;
    [...menu.children].forEach((option, own) => option.ariaSelected = String(own === chosen));
    text.setAttribute("aria-activedescendant", menu.children[chosen]?.id ?? "");
    menu.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  function close() {
    typed = undefined;
    filter();
  }

  /** @param {Skill} skill */
  function take({ name }) {
    text.setRangeText(`/${name} `, 0, /^\S*[ ]?/.exec(text.value)?.[0].length ?? 0, "end");
    close();
    changed();
  }

  text.setAttribute("aria-controls", menu.id);
  text.ariaAutoComplete = "list";
  text.addEventListener("input", look);
  text.addEventListener("blur", close);
  text.addEventListener("keydown", (event) => {
    if (menu.hidden || event.isComposing || event.shiftKey) return;
    // Enter sends a name that is whole already.
    if (event.key === "Enter" && fitting[chosen].name === typed) return close();
    if (event.key === "Enter" || event.key === "Tab") take(fitting[chosen]);
    else if (event.key === "ArrowDown") choose((chosen + 1) % fitting.length);
    else if (event.key === "ArrowUp") choose((chosen || fitting.length) - 1);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  });
  // The text keeps the focus, and a phone its keyboard.
  menu.addEventListener("mousedown", (event) => event.preventDefault());
  tray.before(menu);
  tools.append(iconButton("slash", "Run a skill", () => {
    if (!/^\/[^\s/]*(\s|$)/.test(text.value)) text.value = text.value ? `/ ${text.value}` : "/";
    text.focus();
    text.setSelectionRange(1, 1);
    look();
    changed();
  }));
  return {
    prepare: close,
  };
}
