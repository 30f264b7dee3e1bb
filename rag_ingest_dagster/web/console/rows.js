// A document or a message in a list.

import { author } from "./authors.js";
import { h } from "./dom.js";
import { audience, channelName, documentHref, icon, kindOf, when } from "./parts.js";
import { showing } from "./shown.js";

/** A message has no title, and its id means nothing to a reader. */
export function titleOf({ title, excerpt, kind, source_id, status, visibility }) {
  if (title || kind !== "message") return title ?? source_id;
  return excerpt ?? (status === "Deleted" ? "A deleted message" : visibility === "confidential" ? "A confidential message" : "A message");
}

export function named(state, team_id) {
  const { kind, title, source_id } = state;
  const by = state.author_name ?? (kind === "message" && state.user_id);
  const about = [by ? author(state, team_id) : kindOf(state), state.channel_id && ` in ${channelName(state)}`, kind === "media" && title && title !== source_id && ` · ${source_id}`];
  const link = h("a", { class: !title && kind === "message" && "excerpt", href: documentHref({ ...state, team_id }) }, titleOf(state));
  return h("div", { class: "named" }, icon(kind), h("div", {}, link, h("small", {}, about)));
}

export const writings = (found, team) =>
  h(
    "ul",
    { class: "writings" },
    found.map((each) => showing(h("li", {}, named(each, team), each.visibility !== "public" && audience(each.visibility), each.sent_at && when(each.sent_at)), [each])),
  );
