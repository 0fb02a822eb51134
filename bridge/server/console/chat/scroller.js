// Keeps the newest of a conversation in view, unless the user has scrolled up to read.

import { iconButton } from "../ui/buttons.js";
import { h } from "../ui/dom.js";

/** How near to the end counts as being there. */
const SLACK_PIXELS = 48;

/**
 * @param {HTMLElement} content
 * @param {AbortSignal} signal
 */
export function scroller(content, signal) {
  const element = h(
    "div",
    { class: "scroller", tabindex: 0, role: "region", "aria-label": "Conversation" },
    content,
  );
  const jump = iconButton("down", "Go to the newest", toEnd);
  jump.classList.add("jump");
  /** @type {number | null} The distance from the end to keep when the content grows. Null leaves it be. */
  let held = 0;
  let lastTop = 0;
  const distance = () => element.scrollHeight - element.scrollTop - element.clientHeight;

  function keep() {
    if (held !== null) element.scrollTop = element.scrollHeight - element.clientHeight - held;
    lastTop = element.scrollTop;
    jump.hidden = held === 0;
  }

  function toEnd() {
    held = 0;
    keep();
  }

  element.addEventListener("scroll", () => {
    // Content that grows moves the end away too, so only a move upwards lets go of it.
    if (element.scrollTop < lastTop && distance() > 1) held = null;
    else if (element.scrollTop > lastTop) held = distance() < SLACK_PIXELS ? 0 : null;
    lastTop = element.scrollTop;
    jump.hidden = held === 0;
  });
  // What the user unfolds should open downwards from where it is.
  element.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("details:not([open]) > summary")) held = null;
  });
  const observer = new ResizeObserver(() => {
    if (held === null && distance() <= 1) held = 0;
    keep();
  });
  observer.observe(content);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  return { element, jump, toEnd, holdPlace: () => void (held = distance()) };
}
