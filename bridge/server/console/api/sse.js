// Server-sent events. `EventSource` cannot send a header, and a key must not be in a URL.

/** Takes a stream's text in pieces of any size, and gives the data of each event that a piece completes. */
export function eventReader() {
  let unfinishedLine = "";
  /** @type {string[]} */
  let data = [];
  /** @param {string} piece */
  return (piece) => {
    const lines = piece.split("\n");
    lines[0] = unfinishedLine + lines[0];
    unfinishedLine = lines.pop() ?? "";
    const events = [];
    for (const ended of lines) {
      const line = ended.endsWith("\r") ? ended.slice(0, -1) : ended;
      if (line.startsWith("data:")) {
        data.push(line.slice(line.startsWith("data: ") ? 6 : 5));
      } else if (line === "" && data.length > 0) {
        events.push(data.join("\n"));
        data = [];
      }
    }
    return events;
  };
}
