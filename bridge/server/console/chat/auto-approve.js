// The composer's switch for auto-approve, which is plain to see while it is on.

import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";

/** @import { Feature } from "./composer.js" */

/** @type {Feature} */
export function autoApprove({ chat, tools }) {
  const toggle = button("Auto-approve", async () => {
    if (chat.conversation?.auto_approve) return await chat.change({ auto_approve: false });
    await ask({
      title: "Approve automatically?",
      text:
        "In this conversation, calls that would need your approval run unasked, even one that waits now. The operator’s rules still hold.",
      action: "Turn on",
      run: () => chat.change({ auto_approve: true }),
    });
  }, { kind: "quiet", symbol: "bolt" });
  toggle.classList.add("auto-approve");
  toggle.ariaLabel = "Auto-approve";
  tools.append(toggle);
  return { update: () => toggle.ariaPressed = String(chat.conversation?.auto_approve ?? false) };
}
