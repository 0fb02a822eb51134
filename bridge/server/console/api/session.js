// The key, and whose it is.

/** @import { KeyHolder } from "./types.js" */

const STORED_KEY = "gangway.key";

export const session = {
  key: sessionStorage.getItem(STORED_KEY) ?? localStorage.getItem(STORED_KEY),
  /** @type {KeyHolder} */
  holder: { is_admin: false, agent: null },
};

/**
 * @param {string} key
 * @param {boolean} outlastsTab
 */
export function keepKey(key, outlastsTab) {
  (outlastsTab ? localStorage : sessionStorage).setItem(STORED_KEY, key);
}

/** Forgets the key and the drafts. */
export function forgetKey() {
  session.key = null;
  sessionStorage.clear();
  localStorage.removeItem(STORED_KEY);
}

/** Loads the page anew, so that nothing of this key's stays in memory. */
export function signOut() {
  forgetKey();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

// Signing out in one tab signs out the others.
addEventListener("storage", (change) => {
  if (change.key === STORED_KEY && change.newValue === null && change.oldValue === session.key) signOut();
});
