// How each tool's calls are named in a line. A tool that is not listed shows under its own name.

/** @import { Arguments } from "../api/types.js" */
/** @import { IconName } from "../ui/icons.js" */

const MAX_SUBJECT_CHARACTERS = 300;

/** @type {Record<string, [symbol: IconName, label: string, ...subject: string[]]>} */
const TOOLS = {
  terminal: ["terminal", "Terminal", "command"],
  process: ["terminal", "Process", "action", "id"],
  repl: ["terminal", "Run code", "code"],
  file_read: ["file", "Read", "file_path"],
  file_write: ["edit", "Write", "file_path"],
  file_edit: ["edit", "Edit", "file_path"],
  file_patch: ["edit", "Patch"],
  notebook_edit: ["edit", "Edit notebook", "file_path"],
  file_list: ["folder", "List", "directory_path"],
  glob: ["search", "Find files", "pattern", "path"],
  find_file: ["search", "Find files", "query", "path"],
  grep: ["search", "Search files", "pattern", "path"],
  lsp: ["search", "Look up", "action", "file_path"],
  git: ["branch", "Git", "action", "remote", "branch", "message"],
  http_request: ["globe", "Request", "method", "url"],
  web_search: ["search", "Search the web", "query"],
  web_fetch: ["globe", "Fetch", "url"],
  web_browse: ["globe", "Browse", "url"],
  web_scrape: ["globe", "Scrape", "url", "selector"],
  web_snapshot: ["globe", "Outline page", "url"],
  web_click_extract: ["globe", "Use page", "url"],
  web_screenshot: ["image", "Screenshot", "url"],
  preview: ["link", "Preview", "port"],
  ask_user: ["question", "Ask", "question"],
  notify_user: ["info", "Notify", "text"],
  send_file: ["attach", "Send", "file_path"],
  memory: ["book", "Memory", "action", "name"],
  skill: ["slash", "Skill", "action", "name", "args"],
  subagent: ["agents", "Sub-agent", "task"],
  subagent_profile: ["agents", "Profile", "action", "name"],
  task: ["done", "Tasks", "action", "id", "status"],
  plan: ["plan", "Plan", "action"],
  cron: ["clock", "Schedule", "action", "name", "schedule", "at"],
  brief: ["file", "Summarise", "file_path"],
  describe_image: ["image", "Look at", "file_path"],
  config: ["settings", "Read its settings"],
  sleep: ["clock", "Wait", "seconds"],
  structured_output: ["tool", "Hand in the output"],
  tool_search: ["tool", "Find tools", "query"],
};

/**
 * @param {string} tool
 * @param {Arguments} values
 */
export function describeCall(tool, values) {
  const [symbol, label, ...names] = Object.hasOwn(TOOLS, tool)
    ? TOOLS[tool]
    : [/** @type {const} */ ("tool"), tool, ...Object.keys(values)];
  const words = names.map((name) => values[name]).filter((value) =>
    ["string", "number"].includes(typeof value)
  );
  return { symbol, label, subject: words.join(" ").slice(0, MAX_SUBJECT_CHARACTERS).replace(/\s+/g, " ") };
}

/**
 * What a call that succeeded changed in files, or found changed.
 * @param {string} tool
 * @param {Arguments} values
 * @param {import("../api/types.js").Result} result
 */
export function diffOf(tool, values, { content, details }) {
  if (tool === "file_edit" || tool === "notebook_edit") return /^@@ .*/ms.exec(content)?.[0] ?? null;
  const patch = tool === "file_patch" || tool === "git" ? details.patch ?? values.patch : null;
  return typeof patch === "string" && patch !== "" ? patch : null;
}
