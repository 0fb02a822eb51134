// When a job runs: in words, and as fields of a form.

import { h } from "../../ui/dom.js";
import { field, input, select } from "../../ui/form.js";
import { sideBySide } from "./parts.js";

/** @import { Job } from "../../api/types.js" */

const WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/** @type {Map<string, string>} By the last field of a crontab line. */
const DAYS = new Map([
  ["*", "Every day"],
  ["1-5", "Every weekday"],
  ...WEEKDAYS.map((day, number) => /** @type {const} */ ([String(number), `Every ${day}`])),
]);

/** @param {string | null} schedule */
export function inWords(schedule) {
  const simple = simply(schedule);
  return simple ? `${DAYS.get(simple.days)} at ${simple.time}` : schedule ?? "Once";
}

/**
 * @param {string} time
 * @param {string} timeZone
 */
export function inZone(time, timeZone) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  /** @type {Intl.DateTimeFormatOptions} */
  const parts = { weekday: "short", year, month: "short", day: "numeric", timeZone };
  return `${date.toLocaleDateString(undefined, parts)}, ${wallClock(time, timeZone).slice(-"00:00".length)}`;
}

/**
 * @param {Job | undefined} job
 * @param {string} defaultZone
 */
export function timingFields(job, defaultZone) {
  const simple = simply(job?.schedule ?? (job ? null : "0 8 * * *"));
  // A key that is a number would be listed first.
  const choices = Object.fromEntries([...DAYS].map(([days, words]) => [`days ${days}`, words]));
  const chosen = simple ? `days ${simple.days}` : job?.schedule ? "crontab" : "once";
  const repeat = select({ once: "Once", ...choices, crontab: "By a crontab line" }, chosen);
  const time = input({ type: "time", required: true, value: simple?.time ?? "08:00" });
  const next = job?.next_run && wallClock(job.next_run, job.timezone);
  const at = input({ type: "datetime-local", required: true, value: next });
  const line = input({
    class: "mono",
    required: true,
    placeholder: "*/30 9-17 * * 1-5",
    value: job?.schedule,
  });
  const zone = input({ required: true, value: job?.timezone ?? defaultZone });
  const ways = {
    days: field("Time", time),
    once: field("Date and time", at),
    crontab: field("Crontab line", line, { hint: "Minute, hour, day, month and weekday." }),
  };
  const way = h("div");
  const showWay = () =>
    way.replaceChildren(ways[/** @type {keyof typeof ways} */ (repeat.value.split(" ")[0])]);
  repeat.addEventListener("change", showWay);
  showWay();
  return {
    element: sideBySide(field("Repeat", repeat), way, field("Time zone", zone)),
    values() {
      const [[kind, days], [hour, minute]] = [repeat.value.split(" "), time.value.split(":").map(Number)];
      const schedule = kind === "days" ? `${minute} ${hour} * * ${days}` : line.value;
      return { timezone: zone.value.trim(), ...(kind === "once" ? { at: at.value } : { schedule }) };
    },
  };
}

/**
 * The days and the time of day, if that is all there is to a schedule.
 * @param {string | null} schedule
 */
function simply(schedule) {
  const [, minute, hour, days] = /^(\d\d?) (\d\d?) \* \* (\S+)$/.exec(schedule ?? "") ?? [];
  return DAYS.has(days) ? { days, time: `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` } : null;
}

/**
 * As in `2030-01-31T07:00`. Swedish writes dates in that order.
 * @param {string} time
 * @param {string} timeZone
 */
function wallClock(time, timeZone) {
  return new Date(time).toLocaleString("sv", { dateStyle: "short", timeStyle: "short", timeZone }).replace(
    " ",
    "T",
  );
}
