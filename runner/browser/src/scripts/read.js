// @ts-check
// What the tools read from one frame.

const MAX_TITLE_CHARS = 300;

function identify() {
  return { url: location.href, title: oneLine(document.title).slice(0, MAX_TITLE_CHARS) };
}

/** @param {number} maxLinks @param {Element[]} frames */
function readMarkdown(maxLinks, ...frames) {
  const writer = new Writer("markdown", frames);
  // Chromium shows XML as a tree of its own making, with the source tucked away in it.
  const xml = document.getElementById("webkit-xml-viewer-source-xml");
  const root = document.body ?? document.documentElement;
  const text = xml ? xml.innerHTML : root ? writer.write(root) : "";
  const links = [...writer.links].slice(0, maxLinks).map(([url, text]) => ({ text, url }));
  return { text: text.slice(0, MAX_TEXT_CHARS), links, is_cut: writer.isCut || text.length > MAX_TEXT_CHARS };
}

/** @param {string} selector @param {string | null} attribute @param {number} maxValues */
function readMatches(selector, attribute, maxValues) {
  const writer = new Writer("plain");
  const elements = queryAll(selector);
  const wanted = elements.filter((element) => attribute === null || element.hasAttribute(attribute));
  const values = [];
  let chars = 0;
  for (const element of wanted) {
    if (values.length === maxValues || chars > MAX_TEXT_CHARS || writer.isCut) break;
    const value = attribute === null ? textOf(element, writer) : attributeOf(element, attribute);
    chars += value.length;
    values.push(value.slice(0, MAX_TEXT_CHARS));
  }
  return { elements: elements.length, values, is_cut: writer.isCut || values.length < wanted.length };
}

/**
 * Whoever selects a hidden element, such as a script that holds data, wants its text all the same.
 * @param {Element} element
 * @param {Writer} writer
 */
function textOf(element, writer) {
  const style = getComputedStyle(element);
  const isShown = style.visibility === "visible" && !isConcealed(element, style);
  if (isShown) return writer.write(element);
  return element instanceof HTMLInputElement ? valueOf(element) : (element.textContent ?? "").trim();
}

/**
 * A frame's links are made absolute, since the reader does not know its URL.
 * @param {Element} element
 * @param {string} name
 */
function attributeOf(element, name) {
  const value = element.getAttribute(name) ?? "";
  const isLinkInFrame = window !== top && ["href", "src", "action"].includes(name);
  return (isLinkInFrame && URL.parse(value, document.baseURI)?.href) || value;
}

/** Starts loading the images that wait to be scrolled to, and says whether there were any. */
function loadLazyImages() {
  const waiting = [...document.images].filter((image) => image.loading === "lazy" && !image.complete);
  waiting.forEach((image) => (image.loading = "eager"));
  return waiting.length > 0;
}

function measure() {
  const { scrollWidth = 0, scrollHeight = 0 } = document.scrollingElement ?? document.documentElement ?? {};
  return { width: Math.max(scrollWidth, innerWidth), height: Math.max(scrollHeight, innerHeight) };
}
