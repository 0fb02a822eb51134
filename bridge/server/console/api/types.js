// What the console reads of the API's types. /openapi.json has all of each.

/**
 * @template T
 * @typedef {{ data: T[], next: string | number | null }} List
 */

/** @typedef {{ is_admin: boolean, agent: string | null }} KeyHolder */

/**
 * @typedef {{
 *   id: string, created_at: string, model: string | null, permissions: string, suspended: boolean,
 *   memory_mb: number, disk_mb: number, pids: number, cpus: number, daily_tokens: number | null,
 *   overrides: Record<string, unknown>, [setting: string]: unknown,
 * }} Agent
 */

/**
 * @typedef {{
 *   state: "none" | "running" | "stopped", container: string | null, pending_image?: string,
 *   usage: Record<"memory_bytes" | "disk_bytes" | "pids" | "cpu_seconds", number | null> | null,
 * }} Sandbox
 */

/** @typedef {{ id: string, is_default: boolean }} Model */

/**
 * @typedef {{
 *   id: string, title: string | null, updated_at: string, last_seq: number, auto_approve: boolean,
 *   plan: { text: string | null } | null, parent: string | null,
 * }} Conversation
 */

/** @typedef {Record<"input_tokens" | "output_tokens" | "cache_read_tokens" | "cache_write_tokens", number>} Tokens */

/** @typedef {Tokens & { day: string, model: string | null, replies: number, sandbox_seconds: number }} DailyUsage */

/** @typedef {Record<string, unknown>} Arguments */

/**
 * @template [Details=Record<string, unknown>]
 * @typedef {{
 *   content: string, is_error: boolean, images: { media_type: string, data: string }[], details: Details,
 * }} Result
 */

/** @typedef {{ id: string, summary: string, call: string | null, tool: string, expires_at: string }} Waiting */

/**
 * @typedef {Waiting & {
 *   kind: "approval", cause: "preset" | "rule" | "unclear" | "admin_rule" | "plan", detail: string | null,
 *   diff: string | null, warning: string | null, always: string[], never: string[],
 * }} Approval
 */

/** @typedef {Waiting & { kind: "question", question: string, choices: string[] }} Question */

/** @typedef {Approval | Question} Pending */

/** @typedef {Pending & { conversation: string | null }} OpenPending */

/**
 * @typedef {{
 *   id: string, outcome: "allowed" | "denied" | "answered" | "expired" | "cancelled",
 *   decision: string | null, answer: string | null, by: string | null,
 * }} Closing
 */

/**
 * A profile is the same, without the last two.
 * @typedef {{
 *   name: string, source: "bundled" | "operator" | "agent", description: string, content: string,
 *   tools: string[] | null, model: string | null, user_only?: boolean, folder?: string | null,
 * }} Skill
 */

/**
 * @typedef {{
 *   id: string, title: string, label: string | null, status: "pending" | "in_progress" | "completed" | "cancelled",
 * }} TaskLine
 */

/**
 * @typedef {TaskLine & {
 *   description: string, dependencies: string[], owner: string | null, output: string,
 *   conversation: string | null, updated_at: string,
 * }} Task
 */

/**
 * @typedef {{
 *   id: string, name: string, prompt: string, schedule: string | null, timezone: string, grace_seconds: number,
 *   conversation: string, enabled: boolean, next_run: string | null,
 *   last_run: {
 *     at: string, status: "running" | "succeeded" | "failed" | "cancelled" | "missed", reason: string | null,
 *   } | null,
 * }} Job
 */

/** @typedef {{ name: string, env: boolean, hosts: string[], updated_at: string }} Secret */

/**
 * @typedef {{
 *   name: string, title: string, summary: string, enabled: boolean, credentials: "own" | "operator" | null,
 *   missing: string | null, can_connect: boolean, secrets: string[], help: string | null, tools: string[],
 *   usable_tools: string[],
 * }} Integration
 */

/** @typedef {{ path: string, size: number, name?: string, caption?: string | null }} SandboxFile */

/**
 * @typedef {{
 *   stop_reason: string, text: string, usage: Tokens, error: { code: string, message: string } | null,
 *   output: unknown,
 * }} FinishedTurn
 */

/**
 * @typedef {{ seq?: number, turn: string | null, at: string } & (
 *   | { type: "message.user", text: string, author: string | null, attachments: SandboxFile[] }
 *   | { type: "turn.started", model: string }
 *   | { type: "message.assistant", text: string, calls: string[] }
 *   | { type: "call.started", call: string, tool: string, arguments: Arguments }
 *   | { type: "call.output", call: string, text: string }
 *   | { type: "call.finished", call: string, tool: string, result: Result }
 *   | { type: "pending.opened" } & Pending
 *   | { type: "pending.closed" } & Closing
 *   | { type: "file.sent" } & SandboxFile
 *   | { type: "tasks.changed", tasks: TaskLine[] }
 *   | { type: "notice", text: string, call?: string }
 *   | { type: "turn.finished" } & FinishedTurn
 *   | { type: "text.delta", text: string }
 *   | { type: "reasoning.delta", text: string }
 *   | { type: "text.reset" }
 * )} LogEvent
 */

export {};
