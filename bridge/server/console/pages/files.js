// The file browser. Its address ends with the folder's path.

import { ApiError } from "../api/client.js";
import { callTool, download, HOME, upload } from "../api/sandbox.js";
import { withApproval } from "../chat/pending.js";
import { href } from "../frame/routes.js";
import { button, iconButton, whileBusy } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { acceptDrops, fileChooser } from "../ui/file-input.js";
import { checkbox } from "../ui/form.js";
import { counted, size } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { problem, toast } from "../ui/notices.js";
import { empty, page } from "../ui/page.js";
import { table } from "../ui/table.js";
import { isPicture, viewFile } from "./file-view.js";

/** @import { Result } from "../api/types.js" */
/** @import { Visit } from "./index.js" */

/** @typedef {{ name: string, type: string, size: number | null, target: string | null }} Entry */

const ENTRIES_AT_ONCE = 500;

const BY_NAME = new Intl.Collator(undefined, { numeric: true });

/** Stands for `/` in an address, where no path at all means the home folder. */
const TOP = "/";

/** @param {Visit} visit */
export async function filesPage({ agent, rest, signal }) {
  const parts = (rest.length > 0 ? rest.join("/") : HOME).split("/").filter(Boolean);
  /** @type {(...names: string[]) => string} */
  const pathOf = (...names) => `/${[...parts, ...names].join("/")}`;
  const hidden = checkbox("Show hidden");
  const list = h("div");
  /** @type {Entry[]} */
  let entries = [];

  async function load(offset = 0) {
    const listing = {
      directory_path: pathOf(),
      max_entries: ENTRIES_AT_ONCE,
      include_hidden: hidden.box.checked,
      offset,
    };
    try {
      /** @type {Result<{ entries: Entry[], next_offset: number | null }>} */
      const { details } = await withApproval(
        agent.id,
        () => callTool(agent.id, "file_list", listing, signal),
      );
      entries = [...entries.slice(0, offset), ...details.entries];
      const [rows, next] = [draw(), details.next_offset];
      if (next !== null) {
        rows.append(h("div", "table-more", button("Show more", () => load(next), { kind: "quiet" })));
      }
      fill(list, rows);
    } catch (error) {
      fill(list, problem(error, button("Try again", () => load())));
    }
  }

  function draw() {
    /** @param {Entry} entry */
    const rank = (entry) => Number(entry.type !== "directory");
    const sorted = entries.toSorted((one, other) =>
      rank(one) - rank(other) || BY_NAME.compare(one.name, other.name)
    );
    /** @param {Entry} entry */
    const save = ({ name }) =>
      iconButton(
        "download",
        `Download ${name}`,
        () => withApproval(agent.id, () => download(agent.id, pathOf(name))),
      );
    return table(
      [
        { title: "Name", kind: "main", cell: nameCell },
        { title: "Size", kind: "number", cell: (entry) => entry.type === "file" && size(entry.size ?? 0) },
        { title: "Download", kind: "controls", cell: (entry) => entry.type === "file" && save(entry) },
      ],
      sorted,
      empty(
        "folder",
        "Nothing here",
        "Drop files on this page to upload them, or ask the agent to make some.",
      ),
    );
  }

  /** @param {Entry} entry */
  function nameCell({ name, type, target }) {
    const address = href(agent.id, "files", ...parts, name);
    const label = h("span", "clipped", name, target !== null && h("span", "muted", ` → ${target}`));
    if (type === "directory") return h("a", { class: "row-link", href: address }, icon("folder"), label);
    const open = async () => {
      try {
        await viewFile(agent.id, pathOf(name));
      } catch (error) {
        // A listing does not say whether a link leads to a folder.
        if (type !== "symlink" || !(error instanceof ApiError && error.code === "tool_failed")) throw error;
        location.hash = address;
      }
    };
    const symbol = icon(type === "symlink" ? "link" : isPicture(name) ? "image" : "file");
    const element = h("button", { type: "button", class: "row-link" }, symbol, label);
    element.addEventListener("click", () => whileBusy(element, open));
    return element;
  }

  /** @param {File[]} files */
  async function uploadAll(files) {
    const taken = files.filter((file) => entries.some((entry) => entry.name === file.name));
    const text = `${taken.map((file) => file.name).join(", ")} ${
      taken.length === 1 ? "is" : "are"
    } here already.`;
    if (
      taken.length > 0 &&
      !await ask({ title: "Replace?", text, action: "Replace", isDangerous: true, run() {} })
    ) return;
    try {
      for (const file of files) await withApproval(agent.id, () => upload(agent.id, pathOf(file.name), file));
      toast(`Uploaded ${files.length === 1 ? files[0].name : counted(files.length, "file")}.`);
    } finally {
      await load();
    }
  }

  /** @param {File[]} files */
  const take = (files) => whileBusy(choose, () => uploadAll(files));
  const chooser = fileChooser(take);
  const choose = button("Upload", () => chooser.click(), { symbol: "upload" });
  hidden.box.addEventListener("change", () => load());
  await load();
  const element = page(
    { title: "Files", actions: [iconButton("refresh", "Refresh", () => load()), choose, chooser] },
    h("div", "stack", h("div", "toolbar", trail(agent.id, parts), hidden.element), list),
  );
  acceptDrops(element, take);
  return element;
}

/**
 * @param {string} agent
 * @param {string[]} parts
 */
function trail(agent, parts) {
  const steps = [TOP, ...parts].map((name, depth) => {
    const address = href(agent, "files", ...(depth === 0 ? [TOP] : parts.slice(0, depth)));
    return [
      depth > 0 && icon("chevron"),
      h("a", { href: address, "aria-current": depth === parts.length && "page" }, name),
    ];
  });
  return h("nav", { class: "trail", "aria-label": "Folder" }, steps.flat());
}
