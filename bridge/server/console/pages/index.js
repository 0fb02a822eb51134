// An agent's pages, in the order of the sidebar. A row here gives a page its link and its address.

import { chatPage } from "../chat/page.js";
import { accessPage } from "./access.js";
import { auditPage } from "./audit.js";
import { computerPage } from "./computer.js";
import { filesPage } from "./files.js";
import { integrationsPage } from "./integrations.js";
import { settingsPage } from "./settings.js";
import { agendaPage, libraryPage } from "./shelf/index.js";
import { usagePage } from "./usage.js";

/** @import { Agent } from "../api/types.js" */
/** @import { IconName } from "../ui/icons.js" */

/**
 * What a page is given. If it throws, the frame shows the error and offers to try again.
 * @typedef {object} Visit
 * @property {Agent} agent
 * @property {boolean} isAdmin
 * @property {string[]} rest The parts of the address after the page's name.
 * @property {AbortSignal} signal Aborts when the user leaves.
 * @property {() => Promise<void>} reload Draws the page anew.
 * @property {() => Promise<void>} refreshSidebar
 */

/** @type {{ name: string, label: string, symbol: IconName, render: (visit: Visit) => Promise<HTMLElement> }[]} */
export const PAGES = [
  { name: "chat", label: "New chat", symbol: "edit", render: chatPage },
  { name: "agenda", label: "Agenda", symbol: "clock", render: agendaPage },
  { name: "library", label: "Library", symbol: "book", render: libraryPage },
  { name: "integrations", label: "Integrations", symbol: "plug", render: integrationsPage },
  { name: "files", label: "Files", symbol: "folder", render: filesPage },
  { name: "computer", label: "Computer", symbol: "computer", render: computerPage },
  { name: "usage", label: "Usage", symbol: "usage", render: usagePage },
  { name: "audit", label: "Audit", symbol: "audit", render: auditPage },
  { name: "access", label: "Access", symbol: "key", render: accessPage },
  { name: "settings", label: "Settings", symbol: "settings", render: settingsPage },
];
