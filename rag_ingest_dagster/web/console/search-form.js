// The search's form, filled from an address and giving one.

import { get, query } from "./api.js";
import { h, show } from "./dom.js";
import { KINDS, field, notice, select, typeName } from "./parts.js";
import { picker } from "./picker.js";
import { DAYS, NUMBERS, PICKED, TYPED, moment } from "./search-address.js";

const MODES = [["hybrid", "Meaning and words"], ["dense", "Meaning"], ["keyword", "Words"]];
const FOLDED_AWAY = [...Object.keys({ ...PICKED, ...TYPED, ...DAYS, ...NUMBERS }), "metadata", "exclude_system", "as_user"];

const tick = (name, value, label, checked) => h("label", { class: "tick" }, h("input", { type: "checkbox", name, value, checked }), label);

function visibilityTicks({ me, team }, chosen) {
  const node = h("span", { class: "row", role: "group", "aria-label": "Visibility" });
  const offer = (names) => {
    const offered = [...node.querySelectorAll("input")].map((each) => each.value);
    const fresh = [...new Set(names)].filter((name) => !offered.includes(name));
    node.append(...fresh.map((name) => tick("visibility", name, name, chosen.includes(name))));
  };
  offer(me.visibilities ?? ["public", ...chosen]);
  // Without the list an admin can still search what is public, and a search says what is wrong.
  if (me.admin) get(`summary${query({ team_id: team })}`).then((summary) => offer(summary.visibilities), () => {});
  return node;
}

/** Counting reads all the team's documents, so it waits until the filters are opened. */
function pickers(team, address) {
  const made = Object.fromEntries(Object.entries(PICKED).map(([name, label]) => [name, picker(name, label, address.getAll(name))]));
  const status = h("div", {}, h("small", {}, "Loading the team's types and tags…"));
  made.kind.offer(["message", "doc", "media"].map((value) => ({ value, name: KINDS[value] })));
  const offer = (choices) => {
    made.doc_type.offer(choices.doc_type.map((each) => ({ ...each, name: typeName(each.value) })));
    for (const name of ["tags", "collection", "channel_id"]) made[name].offer(choices[name]);
    made.all_tags.offer(choices.tags.length > 1 ? choices.tags : []);
    status.remove();
  };
  let loading;
  const load = () => (loading ??= get(`choices${query({ team_id: team })}`).then(offer, (error) => show(status, notice(error.message))));
  return { load, node: h("div", { class: "pickers" }, status, Object.values(made).map((each) => each.node)) };
}

function dayField(name, address) {
  const given = address.get(name) ?? "";
  const input = h("input", { type: "date", name, value: given.slice(0, 10), max: "9999-12-30" });
  const zone = given.includes("T") && given !== moment(name, input.value) && given.match(/[+-]\d\d:\d\d$|Z$/)?.[0].replace("Z", "");
  const label = h("span", {}, DAYS[name][0], typeof zone === "string" && ` (UTC${zone})`);
  input.addEventListener("change", () => show(label, DAYS[name][0]));
  return field(label, input);
}

/** Calls `onSearch` with the address that the form now stands for. */
export function searchForm(page, initial, onSearch) {
  let address = initial;
  const input = (name, attributes) => h("input", { name, value: address.get(name), ...attributes });
  const choices = pickers(page.team, address);

  function changed(event) {
    if (event.type === "submit") event.preventDefault();
    else if (!event.target.name || event.target.name === "q") return;
    const values = [...new FormData(form)].map(([name, value]) => {
      if (!(name in DAYS && value)) return [name, name in PICKED ? value : value.trim()];
      // A day that came with the address keeps the time zone of whoever chose it.
      return [name, address.get(name)?.startsWith(`${value}T`) ? address.get(name) : moment(name, value)];
    });
    onSearch((address = new URLSearchParams([["team", page.team], ...values.filter(([, value]) => value)])));
  }

  const form = h(
    "form",
    { class: "card stack", role: "search", onsubmit: changed, onchange: changed },
    h("div", { class: "query" }, input("q", { type: "search", placeholder: "A question, or a few words", "aria-label": "Query", autofocus: !address.get("q") }), h("button", { class: "primary" }, "Search")),
    h(
      "div",
      { class: "row wide" },
      select({ name: "mode", "aria-label": "Match by" }, MODES, address.get("mode")),
      visibilityTicks(page, address.getAll("visibility")),
      tick("expand", "on", "Follow the graph", address.has("expand")),
      tick("rerank", "on", "Rerank", address.has("rerank")),
    ),
    h(
      "details",
      { open: FOLDED_AWAY.some((name) => address.has(name)), ontoggle: choices.load },
      h("summary", {}, "Filters and options"),
      choices.node,
      h(
        "div",
        { class: "fields" },
        Object.keys(DAYS).map((name) => dayField(name, address)),
        Object.entries(TYPED).map(([name, label]) => field(label, input(name, { placeholder: "one, another" }))),
        !page.me.user_id && field("As the user", input("as_user")),
        field("Metadata", input("metadata", { placeholder: "key=value, key=value" })),
        Object.entries(NUMBERS).map(([name, [label, limits]]) => field(label, input(name, { type: "number", ...limits }))),
        tick("exclude_system", "on", "Leave out system messages", address.has("exclude_system")),
      ),
    ),
  );
  return form;
}
