// The services whose tools an agent can have: how each stands, and giving or taking its credentials.

import { agentPath, getAll, request } from "../api/client.js";
import { safeUrl } from "../markdown/inline.js";
import { button, iconButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { fill, freshId, h, outsideLink } from "../ui/dom.js";
import { field, input } from "../ui/form.js";
import { counted, sentence } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge, banner, toast, withCode } from "../ui/notices.js";
import { every, page, section } from "../ui/page.js";

/** @import { Integration, Secret } from "../api/types.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Visit } from "./index.js" */

/** While a user signs in elsewhere. */
const POLL_MS = 2000;

/** As long as the bridge honours a link. */
const LINK_LIFE_MS = 15 * 60 * 1000;

/** Without the punctuation of the sentence around it. */
const HTTPS_URL = /(https:\/\/[^\s<>"`]*[^\s<>"`.,:;!?')\]])/;

const HOLDERS = { own: "Its own credentials", operator: "The operator’s credentials" };

/** @param {Visit} visit */
export async function integrationsPage(visit) {
  const { agent, signal } = visit;
  /** @type {() => Promise<[Integration[], Secret[]]>} */
  const load = () =>
    Promise.all([
      getAll(agentPath(agent.id, "integrations"), signal),
      getAll(agentPath(agent.id, "secrets"), signal),
    ]);
  const [services, secrets] = await load();
  // They are sorted only once, so that no card moves from under the user's hand.
  const cards = services
    .toSorted((one, other) => Number(other.enabled) - Number(one.enabled))
    .map((service) => new Card(visit, service, secrets, refresh));
  let refreshes = 0;

  async function refresh() {
    const turn = ++refreshes;
    const [services, secrets] = await load();
    if (turn !== refreshes) return;
    for (const service of services) cards.find(({ name }) => name === service.name)?.show(service, secrets);
  }

  every(POLL_MS, signal, async () => cards.some((card) => card.isWaiting) && await refresh());
  addEventListener("focus", () => refresh().catch(() => {}), { signal });
  const text = "Give the agent credentials for a service, and it has that service’s tools.";
  return page(
    { title: "Integrations" },
    section({ title: "Services", text }, cards.map((card) => card.element)),
  );
}

/** One service. It changes in place, which keeps the focus and what is unfolded. */
class Card {
  #visit;
  #service;
  #secrets;
  #refresh;
  #shown = "";
  /** @type {{ until: number, tokenSetAt: string | undefined } | null} */
  #wait = null;

  #badges = h("div", "badges");
  #missing = h("p", "hint");
  #toolCount = h("span");
  #tools = h("div", "stack");
  #waiting = h("div", { class: "stack", role: "status" });
  #connectButton = button("Connect", () => this.#connect(), { symbol: "link" });
  #secretsButton = button("Set credentials", () => this.#setSecrets(), { symbol: "key" });
  #disconnectButton = button("Disconnect", () => this.#disconnect(), { kind: "danger" });

  /**
   * @param {Visit} visit
   * @param {Integration} service
   * @param {Secret[]} secrets All of the agent's.
   * @param {() => Promise<void>} refresh
   */
  constructor(visit, service, secrets, refresh) {
    this.#visit = visit;
    this.#service = service;
    this.#secrets = secrets;
    this.#refresh = refresh;
    this.name = service.name;
    const heading = h("h3", { id: freshId() }, service.title);
    this.element = h(
      "div",
      { class: "card service", role: "group", "aria-labelledby": heading.id },
      h("div", "service-text", h("header", "", heading, this.#badges), h("p", "", sentence(service.summary))),
      h("div", "actions", this.#connectButton, this.#secretsButton, this.#disconnectButton),
      this.#missing,
      this.#waiting,
      h(
        "div",
        "",
        fold(this.#toolCount, this.#tools),
        service.help && fold("Where to get credentials", h("p", "muted", withLinks(service.help))),
      ),
    );
    this.show(service, secrets);
  }

  get isWaiting() {
    return this.#wait !== null;
  }

  /**
   * @param {Integration} service
   * @param {Secret[]} secrets
   */
  show(service, secrets) {
    [this.#service, this.#secrets] = [service, secrets];
    // The status alone would not tell when one account has replaced another.
    const tokenSetAt = this.#tokenSetAt();
    if (this.#wait && tokenSetAt && tokenSetAt !== this.#wait.tokenSetAt) {
      this.#stopWaiting();
      toast(`${service.title} is connected.`);
    }
    if (this.#wait && Date.now() > this.#wait.until) this.#stopWaiting();

    const wanted = JSON.stringify(service);
    if (wanted === this.#shown) return;
    this.#shown = wanted;
    const { enabled, credentials, missing, tools, usable_tools: usable } = service;
    const isSwitchedOff = !enabled && Array.isArray(this.#visit.agent.integrations);
    fill(
      this.#badges,
      enabled ? badge("Enabled", credentials ? "good" : "warning") : badge("Not enabled"),
      credentials && badge(HOLDERS[credentials]),
    );
    fill(this.#missing, missing && withCode(sentence(missing))).hidden = !missing;
    // The bridge gives no link for a service that the agent's settings leave out.
    this.#connectButton.hidden = !service.can_connect || isSwitchedOff;
    this.#disconnectButton.hidden = credentials !== "own";
    fill(this.#toolCount, counted(tools.length, "tool"), usable.length > 0 && `, ${usable.length} usable`);
    fill(
      this.#tools,
      toolList("Usable now", "check", usable),
      toolList("Not usable now", "dropped", tools.filter((tool) => !usable.includes(tool))),
    );
  }

  async #connect() {
    // What the token was before the link is what tells that the link was used.
    await this.#refresh();
    /** @type {{ url: string }} */
    const link = await request("POST", this.#connectPath(), { signal: this.#visit.signal });
    const url = safeUrl(link.url);
    if (!url) throw new Error(`The link for ${this.#service.title} is not a web address.`);
    this.#wait = { until: Date.now() + LINK_LIFE_MS, tokenSetAt: this.#tokenSetAt() };
    // A browser may block a tab that opens this long after the press, and does not say so.
    const text = ["Waiting for you to sign in. If no tab opened, ", outsideLink(url, "open the link"), "."];
    const stop = iconButton("close", "Stop waiting", () => this.#stopWaiting());
    fill(this.#waiting, banner("plain", "clock", text, stop));
    open(url, "_blank", "noopener,noreferrer");
  }

  #stopWaiting() {
    this.#wait = null;
    if (this.#waiting.contains(document.activeElement)) this.#connectButton.focus();
    fill(this.#waiting);
  }

  async #setSecrets() {
    const { title, help, secrets: names } = this.#service;
    const entries = names.map((name) => ({
      name,
      // With `off`, a browser would still fill in the key that it saved at sign-in.
      control: input({ type: "password", autocomplete: "new-password" }),
    }));
    const fields = entries.map(({ name, control }) =>
      field(name, control, { hint: standing(this.#secret(name)) })
    );
    const run = async () => {
      const filled = entries.filter(({ control }) => control.value.trim());
      if (filled.length === 0) throw new Error("Fill in a value to save.");
      for (const { name, control } of filled) {
        // A new value goes wherever the old one did.
        const { env, hosts } = this.#secret(name) ?? {};
        const body = { value: control.value.trim(), env, hosts };
        await request("PUT", agentPath(this.#visit.agent.id, "secrets", name), { body }).catch((error) => {
          throw new Error(`\`${name}\`: ${sentence(error)}`);
        });
        if (name === names[0]) this.#stopWaiting();
      }
      toast("Saved.");
    };
    const about = help && h("p", "muted", withLinks(help));
    await ask({ title: `Credentials for ${title}`, fields: [about, ...fields], action: "Save", run });
    // Some may have been saved before one failed and the user gave up.
    await this.#refresh();
  }

  async #disconnect() {
    const { title } = this.#service;
    const isDone = await ask({
      title: `Disconnect ${title}?`,
      text: `The agent’s tokens are deleted here. They stay valid at ${title} until you revoke them there.`,
      action: "Disconnect",
      isDangerous: true,
      run: () => request("DELETE", this.#connectPath()),
    });
    if (!isDone) return;
    this.#secretsButton.focus();
    await this.#refresh();
  }

  #connectPath() {
    return agentPath(this.#visit.agent.id, "integrations", this.name, "connect");
  }

  #tokenSetAt() {
    return this.#secret(this.#service.secrets[0])?.updated_at;
  }

  /** @param {string} name */
  #secret(name) {
    return this.#secrets.find((secret) => secret.name === name);
  }
}

/** @param {Secret | undefined} secret */
function standing(secret) {
  if (!secret) return undefined;
  const reach = secret.env ? "commands" : secret.hosts.join(", ");
  return `It is set${reach && `, and also given to ${reach}`}. Leave this empty to keep it.`;
}

/**
 * @param {Child} label
 * @param {Child} content
 */
function fold(label, content) {
  return h("details", "", h("summary", "", icon("chevron"), label), content);
}

/**
 * @param {string} label
 * @param {"check" | "dropped"} symbol
 * @param {string[]} tools
 */
function toolList(label, symbol, tools) {
  const items = tools.map((tool) => h("li", "", icon(symbol), h("code", "", tool)));
  return tools.length > 0 &&
    h("div", "", h("p", "hint", label), h("ul", { class: "service-tools", "aria-label": label }, items));
}

/** @param {string} text */
function withLinks(text) {
  return text.split(HTTPS_URL).map((part, index) => {
    const url = index % 2 ? safeUrl(part) : null;
    return url ? outsideLink(url, part) : part;
  });
}
