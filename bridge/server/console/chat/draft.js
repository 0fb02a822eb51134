// What was typed and chosen but not yet sent. It outlasts a reload, though not the tab.

/** @param {() => string} name The conversation's, which a new one gets at its first message. */
export function draftOf(name) {
  let stored = `gangway.draft.${name()}`;
  /** @type {Record<string, string>} */
  const values = JSON.parse(sessionStorage.getItem(stored) ?? "{}");
  return {
    /** @param {string} part */
    get: (part) => values[part] ?? "",
    /** @type {(part: string, value: string) => void} */
    set(part, value) {
      values[part] = value;
      sessionStorage.removeItem(stored);
      stored = `gangway.draft.${name()}`;
      try {
        sessionStorage.setItem(stored, JSON.stringify(values));
      } catch {
        // The storage is full. The draft is still on the page.
      }
    },
  };
}
