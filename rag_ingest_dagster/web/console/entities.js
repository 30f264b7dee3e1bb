// The names in a team's documents, and one name with its documents and companions.

import { get, query } from "./api.js";
import { h, show } from "./dom.js";
import { card, counted, empty, entityHref, finder, heading, notice, searchHref } from "./parts.js";
import { backLink, drawAgain, growing } from "./places.js";
import { writings } from "./rows.js";
import { showing } from "./shown.js";

const ROWS = 50;
const MOST_ROWS = 950;

const count = ({ documents, more }) => `${documents.toLocaleString()}${more ? "+" : ""}`;

const chips = (names, team) =>
  h("div", { class: "chips" }, names.map((each) => h("a", { class: "button small", href: entityHref(team, each.name) }, each.name, h("small", {}, count(each)))));

export function entitiesPage(page) {
  const { team } = page;
  const found = h("section", { class: "card stack" });
  const draw = (q) =>
    show(found, growing("names", { step: 60, most: 480 }, async (wanted) => {
      const names = await get(`entities${query({ team_id: team, q, limit: wanted + 1 })}`);
      return [names.length ? chips(names.slice(0, wanted), team) : empty("name", q ? "No such name" : "No names yet", !q && "Names appear as documents are indexed."), names.length > wanted];
    }));
  return [heading("Names", `Who and what ${team} writes about most, and in how many documents.`), finder(page, "names", "Find a person, place, product or code", draw), found];
}

export function entityPage({ me, team, params }) {
  const body = h("div", { class: "stack" });
  const look = (limit) => get(`entities/${encodeURIComponent(params.get("name") || " ")}${query({ team_id: team, limit })}`);
  const section = (found, key, title, step, draw) => {
    const list = async (wanted) => {
      const items = (wanted > step ? await look(wanted + 1) : found)[key];
      return [draw(items.slice(0, wanted), team), items.length > wanted];
    };
    return found[key].length > 0 && card(title, growing(key, { step, most: MOST_ROWS }, list));
  };
  const draw = (found) => [
    heading(found.name, `In ${found.more ? "at least " : ""}${counted(found.documents, "document")}`, h("a", { class: "button", href: searchHref(me, team, { q: found.name }, found.visibilities) }, "Search for it")),
    section(found, "related", "Named with it", ROWS / 2, chips),
    section(found, "about", "About it", ROWS, writings),
    section(found, "referring", "Referring to it", ROWS, writings),
    section(found, "written", "Written by them", ROWS, writings),
  ];
  look(ROWS + 1)
    .then((found) => (showing(body, [...found.about, ...found.referring, ...found.written], drawAgain), draw(found)))
    .catch((error) => [heading("Name"), notice(error.message)])
    .then((drawn) => show(body, drawn));
  return [backLink(team, "names"), body];
}
