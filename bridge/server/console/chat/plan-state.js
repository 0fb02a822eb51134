// Says so while a plan keeps the agent to reading.

import { fill, h } from "../ui/dom.js";
import { banner } from "../ui/notices.js";

/** @import { Feature } from "./composer.js" */

/** @type {Feature} */
export function planState({ chat, notices }) {
  const element = h("div", { hidden: true });
  notices.append(element);
  return {
    update() {
      const { plan } = chat.conversation ?? {};
      const { awaited } = chat.timeline;
      // The plan's own card says the same.
      element.hidden = !plan || (awaited?.kind === "approval" && awaited.cause === "plan");
      const words = plan?.text
        ? "The agent has a plan, and can only read until you approve it."
        : "The plan was not approved, so the agent can only read until your next message.";
      if (element.textContent !== words) fill(element, banner("plain", "plan", words));
    },
  };
}
