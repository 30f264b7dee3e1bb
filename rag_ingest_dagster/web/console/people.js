// The people who write in a team, who among them knows of a subject, and one person's latest words.

import { get, query } from "./api.js";
import { avatar } from "./chat.js";
import { h, show } from "./dom.js";
import { exchange, sourceHeader } from "./match.js";
import { card, counted, empty, finder, heading, notice, personHref, searchHref } from "./parts.js";
import { backLink, growing } from "./places.js";
import { writings } from "./rows.js";
import { showing } from "./shown.js";
import { warnings } from "./wording.js";

const AT_A_TIME = { step: 60, most: 1000 };
const NAMED_AT_MOST = 12;
const EVIDENCE_SHOWN = 2;

export const personName = ({ name, user_id }) => name ?? user_id;

const badge = (person, team, note) =>
  h("a", { class: "tile", href: personHref(team, person.user_id) }, avatar(personName(person), person.user_id), h("span", {}, h("strong", {}, personName(person)), note && h("small", {}, note)));

const written = ({ documents }) => (documents === 1 ? "1 message or page" : `${documents.toLocaleString()} messages and pages`);

const tiles = (people, team) => h("ul", { class: "tiles" }, people.map((each) => h("li", {}, badge(each, team, written(each)))));

export const members = (team, { channel_id, private: isPrivate }) =>
  growing("members", { ...AT_A_TIME, step: 12 }, async (limit) => {
    const { people, total } = await get(`people${query({ team_id: team, channel: channel_id, limit })}`);
    const none = h("p", { class: "muted" }, isPrivate ? "Nobody is in it." : "It is open, so it needs no list of members.");
    return [total ? h("ul", { class: "members" }, people.map((each) => h("li", {}, badge(each, team)))) : none, total > limit];
  });

function expert(person, team) {
  const answer = (match) => showing(h("div", { class: "quote" }, h("div", {}, sourceHeader(match, team), exchange(match, team))), [match]);
  const node = h("section", { class: "card stack expert" }, badge(person, team, "Has answered on this"), person.evidence.slice(0, EVIDENCE_SHOWN).map(answer));
  return showing(node, person.evidence.slice(0, 1));
}

/** For a search: those of that name, and those who have answered on it. */
export async function peopleFound({ team_id, as_user, query: q, filters }) {
  const whose = { team_id, ...(as_user && { as_user, visibility: filters.visibility }) };
  const [{ people }, found] = await Promise.all([get(`people${query({ ...whose, q: q.slice(0, 1024), limit: NAMED_AT_MOST })}`), get(`experts${query({ ...whose, q })}`)]);
  if (!people.length && !found.experts.length) return empty("people", "Nobody matches", "Nobody has this name, or has answered on this subject.");
  return [
    warnings(found.warnings).map((text) => notice(text, "warn")),
    people.length > 0 && tiles(people, team_id),
    found.experts.length > 0 && [h("h2", { class: "count" }, `${counted(found.experts.length, "person").replace("persons", "people")} to ask`), found.experts.map((each) => expert(each, team_id))],
  ];
}

export function peoplePage(page) {
  const { team } = page;
  const found = h("div", { class: "stack" });
  const draw = (q) =>
    show(
      found,
      growing("people", AT_A_TIME, async (limit) => {
        const { people, total } = await get(`people${query({ team_id: team, q, limit })}`);
        return [total ? tiles(people, team) : empty("people", q ? "Nobody has this name" : "Nobody has written yet"), total > limit];
      }),
      q && h("a", { class: "button more", href: `#/search${query({ team, q, show: "people" })}` }, "Who knows about this?"),
    );
  return [heading("People", "Those who have written something that you can read."), finder(page, "people", "Find a person, or a subject", draw), found];
}

export function personPage({ me, team, params }) {
  const user_id = params.get("id") ?? "";
  const body = h("div", { class: "stack" });
  const latest = () =>
    growing("written", { step: 25, most: 999 }, async (count) => {
      const found = await get(`documents${query({ team_id: team, user_id, sort: "written", limit: count + 1 })}`);
      return [writings(found.slice(0, count), team), found.length > count];
    });
  const draw = ([{ people: [person] }, { visibilities }]) => {
    if (!person) return [heading("Person"), empty("people", "They have written nothing that you can read")];
    const search = h("a", { class: "button", href: searchHref(me, team, { user_id }, visibilities) }, "Search what they wrote");
    return [heading(personName(person), written(person), search), card("Their latest", latest())];
  };
  const asked = user_id ? get(`people${query({ team_id: team, user_id })}`) : { people: [] };
  Promise.all([asked, get(`summary${query({ team_id: team })}`)])
    .then(draw, (error) => [heading("Person"), notice(error.message)])
    .then((drawn) => show(body, drawn));
  return [backLink(team, "people", "channel", "search"), body];
}
