// The search's box and its filters, filled from an address and giving one.

import { get, query } from "./api.js";
import { h, show } from "./dom.js";
import { KINDS, audienceName, channelName, field, icon, notice, select, typeName } from "./parts.js";
import { personName } from "./people.js";
import { picker } from "./picker.js";
import { DAYS, NUMBERS, PICKED, TYPED, moment } from "./search-address.js";

const MODES = [["hybrid", "Meaning and words"], ["dense", "Meaning"], ["keyword", "Words"]];
const SHOWS = [["", "All"], ["conversations", "Conversations"], ["files", "Files"], ["people", "People"], ["channels", "Channels"]];
const RARELY_PICKED = ["all_tags", "kind"];
const ADVANCED = [...RARELY_PICKED, ...Object.keys({ ...TYPED, ...NUMBERS }), "metadata", "exclude_system", "as_user", "rerank"];
const FILTERS = [...new Set([...Object.keys({ ...PICKED, ...DAYS }), ...ADVANCED])];
// A browser reports a year as a date from its first digit on, as 0002.
const FIRST_DAY = "1000-01-01";

const tick = (name, value, label, checked) => h("label", { class: "tick" }, h("input", { type: "checkbox", name, value, checked }), label);

function visibilityTicks({ me, team }, chosen) {
  const ticks = h("div", { class: "picks" });
  const node = h("fieldset", { class: "picker" }, h("legend", {}, "Visibility"), ticks);
  const offer = (names) => {
    const offered = [...node.elements].map((each) => each.value);
    const fresh = [...new Set(names)].filter((name) => !offered.includes(name));
    ticks.append(...fresh.map((name) => tick("visibility", name, audienceName(name), chosen.includes(name))));
    node.hidden = node.elements.length < 2;
  };
  offer(me.visibilities ?? ["public", ...chosen]);
  // Without the list an admin can still search what is public, and a search says what is wrong.
  if (me.admin) get(`summary${query({ team_id: team })}`).then((summary) => offer(summary.visibilities), () => {});
  return node;
}

/** Counting is work for the server, so it waits until the filters are opened. */
function pickers(team, address) {
  const made = Object.fromEntries(Object.entries(PICKED).map(([name, label]) => [name, picker(name, label, address.getAll(name))]));
  const status = h("div", {}, h("small", {}, "Loading…"));
  made.kind.offer(["message", "doc", "media"].map((value) => ({ value, name: KINDS[value] })));
  const offer = ([choices, { people }]) => {
    made.channel_id.offer(choices.channel_id.map((each) => ({ ...each, name: channelName({ channel_id: each.value, name: each.name }) })));
    made.user_id.offer(people.map((each) => ({ ...each, value: each.user_id, name: personName(each) })).sort((one, other) => other.documents - one.documents));
    made.doc_type.offer(choices.doc_type.map((each) => ({ ...each, name: typeName(each.value) })));
    for (const name of ["tags", "collection"]) made[name].offer(choices[name]);
    made.all_tags.offer(choices.tags.length > 1 ? choices.tags : []);
    status.remove();
  };
  let loading;
  const ask = () => Promise.all([get(`choices${query({ team_id: team })}`), get(`people${query({ team_id: team, limit: 1000 })}`)]);
  return { load: () => (loading ??= ask().then(offer, (error) => show(status, notice(error.message)))), status, nodes: (...names) => names.map((name) => made[name].node) };
}

function dayField(name, address) {
  const given = address.get(name) ?? "";
  const input = h("input", { type: "date", name, value: given.slice(0, 10), min: FIRST_DAY, max: "9999-12-30" });
  const zone = given.includes("T") && given !== moment(name, input.value) && given.match(/[+-]\d\d:\d\d$|Z$/)?.[0].replace("Z", "");
  const label = h("span", {}, DAYS[name][0], typeof zone === "string" && ` (UTC${zone})`);
  input.addEventListener("change", () => show(label, DAYS[name][0]));
  return field(label, input);
}

