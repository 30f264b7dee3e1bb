// A document's neighbours, in a column on each side of it, so that no two labels overlap however many there are.

import { h, svg } from "./dom.js";
import { documentHref, empty, entityHref } from "./parts.js";

const [WIDTH, ROW, REACH] = [460, 42, 82];
const MOST_OF_A_RELATION = 8;
const LABEL_CHARACTERS = 19;
const RELATIONS = {
  BELONGS_TO: "belongs to", AUTHORED: "author", MENTIONS: "mentions", ABOUT: "about", REFERS_TO: "refers to", REPLIES_TO: "replies to",
  LINKS_TO: "links to", LINKED_FROM: "links here", ATTACHED_TO: "attached", RELATED: "related",
};
const LABELS = { MicroDAO: "Team", Entity: "Name" };

function shortened(text) {
  const characters = Array.from(text);
  return characters.length > LABEL_CHARACTERS ? `${characters.slice(0, LABEL_CHARACTERS - 1).join("")}…` : text;
}

function spoke(neighbour, side, y, team_id) {
  const [x, name] = [side * REACH, neighbour.title ?? neighbour.id];
  const text = (shift, kind, words) => svg("text", { x: x + side * 14, y: y + shift, class: kind, "text-anchor": side > 0 ? "start" : "end" }, words);
  const href = neighbour.label === "Entity" ? entityHref(team_id, name) : neighbour.kind && documentHref({ source_id: neighbour.id, team_id, kind: neighbour.kind });
  return svg(
    href ? "a" : "g",
    { class: neighbour.relation.toLowerCase(), href },
    svg("title", {}, name),
    svg("path", { d: `M0 0C${x / 2} 0 ${x / 2} ${y} ${x} ${y}` }),
    svg("circle", { cx: x, cy: y, r: 6 }),
    text(-1, "name", shortened(name)),
    text(13, "kind", `${LABELS[neighbour.label] ?? neighbour.label} · ${RELATIONS[neighbour.relation]}`),
  );
}

export function graphPicture(state, neighbours) {
  if (!neighbours.length) return empty("pulse", "Not in the graph");
  const drawn = Object.keys(RELATIONS).flatMap((relation) => neighbours.filter((each) => each.relation === relation).slice(0, MOST_OF_A_RELATION));
  const half = Math.ceil(drawn.length / 2);
  const column = (members, side) => members.map((each, at) => spoke(each, side, (at - (members.length - 1) / 2) * ROW, state.team_id));
  const height = Math.max(half, 4) * ROW + 12;
  return [
    svg(
      "svg",
      { class: "graph", viewBox: `${-WIDTH / 2} ${-height / 2} ${WIDTH} ${height}`, role: "group", "aria-label": "Graph neighbours" },
      column(drawn.slice(0, half), -1),
      column(drawn.slice(half), 1),
      svg("circle", { class: "centre", r: 20 }),
      svg("text", { class: "centre", y: 4, "text-anchor": "middle" }, "this"),
    ),
    drawn.length < neighbours.length && h("small", {}, `and ${neighbours.length - drawn.length} more`),
  ];
}
