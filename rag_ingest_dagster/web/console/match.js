// One result of a search: a conversation, or a stretch of a document.

import { get, query, read } from "./api.js";
import { isSaid, line, words } from "./chat.js";
import { h, show } from "./dom.js";
import { action, audience, channelName, documentHref, entityHref, icon, outLink, typeName, when } from "./parts.js";
import { player } from "./player.js";
import { spansOf } from "./prose.js";
import { showing } from "./shown.js";
import { thumbs } from "./thumbs.js";

const NEIGHBOURS_ON_DEMAND = 3;
const MOST_CITED_WORDS = 12;

const hop = ({ way, through, ...from }, at, team_id) => [
  at ? ", then from " : "From ",
  h("a", { href: documentHref({ ...from, team_id }) }, from.source_id),
  way === "reply" ? " by a reply" : [` by the ${way} `, way === "name" ? h("a", { href: entityHref(team_id, through) }, through) : through],
];

/** The address that opens the message or the passage, with the query's words marked. */
export function citation(match, team_id) {
  const marked = [...new Set(spansOf(match).map((span) => match.snippet.slice(...span)))];
  return documentHref({ ...match, team_id }, { passage: match.source_ref.split("#").at(-1), word: marked.slice(0, MOST_CITED_WORDS) });
}

export const sourceName = (match) => (isSaid(match) ? (channelName(match) ?? "Conversation") : (match.title ?? match.source_id));

/** With what stands around it. A neighbour that is taken away leaves by itself. */
export function exchange(match, team_id) {
  const isMessage = isSaid(match);
  const alone = !match.before.length && !match.after.length;
  const one = (each, isMain) => (isMessage ? line(each, team_id, { isMain: isMain && !alone }) : h("div", {}, words(each)));
  const neighbour = (each) => {
    const node = showing(one(each, false), [each]);
    node.classList.add("neighbour");
    return node;
  };
  return h("div", { class: "talk" }, match.before.map(neighbour), one(match, true), match.after.map(neighbour));
}

export function sourceHeader(match, team_id, ...more) {
  const place = isSaid(match) ? [match.thread_id && "in a thread"] : [match.section !== match.title && match.section, match.page && `page ${match.page}`];
  return h(
    "header",
    { class: "row" },
    h("span", { class: "title" }, icon(match.kind), h("a", { href: citation(match, team_id) }, sourceName(match))),
    place.some(Boolean) && h("small", {}, place.filter(Boolean).join(" · ")),
    match.visibility !== "public" && audience(match.visibility),
    more,
  );
}

async function messagesAround(match, { team_id, as_user, filters }) {
  const thread = match.thread_id ?? (match.channel_id ? null : match.source_id);
  const whose = as_user && { as_user, visibility: filters.visibility };
  const { messages } = await get(`messages${query({ team_id, ...whose, thread, around: match.source_id, limit: 2 * NEIGHBOURS_ON_DEMAND + 1 })}`);
  const at = messages.findIndex((each) => each.source_id === match.source_id);
  return at < 0 ? match : { ...match, before: messages.slice(0, at), after: messages.slice(at + 1, at + 1 + NEIGHBOURS_ON_DEMAND) };
}

/** The same query within this one document, whose neighbours need only be readable. */
async function passagesAround(match, asked) {
  const filters = { ...asked.filters, source_id: match.source_id, kind: match.kind };
  const { team_id, as_user, query, mode, top_k, asked_at } = asked;
  let [found, page] = [null, { more: true, matches: [] }];
  for (let offset = 0; !found && page.more; offset += page.matches.length) {
    page = await read("POST", "rag/search_docs", { team_id, as_user, query, filters, top_k, asked_at, offset, mode: match.via === "graph" ? "hybrid" : mode, context: NEIGHBOURS_ON_DEMAND });
    found = page.matches.find((each) => each.source_ref === match.source_ref);
  }
  return found ?? match;
}

export function result(match, asked) {
  const { team_id } = asked;
  const isMessage = isSaid(match);
  const body = h("div", {}, exchange(match, team_id));
  const around = action(isMessage ? "Show the conversation" : "Show the text around it", async () => {
    const found = await (isMessage ? messagesAround : passagesAround)(match, asked);
    show(body, exchange(found, team_id));
    around.replaceWith(h("small", {}, found.before.length || found.after.length ? "" : "Nothing stands around it."));
  }, "quiet small");
  const score = h("small", { class: "score advanced", title: "Score" }, match.relevance === null ? match.score.toFixed(2) : `${Math.round(match.relevance * 100)}% relevant`);
  const about = isMessage ? [] : [typeName(match.source_type), match.author_name, when(match.created_at, { dateStyle: "medium" }), outLink(match.url, "Source")];
  const node = h(
    "article",
    { class: "card match" },
    sourceHeader(match, team_id, score),
    match.path && h("small", { class: "path advanced" }, match.path.map((step, at) => hop(step, at, team_id))),
    body,
    !isMessage && player(match, { ...match, team_id }),
    h(
      "footer",
      { class: "row" },
      about.length > 0 && h("div", { class: "trail" }, about.filter(Boolean).map((each) => h("span", {}, each))),
      !asked.context && !match.before.length && !match.after.length && around,
      thumbs(asked, { source_id: match.source_id, kind: match.kind }),
    ),
  );
  return showing(node, [match]);
}
