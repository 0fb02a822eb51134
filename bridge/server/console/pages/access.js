// An agent's keys, its secrets, and the answers that it remembers.

import { agentPath, get, getAll, request } from "../api/client.js";
import { button } from "../ui/buttons.js";
import { codeBlock } from "../ui/code.js";
import { ask, dialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, listItems, select } from "../ui/form.js";
import { briefMoment } from "../ui/format.js";
import { badge } from "../ui/notices.js";
import { empty, page, section } from "../ui/page.js";
import { table } from "../ui/table.js";
import { remover } from "./remover.js";

/** @import { List, Secret } from "../api/types.js" */
/** @import { Visit } from "./index.js" */

const DAY_SECONDS = 24 * 60 * 60;

/** By days. */
const KEY_LIVES = {
  0: "When it is revoked",
  1: "In a day",
  7: "In a week",
  30: "In 30 days",
  365: "In a year",
};

/** @param {Visit} visit */
export async function accessPage(visit) {
  return page(
    { title: "Access" },
    await Promise.all([visit.isAdmin && keys(visit), secrets(visit), rules(visit)]),
  );
}

/** @param {Visit} visit */
async function keys(visit) {
  const path = agentPath(visit.agent.id, "keys");
  /** @type {{ id: string, created_at: string, expires_at: string | null }[]} */
  const all = await getAll(path, visit.signal);
  const text = "A key lets a user into this agent and no other, here and through the API.";
  const effect = "Whoever uses it is signed out within seconds.";
  return section(
    { title: "Keys", text, actions: [button("New key", () => addKey(visit), { symbol: "plus" })] },
    table(
      [
        { title: "Id", kind: "main", cell: ({ id }) => h("code", "clipped", id) },
        { title: "Created", isOptional: true, cell: (key) => briefMoment(key.created_at) },
        { title: "Expires", cell: (key) => key.expires_at ? briefMoment(key.expires_at) : "Never" },
        {
          title: "Revoke",
          kind: "controls",
          cell: ({ id }) => remover(visit, "Revoke", id, effect, `${path}/${id}`),
        },
      ],
      all,
      empty("key", "No keys", "Only the admin key reaches this agent."),
    ),
  );
}

/** @param {Visit} visit */
async function addKey({ agent, reload }) {
  const life = select(KEY_LIVES);
  let key = "";
  const run = async () => {
    const body = { expires_in: Number(life.value) * DAY_SECONDS || undefined };
    ({ key } = await request("POST", agentPath(agent.id, "keys"), { body }));
  };
  if (!await ask({ title: "New key", fields: [field("Expires", life)], action: "Create", run })) return;
  await dialog("Copy the key now", (close) => [
    h("p", "muted", "It is not stored, and cannot be shown again."),
    h("div", "wrapping", codeBlock(key, "key")),
    h("div", "actions", button("Done", () => close(true), { kind: "primary" })),
  ]);
  await reload();
}

/** @param {Visit} visit */
async function secrets(visit) {
  const path = agentPath(visit.agent.id, "secrets");
  /** @type {List<Secret>} */
  const { data } = await get(path, { signal: visit.signal });
  const text = "Stored encrypted, and blanked out of all that the model sees.";
  const effect = "Its value cannot be brought back.";
  return section(
    { title: "Secrets", text, actions: [button("Set a secret", () => setSecret(visit), { symbol: "plus" })] },
    table(
      [
        { title: "Name", kind: "main", cell: nameAndHosts },
        {
          title: "Given to",
          cell: ({ env, hosts }) => badge(env ? "Commands" : hosts.length > 0 ? "Hosts" : "Bridge only"),
        },
        { title: "Set", isOptional: true, cell: (secret) => briefMoment(secret.updated_at) },
        {
          title: "Delete",
          kind: "controls",
          cell: ({ name }) => remover(visit, "Delete", name, effect, `${path}/${name}`),
        },
      ],
      data,
      empty(
        "shield",
        "No secrets",
        "Add a token for its commands, or a provider’s key such as `OPENAI_API_KEY`.",
      ),
    ),
  );
}

/** @param {Secret} secret */
function nameAndHosts({ name, hosts }) {
  return [h("code", "clipped", name), hosts.length > 0 && h("p", "hint hosts", hosts.join(", "))];
}

/** @param {Visit} visit */
async function setSecret({ agent, reload }) {
  const name = input({ required: true, placeholder: "GITHUB_TOKEN" });
  // A password field would drop the line breaks of a private key.
  const value = h("textarea", {
    class: "mono masked",
    required: true,
    rows: 3,
    spellcheck: "false",
    autocomplete: "off",
  });
  const env = checkbox("Give it to commands as an environment variable");
  const hosts = input({ placeholder: "api.example.com, *.example.org" });
  // Commands could send it anywhere, so the bridge takes only one of the two.
  env.box.addEventListener("change", () => hosts.disabled = env.box.checked);
  const isDone = await ask({
    title: "Set a secret",
    fields: [
      field("Name", name, { hint: "A secret of the same name is replaced." }),
      field("Value", value),
      env.element,
      field("Hosts", hosts, { hint: "Where `http_request` may send it, unless commands have it. Optional." }),
    ],
    action: "Save",
    run: () =>
      request("PUT", agentPath(agent.id, "secrets", name.value.trim()), {
        body: {
          value: value.value,
          env: env.box.checked,
          hosts: hosts.disabled ? [] : listItems(hosts.value),
        },
      }),
  });
  if (isDone) await reload();
}

/** @param {Visit} visit */
async function rules(visit) {
  const path = agentPath(visit.agent.id, "rules");
  /** @type {List<{ id: string, tool: string, match: string, decision: string, by_admin: boolean }>} */
  const { data } = await get(path, { signal: visit.signal });
  const effect = "The agent asks about such calls again.";
  return section(
    { title: "Remembered answers", text: "Calls that run, or are refused, without asking." },
    table(
      [
        {
          title: "Pattern",
          kind: "main",
          cell: (rule) => h("code", { class: "clipped", title: rule.match }, rule.match),
        },
        { title: "Tool", isOptional: true, cell: (rule) => rule.tool },
        {
          title: "Answer",
          cell: (rule) => rule.decision === "allow" ? badge("Always", "good") : badge("Never", "bad"),
        },
        {
          title: "Forget",
          kind: "controls",
          cell: (rule) =>
            rule.by_admin && !visit.isAdmin
              ? badge("The admin’s")
              : remover(visit, "Forget", rule.match, effect, `${path}/${rule.id}`),
        },
      ],
      data,
      empty(
        "check",
        "No remembered answers",
        "Answer an approval with “Always” or “Never”, and it is listed here.",
      ),
    ),
  );
}
