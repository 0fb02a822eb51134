// What is shown before there is a key that works.

import { get, hasCode, urlOf } from "../api/client.js";
import { keepKey, session } from "../api/session.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { checkbox, field, form, input } from "../ui/form.js";
import { banner, problem } from "../ui/notices.js";

/** @import { Child } from "../ui/dom.js" */

const HINT =
  "Your agent’s key, or the admin key: `GANGWAY_API_KEY`, or `admin.key` in the bridge’s data folder.";

export function logo() {
  return h("img", { class: "logo", src: urlOf("console/icon.svg"), alt: "" });
}

/**
 * @param {() => void} enter
 * @param {boolean} wasRefused
 */
export function signIn(enter, wasRefused) {
  const key = input({ type: "password", autocomplete: "current-password", required: true });
  // A password manager files the key under this name.
  const name = input({ value: "Gangway", autocomplete: "username", hidden: true });
  const stay = checkbox("Stay signed in on this device");
  const run = async () => {
    const typed = key.value.trim();
    if (/[^ -~]/.test(typed)) throw new Error("That has a character that no key has. Paste the key alone.");
    session.key = typed;
    session.holder = await get("v1/key").catch((error) => {
      throw hasCode(error, "unauthorized") ? new Error("This key is unknown, revoked or expired.") : error;
    });
    keepKey(typed, stay.box.checked);
    enter();
  };
  return gate(
    "Sign in to Gangway",
    wasRefused && banner("warning", "key", "Your key was revoked or has expired."),
    form({ fields: [name, field("Key", key, { hint: HINT }), stay.element], action: "Sign in", run }),
  );
}

/**
 * For a key that may be good, while the bridge is away or the agent is suspended.
 * @param {unknown} error
 * @param {() => unknown} retry
 * @param {() => void} signOut
 */
export function outage(error, retry, signOut) {
  const actions = h(
    "div",
    "actions",
    button("Sign out", signOut),
    button("Try again", retry, { kind: "primary" }),
  );
  return gate(
    hasCode(error, "suspended") ? "Your agent is suspended" : "Gangway is not available",
    problem(error),
    actions,
  );
}

/**
 * @param {string} title
 * @param {...Child} content
 */
function gate(title, ...content) {
  const head = h(
    "header",
    "",
    logo(),
    h("h1", "", title),
    h("p", "muted", "A Linux computer for your AI agent."),
  );
  return h("main", "gate", head, h("div", "card", content));
}
