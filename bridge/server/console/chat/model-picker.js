// The composer's choice of model, which this tab keeps for each conversation.

import { agentPath, get } from "../api/client.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { field, input } from "../ui/form.js";
import { modelName } from "../ui/format.js";
import { banner, report, withCode } from "../ui/notices.js";

/** @import { List, Model } from "../api/types.js" */
/** @import { Feature } from "./composer.js" */

/** No model has this name, since it has no `/`. */
const OTHER = "other";

const NO_PROVIDER =
  "No model provider is set up. Start the bridge with a key such as `ANTHROPIC_API_KEY`, or add one as a secret under Access.";

/**
 * @param {string} agent
 * @param {AbortSignal} signal
 */
export async function modelsOf(agent, signal) {
  /** @type {List<Model>} */
  const { data } = await get(agentPath(agent, "models"), { signal });
  return data;
}

/** @type {Feature} */
export function modelPicker({ visit, tools, notices, draft }) {
  const picker = h("select", { class: "model-picker", "aria-label": "Model", hidden: true, onchange: pick });
  /** @type {Model[]} */
  let models = [];

  function draw() {
    const chosen = draft.get("model");
    const isTyped = chosen !== "" && !models.some(({ id }) => id === chosen);
    const offered = isTyped ? [...models, { id: chosen, is_default: false }] : models;
    /** @param {Model} model */
    const option = ({ id, is_default }) =>
      h(
        "option",
        { value: is_default ? "" : id, selected: chosen ? id === chosen : is_default },
        modelName(id),
      );
    const providers = [...Map.groupBy(offered, ({ id }) => id.split("/")[0])];
    fill(
      picker,
      !models.some((model) => model.is_default) && h("option", { value: "" }, "Default model"),
      providers.map(([label, own]) => h("optgroup", { label }, own.map(option))),
      h("option", { value: OTHER }, "Another model…"),
    );
    picker.hidden = false;
  }

  /** @returns {Promise<void>} */
  async function pick() {
    if (picker.value !== OTHER) return draft.set("model", picker.value);
    const name = input({ required: true, placeholder: "provider/name", pattern: "[^\\/\\s]+\\/\\S+" });
    const fields = [
      field("Model", name, { hint: "Any that its provider knows, such as `ollama/qwen3:8b`." }),
    ];
    await ask({
      title: "Another model",
      fields,
      action: "Use it",
      run: () => draft.set("model", name.value),
    });
    draw();
  }

  tools.append(picker);
  modelsOf(visit.agent.id, visit.signal).then((found) => {
    models = found;
    if (models.length === 0) notices.append(banner("warning", "alert", withCode(NO_PROVIDER)));
  }, report).then(draw);
  return { prepare: (message) => void (message.model = draft.get("model") || undefined) };
}
