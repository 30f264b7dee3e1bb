// One result of a search.

import { read } from "./api.js";
import { h, show } from "./dom.js";
import { action, badge, documentHref, entityHref, icon, outLink, typeName, when } from "./parts.js";
import { prose, spansOf, withheld } from "./prose.js";

const NEIGHBOURS_ON_DEMAND = 3;
const MOST_CITED_WORDS = 12;

const author = (match) => match.author_name ?? match.user_id ?? match.agent_id;

const words = (match) => (match.snippet ? prose(match.snippet, spansOf(match)) : withheld());

const signature = (match) => match.kind === "message" && h("small", {}, h("strong", {}, author(match)), " ", when(match.sent_at ?? match.created_at));

const neighbour = (match) => h("div", { class: "neighbour" }, signature(match), words(match));

const hop = ({ way, through, ...from }, at, team_id) => [
  at ? ", then from " : "From ",
  h("a", { href: documentHref({ ...from, team_id }) }, from.source_id),
  way === "reply" ? " by a reply" : [` by the ${way} `, way === "name" ? h("a", { href: entityHref(team_id, through) }, through) : through],
];

function citation(match, team_id) {
  const marked = [...new Set(spansOf(match).map((span) => match.snippet.slice(...span)))];
  return documentHref({ ...match, team_id }, { passage: match.source_ref.split("#").at(-1), word: marked.slice(0, MOST_CITED_WORDS) });
}

export function result(match, asked) {
  const isMessage = match.kind === "message";
  const channel = match.channel_id && `#${match.channel_name ?? match.channel_id}`;
  const place = isMessage
    ? [author(match) && match.source_id, match.thread_id && "in a thread", match.reply_to && "a reply"]
    : [typeName(match.source_type), match.section !== match.title && match.section, match.page && `page ${match.page}`, when(match.created_at)];
  const body = h("div", { class: "talk" });
  // Below others' lines, the header no longer shows whose the match is.
  const draw = ({ before, after }) => show(body, before.map(neighbour), h("div", {}, before.length > 0 && signature(match), words(match)), after.map(neighbour));
  const around = action(isMessage ? "Show the conversation" : "Show the text around it", async () => {
    // The same query within this one document, whose neighbours need only be readable.
    const filters = { ...asked.filters, source_id: match.source_id, kind: match.kind };
    const { team_id, as_user, query, mode, top_k, asked_at } = asked;
    let [found, page] = [null, { more: true, matches: [] }];
    for (let offset = 0; !found && page.more; offset += page.matches.length) {
      page = await read("POST", "rag/search_docs", { team_id, as_user, query, filters, top_k, asked_at, offset, mode: match.via === "graph" ? "hybrid" : mode, context: NEIGHBOURS_ON_DEMAND });
      found = page.matches.find((each) => each.source_ref === match.source_ref);
    }
    draw((found ??= match));
    around.replaceWith(h("small", {}, found.before.length || found.after.length ? "" : "Nothing stands around it."));
  }, "quiet");
  draw(match);
  return h(
    "article",
    { class: "card match" },
    h(
      "header",
      { class: "row" },
      h("span", { class: "title" }, icon(match.kind), h("a", { href: citation(match, asked.team_id) }, (isMessage ? author(match) : match.title) ?? match.source_id)),
      isMessage && h("small", {}, channel, " ", when(match.sent_at ?? match.created_at)),
      match.visibility !== "public" && badge(match.visibility),
      match.via === "graph" && badge("through the graph"),
      h("small", { class: "score", title: "Score" }, match.relevance === null ? match.score.toFixed(2) : `${Math.round(match.relevance * 100)}% relevant`),
    ),
    match.path && h("small", { class: "path" }, match.path.map((step, at) => hop(step, at, asked.team_id))),
    body,
    h("footer", { class: "row apart" }, h("div", { class: "trail" }, [...place, outLink(match.url, "Source")].filter(Boolean).map((each) => h("span", {}, each))), !asked.context && !match.before.length && !match.after.length && around),
  );
}
