// The console's addresses. They are after the `#`, so a proxy's prefix and a reload need nothing of the bridge.

export const ALL_AGENTS = "#/agents";

/**
 * The address of one of an agent's pages.
 * @param {string} agent
 * @param {string} page
 * @param {...string} rest
 */
export function href(agent, page, ...rest) {
  return [ALL_AGENTS, ...[agent, page, ...rest].map(encodeURIComponent)].join("/");
}

/** @returns {{ agent?: string, page?: string, rest: string[] }} */
export function currentRoute() {
  const [, agent, page, ...rest] = location.hash.split("/").slice(1).filter(Boolean).map(decode);
  return { agent, page, rest };
}

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
