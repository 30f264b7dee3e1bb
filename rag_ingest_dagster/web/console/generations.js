// The Generations page: what there is, and reindex, promote, roll back and discard.

import { get } from "./api.js";
import { confirmed } from "./dialog.js";
import { drawer, h } from "./dom.js";
import { activeName, isActive, operationView, reindexView, start, starter, stateBadge } from "./operations.js";
import { card, empty, field, heading, notice, poll, table } from "./parts.js";

const CHANGES = ["reindex", "promote", "rollback", "discard"];
const STOPPED = ["failed", "terminated", "interrupted"];

const isSettled = ({ state }) => state === "live" || state === "retired";

function size({ chunk_tokens, chunk_tokens_asked }) {
  const lowered = chunk_tokens < chunk_tokens_asked ? ` (the model's limit; ${chunk_tokens_asked} were asked for)` : "";
  return `chunks of ${chunk_tokens} tokens${lowered}`;
}

async function askForReindex(build, waiting) {
  const model = h("input", { value: build.model, required: true, pattern: ".*\\S.*" });
  const tokens = h("input", { type: "number", min: 16, max: 8192, value: build.chunk_tokens, required: true });
  const swap = h("input", { type: "checkbox", checked: true });
  const content = [
    h("p", {}, "A new generation is built from the lake, audited and scored. The live one answers meanwhile."),
    field("Model", model),
    field("Chunk size, in tokens", tokens),
    h("label", { class: "tick" }, swap, "Make it live if it passes"),
    waiting && notice(`With another model or chunk size than its own, ${waiting.name} is dropped.`, "warn"),
  ];
  for (;;) {
    const answer = confirmed("Reindex?", content, "Reindex");
    // A value that is wrong opens the dialog again, with the browser's own word on it.
    if (model.reportValidity()) tokens.reportValidity();
    if (!(await answer)) return null;
    if (model.checkValidity() && tokens.checkValidity()) return { model: model.value.trim(), chunk_tokens: Number(tokens.value), swap: swap.checked };
  }
}

export function generationsPage(page) {
  const [top, progress, buttons, history] = [h("div"), h("div"), h("div", { class: "row" }), h("div")];
  const list = h("section", { class: "card flush generations" });
  const current = h("section", { class: "card stack", hidden: true }, progress, buttons);
  const begin = (name, body) => start(name, body).finally(refresh);
  const after = (question, name, body) => async () => (await confirmed(...question)) && begin(name, body);

  const discard = (name, busyWith, kind = "") => {
    const question = name
      ? ["Discard this generation?", `The collection ${name} is dropped, which cannot be undone. The live generation stays as it is.`]
      : ["Give this reindex up?", "It has built nothing, so only its failure is forgotten."];
    return starter("Discard", busyWith, after([...question, "Discard", "primary danger"], "discard", { generation: name }), `danger ${kind}`);
  };
  const promote = ({ name, state, note }, busyWith) => {
    const force = state === "held";
    const about = [h("p", {}, `${name} is caught up and audited, and then searches go to it. You can roll back.`), force && notice(`It was ${note}.`, "warn")];
    return starter("Promote", busyWith, after(["Promote this generation?", about, force ? "Promote all the same" : "Promote"], "promote", { generation: name, force }), "small");
  };
  const rollBack = ({ name, model }, busyWith) => {
    const question = ["Roll back to this generation?", `${name} (${model}) is caught up, deletes included, and then searches go to it again.`, "Roll back"];
    return starter("Roll back", busyWith, after(question, "rollback", { generation: name }), "small");
  };
  const row = (generation, busyWith) => [
    h("div", { class: "named" }, h("div", {}, h("strong", {}, generation.name), h("small", {}, generation.note))),
    stateBadge(generation.condition),
    h("div", { class: "named" }, h("div", {}, generation.model, h("small", {}, `${generation.dimension} dimensions · ${size(generation)}`))),
    generation.chunks.toLocaleString(),
    generation.behind.toLocaleString(),
    generation.state !== "live" &&
      h(
        "div",
        { class: "row end" },
        generation.state === "retired" ? rollBack(generation, busyWith) : generation.state !== "building" && promote(generation, busyWith),
        discard(generation.name, busyWith, "small"),
      ),
  ];

  const drawList = drawer(list, ([generations, busyWith]) =>
    generations.length
      ? table(["Generation", "State", "Model", "Chunks", "Behind", ""], generations.map((each) => row(each, busyWith)))
      : empty("layers", "No generation yet", "The first is made once the model is ready."),
  );
  const drawTop = drawer(top, ([build, waiting, busyWith]) => {
    const press = async () => {
      const asked = await askForReindex(build, waiting);
      if (asked) await begin("reindex", asked);
    };
    return build && starter("Reindex", busyWith, press, "primary");
  });
  const drawProgress = drawer(progress, ([reindex, change, dagster]) => (change ? operationView(change, dagster) : reindexView(reindex, dagster)));
  const drawButtons = drawer(buttons, ([stopped, busyWith]) => {
    const question = ["Resume this reindex?", "It goes on where it stopped, with the same model and chunk size.", "Resume"];
    return stopped && [starter("Resume", busyWith, after(question, "reindex", { resume: true }), "primary"), discard(stopped.generation, busyWith)];
  });
  const drawHistory = drawer(history, ([ended, dagster]) => ended.length > 0 && card("The last of each", h("div", { class: "stack" }, ended.map((each) => operationView(each, dagster)))));

  const refresh = poll(page, async () => {
    // In this order, so that the table is never older than an outcome that says it has changed.
    const { latest, reindex, next_build, dagster } = await get("operations");
    const generations = await get("generations");
    const [busyWith, changes] = [activeName(latest), latest.filter(({ name }) => CHANGES.includes(name))];
    const change = changes.find((each) => isActive(each) && each.name !== "reindex");
    const stopped = !change && STOPPED.includes(reindex?.state) && { generation: reindex.generation };
    const waiting = generations.find((each) => !isSettled(each));
    drawTop([next_build, waiting && { name: waiting.name }, busyWith]);
    drawList([generations, busyWith]);
    drawProgress([reindex, change, dagster]);
    drawButtons([stopped, busyWith]);
    const isAbove = (each) => isActive(each) || (each.ended_at ?? each.started_at) === reindex?.at;
    drawHistory([changes.filter((each) => !isAbove(each)), dagster]);
    current.hidden = !reindex && !change;
    buttons.hidden = !stopped;
    return Boolean(busyWith);
  });
  return [heading("Generations", "Each is one Milvus collection, built with one model. Searches go to the live one.", top), current, list, history];
}
