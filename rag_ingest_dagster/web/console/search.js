import { call, get, query } from "./api.js";
import { h, show } from "./dom.js";
import { badge, counted, documentHref, empty, field, heading, icon, notice, outLink, select, when } from "./parts.js";

const MODES = [["hybrid", "Meaning and words"], ["dense", "Meaning"], ["keyword", "Words"]];
const LISTS = { doc_type: "Types", tags: "Tags" };
const VALUES = { project_id: "Project", channel_id: "Channel", collection: "Collection", owner_type: "Owner type", owner_id: "Owner" };
const DAYS = { since: ["From", "00:00:00"], until: ["To", "23:59:59.999"] };
const FILTERS = Object.keys({ ...LISTS, ...VALUES, ...DAYS });

function highlighted({ snippet, highlights }) {
  // The spans count code points, and a string's indexes do not.
  const characters = Array.from(snippet);
  const text = (start, end) => characters.slice(start, end).join("");
  const marked = highlights.map(([start, end], at) => [text(highlights[at - 1]?.[1] ?? 0, start), h("mark", {}, text(start, end))]);
  return [marked, text(highlights.at(-1)?.[1] ?? 0)];
}

function result(match, team) {
  const place = [match.source_type, match.section !== match.title && match.section, match.page && `page ${match.page}`];
  return h(
    "article",
    { class: "card match" },
    h(
      "header",
      { class: "row" },
      icon(match.kind),
      h("a", { href: documentHref({ ...match, team_id: team }) }, match.title ?? match.source_id),
      match.visibility !== "public" && badge(match.visibility),
      match.via === "graph" && badge("related in the graph"),
      h("small", { class: "score", title: "Score" }, match.score.toFixed(2)),
    ),
    match.snippet ? h("p", { class: "text" }, highlighted(match)) : h("p", { class: "muted" }, "No text is stored for a confidential chunk."),
    h("footer", { class: "trail" }, [...place, when(match.created_at), outLink(match.url, "Source")].filter(Boolean).map((each) => h("span", {}, each))),
  );
}

function request(values, team) {
  const filters = { visibility: values.getAll("visibility") };
  for (const name of FILTERS.filter((each) => values.get(each))) {
    const value = values.get(name);
    if (name in LISTS) filters[name] = value.split(",").map((each) => each.trim()).filter(Boolean);
    else filters[name] = name in DAYS ? new Date(`${value}T${DAYS[name][1]}`).toISOString() : value;
  }
  return { team_id: team, query: values.get("q"), mode: values.get("mode"), expand: values.has("expand"), filters };
}

const tick = (name, value, label, checked) => h("label", { class: "tick" }, h("input", { type: "checkbox", name, value, checked }), label);

export function searchPage({ me, team, params }) {
  const input = (name, attributes) => h("input", { name, value: params.get(name), ...attributes });
  const results = h("div", { class: "stack", "aria-live": "polite" }, empty("search", "Ask in any language", "Messages, documents and files are searched together."));
  const chosen = params.has("visibility") ? params.getAll("visibility") : (me.visibilities ?? ["public"]);
  const visibilities = h("span", { class: "row" });
  const offer = (names) => {
    const offered = [...visibilities.querySelectorAll("input")].map((each) => each.value);
    const fresh = [...new Set(names)].filter((name) => !offered.includes(name));
    visibilities.append(...fresh.map((name) => tick("visibility", name, name, chosen.includes(name))));
  };
  offer(me.visibilities ?? ["public", ...chosen]);
  // Without the list an admin can still search what is public, and a search says what is wrong.
  if (me.admin) get(`summary${query({ team_id: team })}`).then((summary) => offer(summary.visibilities), () => {});

  let latest = 0;
  async function run(event) {
    event?.preventDefault();
    const values = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    if (!values.get("q")?.trim()) return;
    if (!values.has("visibility")) return show(results, notice("Tick at least one visibility.", "warn"));
    history.replaceState(null, "", `#/search${query({ team })}&${values}`);
    const [mine, started] = [++latest, performance.now()];
    results.setAttribute("aria-busy", "true");
    const drawn = await call("POST", "rag/search_docs", request(values, team)).then(
      ({ matches }) =>
        matches.length
          ? [h("small", {}, `${counted(matches.length, "passage")} in ${Math.round(performance.now() - started)} ms`), matches.map((match) => result(match, team))]
          : empty("search", "Nothing matches", "Try other words, fewer filters or another visibility."),
      (error) => notice(error.message),
    );
    if (mine === latest) show(results, drawn).removeAttribute("aria-busy");
  }

  const form = h(
    "form",
    { class: "card stack", role: "search", onsubmit: run, onchange: (event) => event.target.name !== "q" && run() },
    h("div", { class: "query" }, input("q", { type: "search", placeholder: "A question, or a few words", "aria-label": "Query", autofocus: true }), h("button", { class: "primary" }, "Search")),
    h("div", { class: "row wide" }, select({ name: "mode", "aria-label": "Match by" }, MODES, params.get("mode")), visibilities, tick("expand", "on", "Follow the graph", params.has("expand"))),
    h(
      "details",
      { open: FILTERS.some((name) => params.has(name)) },
      h("summary", {}, "Filters"),
      h(
        "div",
        { class: "fields" },
        Object.entries(LISTS).map(([name, label]) => field(label, input(name, { placeholder: "one, another" }))),
        Object.entries(VALUES).map(([name, label]) => field(label, input(name))),
        Object.entries(DAYS).map(([name, [label]]) => field(label, input(name, { type: "date", max: "9999-12-30" }))),
      ),
    ),
  );
  run();
  return [heading("Search", `What ${team} has written and uploaded.`), form, results];
}
