// The names in a team's documents, and one name with its documents and companions.

import { get, query } from "./api.js";
import { h, show } from "./dom.js";
import { KINDS, badge, card, counted, documentHref, empty, entityHref, heading, icon, notice, remember, table, when } from "./parts.js";

const count = ({ documents, more }) => `${documents.toLocaleString()}${more ? "+" : ""}`;

const chips = (names, team) =>
  h("div", { class: "chips" }, names.map((each) => h("a", { class: "button small", href: entityHref(team, each.name) }, each.name, h("small", {}, count(each)))));

export function entitiesPage({ team, params }) {
  const list = h("div", { "aria-live": "polite" });
  const input = h("input", { type: "search", value: params.get("q"), placeholder: "A person, place, product or code", "aria-label": "Name", autofocus: true });
  let latest = 0;
  async function run(event) {
    event?.preventDefault();
    const [mine, q] = [++latest, input.value.trim()];
    if (event) remember(`#/names${query({ team, q })}`);
    const drawn = await get(`entities${query({ team_id: team, q, limit: 60 })}`).then(
      (names) => (names.length ? chips(names, team) : empty("name", "No such name", !q && "Names appear as documents are indexed.")),
      (error) => notice(error.message),
    );
    if (mine === latest) show(list, drawn);
  }
  run();
  const form = h("form", { class: "card stack", role: "search", onsubmit: run }, h("div", { class: "query" }, input, h("button", { class: "primary" }, "Find")), list);
  return [heading("Names", `Who and what ${team} writes about, and in how many documents.`), form];
}

function documents(title, found, team) {
  const row = (each) => [
    h("div", { class: "named" }, icon(each.kind), h("div", {}, h("a", { class: !each.title && each.excerpt && "excerpt", href: documentHref({ ...each, team_id: team }) }, each.title ?? each.excerpt ?? each.source_id), h("small", {}, KINDS[each.kind], each.channel_name && ` in #${each.channel_name}`))),
    each.author_name,
    badge(each.visibility),
    when(each.sent_at),
  ];
  return found.length > 0 && card(title, table(["Document", "Author", "Visibility", "Written"], found.map(row)));
}

export function entityPage({ team, params }) {
  const body = h("div", { class: "stack" });
  const draw = (found) => [
    heading(found.name, `In ${found.more ? "at least " : ""}${counted(found.documents, "document")}`, h("a", { class: "button", href: `#/search${query({ team, q: found.name })}` }, "Search for it")),
    found.related.length > 0 && card("Named with it", chips(found.related, team)),
    documents("About it", found.about, team),
    documents("Referring to it", found.referring, team),
    documents("Written by them", found.written, team),
  ];
  get(`entities/${encodeURIComponent(params.get("name") ?? "")}${query({ team_id: team })}`)
    .then(draw)
    .catch((error) => notice(error.message))
    .then((drawn) => show(body, drawn));
  return [h("a", { class: "back", href: `#/names${query({ team })}` }, "← Names"), body];
}
