// The Generations page: what there is, and reindex, promote, roll back and discard.

import { get } from "./api.js";
import { confirmed } from "./dialog.js";
import { h, live } from "./dom.js";
import { activeName, isActive, operationView, reindexView, start, starter, stateBadge } from "./operations.js";
import { captioned, card, empty, field, heading, notice, poll, table } from "./parts.js";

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
  if (!(await confirmed("Reindex?", content, "Reindex"))) return null;
  return { model: model.value.trim(), chunk_tokens: Number(tokens.value), swap: swap.checked };
}

export function generationsPage(page) {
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
    captioned(h("strong", {}, generation.name), generation.note),
    stateBadge(generation.condition),
    captioned(generation.model, `${generation.dimension} dimensions · ${size(generation)}`),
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

  const list = live(h("section", { class: "card flush generations" }), (generations, busyWith) =>
    generations.length
      ? table(["Generation", "State", "Model", "Chunks", "Behind", ""], generations.map((each) => row(each, busyWith)))
      : empty("layers", "No generation yet", "The first is made once the model is ready."),
  );
  const top = live(h("div"), (build, waiting, busyWith) => {
    const press = async () => {
      const asked = await askForReindex(build, waiting);
      if (asked) await begin("reindex", asked);
    };
    return build && starter("Reindex", busyWith, press, "primary");
  });
  const progress = live(h("div"), (reindex, change, dagster) => (change ? operationView(change, dagster) : reindex && reindexView(reindex, dagster)));
  const buttons = live(h("div", { class: "row" }), (stopped, busyWith) => {
    const question = ["Resume this reindex?", "It goes on where it stopped, with the same model and chunk size.", "Resume"];
    return stopped && [starter("Resume", busyWith, after(question, "reindex", { resume: true }), "primary"), discard(stopped.generation, busyWith)];
  });
  const current = h("section", { class: "card stack", hidden: true }, progress, buttons);
  const history = live(h("div"), (ended, dagster) => ended.length > 0 && card("The last of each", h("div", { class: "stack" }, ended.map((each) => operationView(each, dagster)))));

  const refresh = poll(page, async () => {
    // In this order, so that the table is never older than an outcome that says it has changed.
    const { latest, reindex, next_build, dagster } = await get("operations");
    const generations = await get("generations");
    const [busyWith, changes] = [activeName(latest), latest.filter(({ name }) => CHANGES.includes(name))];
    const change = changes.find((each) => isActive(each) && each.name !== "reindex");
    const stopped = !change && STOPPED.includes(reindex?.state) && { generation: reindex.generation };
    const waiting = generations.find((each) => !isSettled(each));
    top.update(next_build, waiting && { name: waiting.name }, busyWith);
    list.update(generations, busyWith);
    progress.update(reindex, change, dagster);
    buttons.update(stopped, busyWith);
    const isAbove = (each) => isActive(each) || (each.ended_at ?? each.started_at) === reindex?.at;
    history.update(changes.filter((each) => !isAbove(each)), dagster);
    current.hidden = !reindex && !change;
    buttons.hidden = !stopped;
    return Boolean(busyWith);
  });
  return [heading("Generations", "Each is one Milvus collection, built with one model. Searches go to the live one.", top), current, list, history];
}
