import { documentPath, get, query } from "./api.js";
import { drawer, h, show } from "./dom.js";
import { graphPicture } from "./graph.js";
import {
  KINDS, action, badge, card, counted, deleteButton, empty, facts, heading, isBusy, notice, outLink, poll, progress,
  retryButton, table, when,
} from "./parts.js";

const CHUNKS_AT_A_TIME = 25;

const held = (store, description) =>
  store.unreachable ?? [description, store.differences?.length > 0 && h("small", { class: "reason" }, ` Differs: ${store.differences.join("; ")}`)];

function explanation(state) {
  const { milvus, graph } = state.stores;
  return facts([
    ["Status", progress(state)],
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

function chunkItem({ chunk_index, section, page, artifact, text }) {
  const place = [`#${chunk_index}`, section, page && `page ${page}`, artifact].filter(Boolean);
  return h(
    "li",
    {},
    h("div", { class: "trail" }, place.map((each) => h("span", {}, each))),
    text ? h("p", { class: "text" }, text) : h("p", { class: "muted" }, "No text is stored for a confidential chunk."),
  );
}

async function chunkList(key, offset = 0, list = h("ol", { class: "chunks" })) {
  const { total, chunks } = await get(documentPath("chunks", key, { offset, limit: CHUNKS_AT_A_TIME }));
  if (!total) return empty("layers", "No chunks in the index");
  list.append(...chunks.map(chunkItem));
  const left = total - offset - chunks.length;
  const more = async () => show(list.parentNode, await chunkList(key, offset + chunks.length, list));
  return [list, left > 0 && action(`Show more (${left.toLocaleString()} left)`, more)];
}

export function documentPage(page) {
  const key = { source_id: page.params.get("id") ?? "", team_id: page.team, kind: page.params.get("kind") };
  const [top, explained, events, picture, chunks] = Array.from({ length: 5 }, () => h("div"));
  const body = h("div", { class: "stack", hidden: true }, h("div", { class: "columns" }, card("State", explained), card("Graph neighbours", picture)), card("Events", events), card("Chunks", chunks));
  const failed = (error) => notice(error.message);

  const drawTop = drawer(top, (state) => {
    const buttons = state.status !== "Deleted" && [retryButton(state, refresh), deleteButton(state, refresh)];
    const tone = { Indexed: state.searchable ? "good" : "bad", Failed: "bad", Skipped: "warn" }[state.status] ?? "";
    show(explained, explanation(state));
    show(events, table(["Type", "Outcome", "Happened", "Id"], state.events.toReversed().map(eventRow)));
    return [heading(state.title ?? state.source_id, `${KINDS[state.kind]} · ${state.source_id}`, buttons), h("p", { class: `notice ${tone}` }, state.verdict)];
  });
  let drawnFor;
  const refresh = poll(page, async () => {
    const state = await get(documentPath("documents", key));
    drawTop(state);
    body.hidden = false;
    const version = JSON.stringify([state.serving, state.stores, isBusy(state)]);
    if (version !== drawnFor) {
      drawnFor = version;
      chunkList(key).catch(failed).then((list) => show(chunks, list));
      get(documentPath("neighbours", key)).then((found) => graphPicture(state, found), failed).then((drawn) => show(picture, drawn));
    }
    return isBusy(state);
  });
  return [h("a", { class: "back", href: `#/documents${query({ team: page.team })}` }, "← Documents"), top, body];
}
