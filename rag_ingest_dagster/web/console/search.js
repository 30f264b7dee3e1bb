// The one box to search or ask: an answer, conversations and files, people and channels.

import { answerTo, isQuestion } from "./answer.js";
import { get, query, read } from "./api.js";
import { channelsFound, isCalled } from "./channels.js";
import { h, show } from "./dom.js";
import { result } from "./match.js";
import { action, channelHref, channelName, counted, documentHref, empty, heading, icon, notice, personHref, remember } from "./parts.js";
import { peopleFound, personName } from "./people.js";
import { keep } from "./places.js";
import { request } from "./search-address.js";
import { searchForm } from "./search-form.js";
import { showing } from "./shown.js";
import { warnings } from "./wording.js";

const NAMED_AT_MOST = 4;
const TIPS = [
  ["Ask a question", "Answers name their sources, and you can follow up.", "What was decided yesterday?"],
  ["Narrow it down", "By channel, person or time.", "in:#general from:@ada last week"],
  ["Find exact words", "Put them in double quotes.", '"cold room"'],
];

const start = () => h("div", { class: "tips" }, TIPS.map(([title, about, example]) => h("div", {}, h("strong", {}, title), h("p", { class: "muted" }, about), h("code", {}, example))));

/** Fills in what a short address leaves out. Also gives what it asks for that the reader does not have. */
function completed(params, me) {
  const address = new URLSearchParams(params);
  if (!address.has("mode")) address.set("mode", "hybrid"), address.set("expand", "on");
  if (me.user_id) address.delete("as_user");
  // A user reads their own private channels without naming them.
  const named = address.getAll("visibility").filter((name) => !(me.user_id && name === "channel-members"));
  const lacking = named.filter((name) => me.visibilities && !me.visibilities.includes(name));
  const kept = named.filter((name) => !lacking.includes(name));
  address.delete("visibility");
  for (const name of kept.length ? kept : (me.visibilities ?? ["public"])) address.append("visibility", name);
  return [address, lacking];
}

/** The matches so far, and a button for more. Coming Back, it asks for as many as were open. */
async function listing(asked, wanted) {
  const [count, matches] = [h("h2", { class: "count" }), h("div", { class: "stack" })];
  let [page, offset] = [null, 0];
  async function extend() {
    page = await read("POST", "rag/search_docs", { ...asked, offset });
    const fresh = page.matches.map((match) => result(match, asked));
    matches.append(...fresh);
    offset += fresh.length;
    show(count, page.more && "The best ", counted(offset, asked.group ? "result" : "passage"));
    more.hidden = !page.more;
    return fresh[0];
  }
  const showMore = async () => {
    const first = await extend();
    if (matches.isConnected) keep({ shown: offset }), first?.querySelector("a").focus({ preventScroll: true });
  };
  const more = action("More matches", showMore, "more");
  do await extend();
  while (page.more && page.matches.length && offset < wanted);
  const found = offset ? [count, matches, more] : empty("search", "Nothing matches", "Try other words, or fewer filters.");
  return [warnings(page.warnings).map((text) => notice(text, "warn")), found];
}

/** The channels, people and files that are called what was typed. The results do without them if they fail. */
function called({ team_id, as_user, query: q }, shows) {
  const node = h("div", { class: "chips called" });
  const chip = (name, text, href) => h("a", { class: "button small", href }, icon(name), text);
  const ask = (route, more) => get(`${route}${query({ team_id, as_user, q, limit: NAMED_AT_MOST, ...more })}`);
  const file = (each) => showing(chip(each.kind, each.title ?? each.source_id, documentHref(each)), [each]);
  const channel = (each) => showing(chip("message", channelName(each), channelHref(team_id, each.channel_id)), [{ kind: "channel", source_id: each.channel_id }]);
  const lookups = [
    !shows && ask("channels", { q: null, limit: null }).then(({ channels }) => channels.filter((each) => isCalled(each, q)).slice(0, NAMED_AT_MOST).map(channel)),
    !shows && /[\p{L}\p{N}]/u.test(q) && ask("people").then(({ people }) => people.map((each) => chip("people", personName(each), personHref(team_id, each.user_id)))),
    shows !== "conversations" && ask("documents", { kind: ["doc", "media"], status: "Indexed" }).then((found) => found.map(file)),
  ];
  Promise.allSettled(lookups).then((all) => show(node, all.map((each) => each.value)));
  return node;
}

export function searchPage(page) {
  const { me, team, params, signal } = page;
  const [initial, lacking] = completed(params, me);
  const [above, results] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const status = h("p", { class: "unseen", role: "status" });
  let latest = 0;

  /** An admin reads everything, but searches only what is ticked. */
  const widen = (address) => {
    const all = async () => {
      const wider = new URLSearchParams(address);
      for (const name of (await get(`summary${query({ team_id: team })}`)).visibilities) if (!wider.has("visibility", name)) wider.append("visibility", name);
      wider.set("everything", "on");
      location.hash = `#/search?${wider}`;
    };
    const isNarrow = me.admin && !address.has("as_user") && !address.has("everything") && address.getAll("visibility").join() === "public";
    return isNarrow && h("p", { class: "row narrow" }, h("small", {}, "Only public text is searched."), action("Search everything", all, "quiet small"));
  };

  async function run(address, { shown = 0, asking = false, anew = false } = {}, warning = null) {
    const [mine, shows, q] = [++latest, address.get("show"), address.get("q")?.trim()];
    const isCurrent = () => mine === latest && !signal.aborted;
    const search = async () => {
      if (!q) return start();
      if (!address.has("visibility")) return notice("Tick at least one visibility.", "warn");
      const asked = request(address, team);
      if (shows === "people") return peopleFound(asked);
      if (shows === "channels") return channelsFound(asked);
      const answer = (again) => answerTo(asked, again).then((node) => isCurrent() && show(above, node));
      const offer = () => action([icon("spark"), "Get an answer"], () => (keep({ asking: true }), answer(true)), "small");
      if (!shows && (asking || isQuestion(q))) answer(anew);
      else show(above, h("div", { class: "row" }, !shows && offer(), called(asked, shows)));
      return [await listing(asked, shown), widen(address)];
    };
    show(above);
    results.setAttribute("aria-busy", "true");
    const drawn = await search().catch((error) => notice(error.message));
    if (!isCurrent()) return;
    show(results, warning, drawn).removeAttribute("aria-busy");
    status.textContent = results.querySelector(".count, .empty strong")?.textContent ?? "";
  }

  const form = searchForm(page, initial, (address, { amends, submitted }) => {
    if (address.has("q") && address.has("visibility")) amends ? history.replaceState(null, "", `#/search?${address}`) : remember(`#/search?${address}`);
    run(address, { anew: submitted });
  });
  const warning = lacking.length > 0 && notice(`This address also asks for ${lacking.join(", ")}, which you do not read. You may see fewer results.`, "warn");
  run(initial, history.state ?? {}, warning);
  return [
    heading("Search", `What ${team} has written and uploaded, in any language.`),
    form.box,
    h("div", { class: "finding" }, form.filters, h("div", { class: "stack results" }, status, above, results)),
  ];
}
