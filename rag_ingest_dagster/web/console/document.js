// One document or message: its text first, and behind "Advanced" why it is or is not searchable.

import { documentPath, download, get } from "./api.js";
import { author } from "./authors.js";
import { timeline } from "./chat.js";
import { h, live, show } from "./dom.js";
import { graphPicture } from "./graph.js";
import {
  action, audience, badge, card, channelHref, channelName, counted, deleteButton, facts, heading, isBusy, kindOf, notice, outLink, personHref, poll,
  progress, retryButton, table, when,
} from "./parts.js";
import { passages } from "./passages.js";
import { backLink } from "./places.js";
import { canRetry, hasProblem, problem } from "./reasons.js";
import { titleOf } from "./rows.js";
import { followTransfers, transferList } from "./transfers.js";
import { newVersionButton } from "./upload.js";

const MESSAGES_AROUND = 21;
const EVENTS_AT_A_TIME = 100;

/** As the reader last left "Advanced", so that a walk through the graph need not open it at each step. */
let isAdvancedOpen = null;

const held = (store, description) =>
  store.unreachable ?? [description, store.differences?.length > 0 && h("small", { class: "reason" }, ` Differs: ${store.differences.join("; ")}`)];

function explanation(state) {
  const { milvus, graph } = state.stores;
  return facts([
    ["Status", progress(hasProblem(state) ? { status: state.status } : state)],
    ["Id", h("code", {}, state.source_id)],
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

/** Says nothing to staff of a document that is well. */
function verdict(state, admin) {
  const say = (text, tone = "") => h("p", { class: `notice ${tone}` }, text);
  if (hasProblem(state)) return say(`${state.chunks ? "The newest version failed." : "Not searchable."} ${problem(state)}`, state.status === "Failed" ? "bad" : "warn");
  if (state.status === "Deleted" || (state.status === "Indexed" && !state.serving)) return say("This has been deleted.");
  if (isBusy(state)) return say(state.searchable ? "A change to it is being read. Until then, this version answers." : "Not searchable. A change to it is being read.", "busy");
  if (state.visibility === "confidential") return say("This is confidential: nobody can search or read its text here, or download its original.", "warn");
  if (admin) return say(state.verdict, state.searchable ? "good" : "bad");
  return !state.searchable && say("Search cannot find this at the moment. Tell your admin if that goes on.", "warn");
}

function buttons(state, refresh, { read_only, max_file_bytes }) {
  const writes = !read_only && state.status !== "Deleted";
  return [
    outLink(state.url, "Source", { class: "button" }),
    state.original && action("Download the original", () => download(documentPath("originals", state), state.original), "primary"),
    writes && [state.kind === "media" && newVersionButton(state, max_file_bytes, refresh), canRetry(state) && retryButton(state, refresh), deleteButton(state, refresh)],
  ];
}

function top(state, refresh, me) {
  const { kind, team_id, title, source_id } = state;
  const isMessage = kind === "message";
  const by = state.author_name ?? (isMessage && state.user_id);
  const about = [
    !isMessage && kindOf(state),
    kind === "media" && title && title !== source_id && source_id,
    by && (state.user_id ? h("a", { href: personHref(team_id, state.user_id) }, author(state, team_id)) : by),
    state.channel_id && h("a", { href: channelHref(team_id, state.channel_id) }, channelName(state)),
    state.sent_at && when(state.sent_at),
    kind === "media" && state.serving && !state.original && state.visibility !== "confidential" && "its original is no longer in the bucket",
    state.visibility && state.visibility !== "public" && audience(state.visibility),
  ];
  const trail = h("span", { class: "trail" }, about.filter(Boolean).map((each) => h("span", {}, each)));
  return [heading(isMessage && by ? ["A message from ", author(state, team_id)] : titleOf({ ...state, excerpt: null }), trail, buttons(state, refresh, me)), verdict(state, me.admin)];
}

/** In its thread if it has one, and else in its channel. Null for one that stands in no conversation, as a system's notice. */
async function conversation({ team_id, source_id, channel_id, thread_id, reply_to }, words) {
  const scope = thread_id || reply_to || !channel_id ? { thread: source_id } : { channel: channel_id };
  const found = await timeline(team_id, scope, { around: source_id }, { limit: MESSAGES_AROUND, cited: { id: source_id, words } }).catch((error) => {
    if (error.status !== 404) throw error;
  });
  return found?.node.querySelector(".cited") ? found : null;
}

export function documentPage(page) {
  const { me, team, params } = page;
  const key = { source_id: params.get("id") ?? "", team_id: team, kind: params.get("kind") };
  const cited = /^\d{1,9}$/.test(params.get("passage") ?? "") ? { index: Number(params.get("passage")), words: params.getAll("word") } : null;
  const [explained, events, picture, text] = Array.from({ length: 4 }, () => h("div"));
  const cards = h("div", { class: "stack" }, h("div", { class: "columns" }, card("State", explained), card("Graph neighbours", picture)), card("Events", events));
  const advanced = h("details", { class: "advanced-cards", open: isAdvancedOpen ?? me.admin, ontoggle: () => ((isAdvancedOpen = advanced.open), refresh()) }, h("summary", {}, "Advanced"), cards);
  const body = h("div", { class: "stack", hidden: true }, !me.read_only && transferList(team, key.source_id), card(null, text), advanced);
  const failed = (error) => notice(error.message);

  let offset = 0;
  const above = live(h("div"), (state) => {
    if (state.absent) return [heading("Not found"), notice(state.absent, "warn")];
    show(explained, explanation(state), !me.read_only && state.status !== "Deleted" && !hasProblem(state) && retryButton(state, refresh, "small more", "Rewrite"));
    const older = state.events_total - offset - state.events.length;
    const turn = (label, by) => action(label, () => ((offset = Math.max(offset + by, 0)), refresh()), "small");
    show(events, [
      offset > 0 && turn(`Show newer (${offset.toLocaleString()})`, -EVENTS_AT_A_TIME),
      table(["Type", "Outcome", "Happened", "Id"], state.events.toReversed().map(eventRow)),
      older > 0 && turn(`Show older (${older.toLocaleString()})`, EVENTS_AT_A_TIME),
    ]);
    return top(state, refresh, me);
  });

  async function drawText(state, isFirst) {
    const talk = state.kind === "message" && state.serving && (await conversation(state, params.getAll("word")));
    show(text, talk ? talk.node : await passages(key, cited));
    if (talk) talk.reveal();
    else if (isFirst) text.querySelector(".cited")?.scrollIntoView({ block: "nearest" });
  }
  let [textOf, pictureOf] = [null, null];
  const refresh = poll(page, async () => {
    const state = await get(documentPath("documents", key, { offset, limit: EVENTS_AT_A_TIME })).catch((error) => {
      if (error.status >= 500 || error.status === 429) throw error;
      return { absent: error.message };
    });
    above.update(state);
    if ((body.hidden = Boolean(state.absent))) {
      for (const each of [explained, events, picture, text]) show(each);
      return (textOf = pictureOf = null);
    }
    const version = JSON.stringify([state.serving, state.stores, state.visibility, isBusy(state)]);
    if (version !== textOf) await drawText(state, !textOf).then(() => (textOf = version), (error) => show(text, failed(error)));
    if (advanced.open && version !== pictureOf) {
      pictureOf = version;
      show(picture, await get(documentPath("neighbours", key)).then((found) => graphPicture(state, found), failed));
    }
    return (await followTransfers(team)) || isBusy(state);
  });
  return [backLink(team, "documents", "search", "channel", "person", "name"), above, body];
}
