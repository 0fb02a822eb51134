// The settings that the page offers, and how each kind is typed in.

import { h } from "../ui/dom.js";
import { input, listItems, select } from "../ui/form.js";

/**
 * @typedef {object} Kind
 * @property {() => HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} control
 * @property {(value: unknown) => string} show
 * @property {(text: string) => unknown} read Null follows the default.
 * @property {boolean} [isWide]
 */

/** @typedef {{ name: string, label: string, kind: Kind, hint?: string }} Setting */

/** @type {Kind} */
const WORD = { control: input, show: (value) => String(value ?? ""), read: (text) => text.trim() || null };

/** @type {Kind} */
const NUMBER = {
  ...WORD,
  control: () => input({ type: "number", min: 0, step: "any", placeholder: "No limit" }),
  read: (text) => text === "" ? null : Number(text),
};

/** @type {Kind} */
const PROSE = { ...WORD, control: () => h("textarea", { rows: 5 }), read: (text) => text, isWide: true };

/** @type {Kind} */
const SOURCE = { ...PROSE, control: () => h("textarea", { class: "mono", rows: 8, spellcheck: "false" }) };

/** @type {Kind} */
const LIST = {
  control: input,
  show: (value) => Array.isArray(value) ? value.join(", ") : "",
  read: listItems,
};

const NO_SERVICES = "none";

/**
 * No list differs from an empty one, which therefore has a word.
 * @type {Kind}
 */
const SERVICES = {
  control: () => input({ placeholder: "Those that it has credentials for" }),
  show: (value) => Array.isArray(value) ? value.join(", ") || NO_SERVICES : "",
  read: (text) => {
    const names = listItems(text);
    return names.length === 0 ? null : names.filter((name) => name.toLowerCase() !== NO_SERVICES);
  },
};

/** @type {Kind} */
const JSON_LIST = {
  control: () => h("textarea", { class: "mono", rows: 3, spellcheck: "false" }),
  show: (value) =>
    Array.isArray(value) && value.length > 0
      ? `[\n  ${value.map((item) => JSON.stringify(item)).join(",\n  ")}\n]`
      : "",
  read: (text) => JSON.parse(text.trim() || "[]"),
  isWide: true,
};

/** @type {Kind} */
const PRESET = {
  ...WORD,
  control: () =>
    select({
      "read-only": "Read-only: changes nothing",
      ask: "Ask: asks before writing or running",
      workspace: "Workspace: asks before running",
      sandbox: "Sandbox: asks before acting outside",
      full: "Full: never asks",
    }),
};

/** @type {{ title: string, text: string, isAdmins: boolean, settings: Setting[] }[]} */
export const GROUPS = [
  {
    title: "Behaviour",
    text: "Changes apply from the next turn.",
    isAdmins: false,
    settings: [
      { name: "model", label: "Model", kind: WORD, hint: "As `provider/name`." },
      { name: "timezone", label: "Time zone", kind: WORD, hint: "In which the model is told the time." },
      {
        name: "instructions",
        label: "Instructions",
        kind: PROSE,
        hint: "Who the agent is, and how it should answer.",
      },
      {
        name: "tools_md",
        label: "TOOLS.md",
        kind: SOURCE,
        hint: "Notes on its tools and its computer: hosts, paths, habits.",
      },
    ],
  },
  {
    title: "Permissions",
    text: "In a list, `*` stands for anything, and a leading `!` removes a tool or a model.",
    isAdmins: true,
    settings: [
      { name: "permissions", label: "Preset", kind: { ...PRESET, isWide: true } },
      { name: "tools", label: "Tools", kind: LIST },
      { name: "models", label: "Models that its user may choose", kind: LIST },
      { name: "egress_allow", label: "Hosts that it may reach", kind: LIST },
      { name: "egress_deny", label: "Hosts that it may not", kind: LIST },
      {
        name: "integrations",
        label: "Integrations",
        kind: SERVICES,
        hint: "Such as `github, google_*`, or `none`.",
      },
      {
        name: "granted_tools",
        label: "Tools on the operator’s credentials",
        kind: LIST,
        hint: "Such as `github_list_*`. They reach all that the account does.",
      },
      {
        name: "rules",
        label: "Rules",
        kind: JSON_LIST,
        hint: 'Such as `[{"tool": "terminal", "match": "git status *", "decision": "allow"}]`.',
      },
    ],
  },
  {
    title: "Limits",
    text: "They apply at once.",
    isAdmins: true,
    settings: [
      { name: "daily_tokens", label: "Tokens a day", kind: NUMBER },
      { name: "messages_per_minute", label: "Messages a minute", kind: NUMBER },
      { name: "max_rounds", label: "Rounds in a turn", kind: NUMBER },
      { name: "max_timeout", label: "Seconds for a command", kind: NUMBER },
      { name: "memory_mb", label: "Memory, in MB", kind: NUMBER },
      { name: "disk_mb", label: "Disk, in MB", kind: NUMBER },
      { name: "cpus", label: "Processors", kind: NUMBER },
      { name: "pids", label: "Processes and threads", kind: NUMBER },
    ],
  },
];
