// Tokens and sandbox time, by day and by model.

import { agentPath, get } from "../api/client.js";
import { h } from "../ui/dom.js";
import { compact, duration, totalTokens } from "../ui/format.js";
import { empty, page, section, stat } from "../ui/page.js";
import { table } from "../ui/table.js";

/** @import { DailyUsage, List } from "../api/types.js" */
/** @import { Visit } from "./index.js" */

const DAYS = 30;

const DAY_MS = 24 * 60 * 60 * 1000;

const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {Visit} visit */
export async function usagePage({ agent, signal }) {
  /** @type {List<DailyUsage>} */
  const { data } = await get(agentPath(agent.id, "usage", "daily"), { query: { days: DAYS }, signal });
  if (data.length === 0) {
    const text = "Tokens and sandbox time show here once the agent has done some work.";
    return page(
      { title: "Usage" },
      h("div", "card", empty("usage", `Nothing in the last ${DAYS} days`, text)),
    );
  }
  const days = Array.from({ length: DAYS }, (_, index) => {
    const date = new Date(Date.now() - (DAYS - 1 - index) * DAY_MS);
    const lines = data.filter(({ day }) => date.toISOString().startsWith(day));
    return { label: DAY.format(date), tokens: sum(lines, totalTokens) };
  });
  const [today, budget, note] = [days[DAYS - 1].tokens, agent.daily_tokens, `in ${DAYS} days`];
  const models = [...Map.groupBy(data.filter(({ model }) => model !== null), ({ model }) => model).values()];
  /** @type {(count: (line: DailyUsage) => number) => (lines: DailyUsage[]) => string} */
  const total = (count) => (lines) => sum(lines, count).toLocaleString();
  return page(
    { title: "Usage" },
    h(
      "div",
      "stats",
      stat(
        "Tokens today",
        compact(today),
        budget ? { share: today / budget, note: `of ${compact(budget)}` } : { note: "no daily limit" },
      ),
      stat("Tokens", compact(sum(data, totalTokens)), { note }),
      stat("Replies", compact(sum(data, (line) => line.replies)), { note }),
      stat("Sandbox time", duration(sum(data, (line) => line.sandbox_seconds)), { note }),
    ),
    section({ title: "Tokens by day", text: "A day starts at midnight UTC, as budgets do." }, chart(days)),
    models.length > 0 && section(
      { title: "By model" },
      table([
        { title: "Model", kind: "main", cell: ([{ model }]) => h("span", "clipped", model) },
        { title: "Replies", kind: "number", isOptional: true, cell: total((line) => line.replies) },
        { title: "Input", kind: "number", isOptional: true, cell: total((line) => line.input_tokens) },
        {
          title: "Cache read",
          kind: "number",
          isOptional: true,
          cell: total((line) => line.cache_read_tokens),
        },
        {
          title: "Cache write",
          kind: "number",
          isOptional: true,
          cell: total((line) => line.cache_write_tokens),
        },
        { title: "Output", kind: "number", isOptional: true, cell: total((line) => line.output_tokens) },
        { title: "Tokens", kind: "number", cell: total(totalTokens) },
      ], models.toSorted((one, other) => sum(other, totalTokens) - sum(one, totalTokens))),
    ),
  );
}

/** @param {{ label: string, tokens: number }[]} days */
function chart(days) {
  const most = Math.max(1, ...days.map(({ tokens }) => tokens));
  const bars = days.map(({ label, tokens }) => {
    const text = `${label}: ${tokens.toLocaleString()} tokens`;
    const bar = h("li", { title: text }, h("span", "unseen", text));
    bar.style.setProperty("--share", String(tokens / most));
    return bar;
  });
  const axis = h(
    "div",
    { class: "axis", "aria-hidden": "true" },
    h("span", "", days[0].label),
    h("span", "", "Today"),
  );
  return h(
    "div",
    "card chart",
    h("div", { class: "axis", "aria-hidden": "true" }, compact(most)),
    h("ol", "", bars),
    axis,
  );
}

/**
 * @param {DailyUsage[]} lines
 * @param {(line: DailyUsage) => number} count
 */
function sum(lines, count) {
  return lines.reduce((total, line) => total + count(line), 0);
}