/** Calls `onSearch` with the address that the form now stands for. It `amends` the last if the same field was typed in again. */
export function searchForm(page, initial, onSearch) {
  let [address, typedIn, shows] = [initial, null, SHOWS.some(([name]) => name === initial.get("show")) ? initial.get("show") : ""];
  const input = (name, attributes) => h("input", { name, value: address.get(name), ...attributes });
  const choices = pickers(page.team, address);

  function search({ target, type }) {
    const values = [box, filters].flatMap((form) => [...new FormData(form)]).map(([name, value]) => {
      if (!(name in DAYS && value)) return [name, name in PICKED ? value : value.trim()];
      // A day that came with the address keeps the time zone of whoever chose it.
      return [name, address.get(name)?.startsWith(`${value}T`) ? address.get(name) : moment(name, value)];
    });
    const amends = typedIn === target;
    typedIn = ["date", "number"].includes(target.type) ? target : null;
    address = new URLSearchParams([["team", page.team], ...[...values, ["show", shows]].filter(([, value]) => value)]);
    mark();
    onSearch(address, { amends, submitted: type === "submit" });
  }
  const changed = (event) => event.target.name && !(event.target.type === "date" && !event.target.validity.valid) && search(event);

  function mark() {
    const count = FILTERS.filter((name) => address.has(name)).length;
    show(toggle, icon("filter"), "Filters", count > 0 && h("span", { class: "badge busy" }, count));
    clear.hidden = !count;
    clear.href = `#/search${query({ team: page.team, q: address.get("q"), show: shows })}`;
    for (const each of tabs) each.setAttribute("aria-pressed", each.value === shows);
  }
  function open(isOpen) {
    filters.hidden = !isOpen;
    toggle.setAttribute("aria-expanded", isOpen);
    if (isOpen) choices.load();
  }

  const tabs = SHOWS.map(([value, label]) => h("button", { type: "button", value, onclick: (event) => ((shows = value), search(event)) }, label));
  const toggle = h("button", { type: "button", class: "small", "aria-controls": "filters", onclick: () => open(filters.hidden) });
  const clear = h("a", {}, "Clear the filters");
  const box = h(
    "form",
    { class: "stack", role: "search", onsubmit: search },
    h("div", { class: "query" }, icon("search"), input("q", { type: "search", placeholder: "Ask a question, or search", "aria-label": "Search or ask", autocomplete: "off", autofocus: !address.get("q") }), h("button", { class: "primary" }, "Search")),
    h("div", { class: "row apart" }, h("div", { class: "tabs", role: "group", "aria-label": "Show" }, tabs), toggle),
  );
  const filters = h(
    "form",
    { id: "filters", class: "card stack filters", "aria-label": "Filters", novalidate: true, onsubmit: search, onchange: changed },
    choices.status,
    choices.nodes("channel_id", "user_id"),
    h("div", { class: "fields" }, Object.keys(DAYS).map((name) => dayField(name, address))),
    choices.nodes("doc_type", "tags", "collection"),
    visibilityTicks(page, address.getAll("visibility")),
    clear,
    h(
      "details",
      { open: ADVANCED.some((name) => address.has(name)) },
      h("summary", {}, "Advanced"),
      h(
        "div",
        { class: "stack" },
        field("Match by", select({ name: "mode" }, MODES, address.get("mode"))),
        tick("expand", "on", "Follow the graph", address.has("expand")),
        tick("rerank", "on", "Rerank", address.has("rerank")),
        tick("exclude_system", "on", "Leave out system messages", address.has("exclude_system")),
        choices.nodes(...RARELY_PICKED),
        Object.entries(TYPED).map(([name, label]) => field(label, input(name, { placeholder: "one, another" }))),
        !page.me.user_id && field("As the user", input("as_user")),
        field("Metadata", input("metadata", { placeholder: "key=value, key=value" })),
        Object.entries(NUMBERS).map(([name, [label, limits]]) => field(label, input(name, { type: "number", ...limits }))),
      ),
    ),
    // Without one, Enter in a field would do nothing.
    h("button", { hidden: true }),
  );
  mark();
  // On a phone they would stand between the box and the results.
  open(FILTERS.some((name) => address.has(name)) && matchMedia("(min-width: 961px)").matches);
  return { box, filters };
}
