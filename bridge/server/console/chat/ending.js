// How a turn ended, and what the user can do about it.

import { href } from "../frame/routes.js";
import { copyButton } from "../ui/buttons.js";
import { codeBlock } from "../ui/code.js";
import { h } from "../ui/dom.js";
import { briefMoment, compact, modelName, moment, totalTokens } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { banner, problem, withCode } from "../ui/notices.js";

/** @import { FinishedTurn } from "../api/types.js" */

/** @type {Record<string, string | undefined>} */
const REMEDIES = {
  max_rounds: "This turn used all its rounds. Send a message to carry on.",
  loop: "The agent was repeating itself, so the turn was ended. Tell it what to try instead.",
  max_tokens: "The answer was cut off at the model’s limit. Ask it to go on.",
  refusal: "The model declined to answer.",
};

const MENDED_BY_ANOTHER_MODEL = ["provider_not_set_up", "provider_refused"];

/**
 * @param {string} agent
 * @param {FinishedTurn & { at: string }} turn
 * @param {string | null} model
 * @param {string} lastReply
 */
export function ending(agent, turn, model, lastReply) {
  const tokens = totalTokens(turn.usage);
  const facts = [model && modelName(model), tokens > 0 && `${compact(tokens)} tokens`, briefMoment(turn.at)]
    .filter(Boolean).join(
      " · ",
    );
  const copy = lastReply !== "" && copyButton("Copy the answer", () => lastReply);
  const footer = h("footer", "", copy, h("span", { class: "clipped", title: moment(turn.at) }, facts));
  const output = turn.output !== null && codeBlock(JSON.stringify(turn.output, null, 2), "output");
  return [output, reason(agent, turn, lastReply), tokens > 0 && footer].filter((part) =>
    part instanceof Node
  );
}

/**
 * @param {string} agent
 * @param {FinishedTurn} turn
 * @param {string} lastReply
 */
function reason(agent, { stop_reason, text, error, output }, lastReply) {
  const settings = h("a", { class: "button", href: href(agent, "settings") }, "Settings");
  if (error) return problem(error.message, MENDED_BY_ANOTHER_MODEL.includes(error.code) && settings);
  if (stop_reason === "cancelled") return h("p", "aside", icon("stop"), "Stopped");
  const remedy = REMEDIES[stop_reason];
  if (remedy) return banner("warning", "alert", remedy);
  // Where there is no answer, the turn's text says why.
  return stop_reason !== "end_turn" || (lastReply === "" && output === null)
    ? text && banner("warning", "alert", withCode(text))
    : null;
}
