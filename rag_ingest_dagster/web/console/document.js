// One document: its passages, its original, and why it is or is not searchable.

import { call, documentPath, download, get, query } from "./api.js";
import { drawer, h, show } from "./dom.js";
import { graphPicture } from "./graph.js";
import { action, badge, card, counted, deleteButton, facts, heading, isBusy, kindOf, notice, outLink, poll, progress, retryButton, table, when } from "./parts.js";
import { passages } from "./passages.js";
import { canRetry, hasProblem, problem } from "./reasons.js";

const EVENTS_AT_A_TIME = 100;

const held = (store, description) =>
  store.unreachable ?? [description, store.differences?.length > 0 && h("small", { class: "reason" }, ` Differs: ${store.differences.join("; ")}`)];

function explanation(state) {
  const { milvus, graph } = state.stores;
  return facts([
    ["Status", progress(hasProblem(state) ? { status: state.status } : state)],
    ["Visibility", state.visibility && badge(state.visibility)],
    ["Serving version", state.serving && when(state.serving.occurred_at)],
    ["Milvus", held(milvus, counted(milvus.chunks ?? 0, "chunk"))],
    ["Graph", held(graph, graph.node ? "Has its node" : "No node")],
    ["Generation", milvus.generation && h("code", {}, milvus.generation)],
    ["Partition", h("code", {}, state.partition)],
    ["Dagster run", state.run_id && (outLink(state.run_url, state.run_id.slice(0, 8)) || h("code", {}, state.run_id))],
  ]);
}

const eventRow = (event) => [
  h("code", {}, event.event_type ?? "unknown"),
  h("div", { class: "state" }, badge(event.outcome), event.reason && h("small", {}, event.reason)),
  when(event.occurred_at),
  event.event_id ?? event.id,
];

function verdict(state) {
  const tone = { Indexed: state.searchable ? "good" : "bad", Failed: "bad", Skipped: "warn" }[state.status] ?? "";
  const text = hasProblem(state) ? `${state.chunks ? "The newest version failed." : "Not searchable."} ${problem(state)}` : state.verdict;
  return h("p", { class: `notice ${tone}` }, text);
}

function buttons(state, refresh, writes) {
  const rewrite = () => call("POST", documentPath("retry", state)).then(refresh);
  return [
    state.original && action("Download the original", () => download(documentPath("originals", state), state.original), "primary"),
    writes && state.status !== "Deleted" && [canRetry(state) && retryButton(state, refresh), !hasProblem(state) && action("Rewrite", rewrite), deleteButton(state, refresh)],
  ];
}

const whyNoOriginal = ({ kind, serving, original, visibility }) =>
  kind === "media" && serving && !original && (visibility === "confidential" ? "a confidential file is not given out" : "this version's original is no longer in the bucket");

export function documentPage(page) {
  const { params } = page;
  const key = { source_id: params.get("id") ?? "", team_id: page.team, kind: params.get("kind") };
  const cited = /^\d{1,9}$/.test(params.get("passage") ?? "") ? { index: Number(params.get("passage")), words: params.getAll("word") } : null;
  const [top, explained, events, picture, chunks] = Array.from({ length: 5 }, () => h("div"));
  const cards = [h("div", { class: "columns" }, card("State", explained), card("Graph neighbours", picture)), card("Events", events)];
  const text = card("Passages", chunks);
  const body = h("div", { class: "stack", hidden: true }, cited ? [text, cards] : [cards, text]);
  const failed = (error) => notice(error.message);

  let offset = 0;
  const drawTop = drawer(top, (state) => {
    const about = [kindOf(state), state.title && state.title !== state.source_id && state.source_id, whyNoOriginal(state)];
    show(explained, explanation(state));
    const older = state.events_total - offset - state.events.length;
    const turn = (label, by) => action(label, () => ((offset = Math.max(offset + by, 0)), refresh()), "small");
    show(events, [
      offset > 0 && turn(`Show newer (${offset.toLocaleString()})`, -EVENTS_AT_A_TIME),
      table(["Type", "Outcome", "Happened", "Id"], state.events.toReversed().map(eventRow)),
      older > 0 && turn(`Show older (${older.toLocaleString()})`, EVENTS_AT_A_TIME),
    ]);
    return [heading(state.title ?? state.source_id, about.filter(Boolean).join(" · "), buttons(state, refresh, !page.me.read_only)), verdict(state)];
  });
  let drawnFor;
  const refresh = poll(page, async () => {
    const state = await get(documentPath("documents", key, { offset, limit: EVENTS_AT_A_TIME }));
    drawTop(state);
    body.hidden = false;
    const version = JSON.stringify([state.serving, state.stores, isBusy(state)]);
    if (version !== drawnFor) {
      const isFirst = !drawnFor;
      drawnFor = version;
      passages(key, cited).catch(failed).then((list) => {
        show(chunks, list);
        if (isFirst) chunks.querySelector(".cited")?.scrollIntoView({ block: "nearest" });
      });
      get(documentPath("neighbours", key)).then((found) => graphPicture(state, found), failed).then((drawn) => show(picture, drawn));
    }
    return isBusy(state);
  });
  return [h("a", { class: "back", href: `#/documents${query({ team: page.team })}` }, "← Documents"), top, body];
}
