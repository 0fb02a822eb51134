// How far a task is, at a glance.

import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { TaskLine } from "../api/types.js" */

export const STATUSES = {
  pending: "To do",
  in_progress: "In progress",
  completed: "Done",
  cancelled: "Cancelled",
};

const SYMBOLS = /** @type {const} */ ({
  pending: "ring",
  in_progress: "started",
  completed: "done",
  cancelled: "dropped",
});

/** @param {TaskLine} task */
export function taskMark({ status }) {
  return h(
    "span",
    { class: `task-mark ${status}`, role: "img", "aria-label": STATUSES[status] },
    icon(SYMBOLS[status]),
  );
}

/** @param {TaskLine} task */
export function isFinished({ status }) {
  return status === "completed" || status === "cancelled";
}
