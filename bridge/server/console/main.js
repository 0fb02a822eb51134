// The console's start: signing in, and then the frame.

import { ApiError, get, KEY_REFUSED } from "./api/client.js";
import { forgetKey, session, signOut } from "./api/session.js";
import { frame } from "./frame/frame.js";
import { outage, signIn } from "./frame/sign-in.js";
import { applyTheme } from "./frame/theme.js";
import { fill } from "./ui/dom.js";
import { liveRegions, report } from "./ui/notices.js";

/** Set just before a reload, for the sign-in page to say why it is back. */
const WAS_REFUSED = "gangway.was-refused";

applyTheme();
addEventListener("unhandledrejection", (event) => report(event.reason));
start();

async function start() {
  const wasRefused = sessionStorage.getItem(WAS_REFUSED) !== null;
  sessionStorage.removeItem(WAS_REFUSED);
  if (session.key === null) return show(signIn(enter, wasRefused));
  try {
    session.holder = await get("v1/key");
    enter();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) startOver();
    else show(outage(error, start, signOut));
  }
}

function enter() {
  addEventListener(KEY_REFUSED, startOver, { once: true });
  show(frame());
}

/** The address stays, so that the next key leads to the same page. */
function startOver() {
  forgetKey();
  sessionStorage.setItem(WAS_REFUSED, "");
  location.reload();
}

/** @param {HTMLElement} screen */
function show(screen) {
  fill(document.body, screen, liveRegions);
  screen.querySelector(/** @type {"input"} */ ("input:not([hidden])"))?.focus();
}
