// The search page: its results, and its steps of history.

import { read } from "./api.js";
import { h, show } from "./dom.js";
import { result } from "./match.js";
import { action, counted, empty, heading, notice, remember } from "./parts.js";
import { request } from "./search-address.js";
import { searchForm } from "./search-form.js";

const start = () => empty("search", "Ask in any language", "Messages, documents and files are searched together.");

/** Fills in what a short address leaves out. Also gives what it asks for that this token does not have. */
function completed(params, me) {
  const address = new URLSearchParams(params);
  if (!address.has("mode")) address.set("mode", "hybrid"), address.set("expand", "on");
  const named = address.getAll("visibility");
  const lacking = named.filter((name) => me.visibilities && !me.visibilities.includes(name));
  const kept = named.filter((name) => !lacking.includes(name));
  address.delete("visibility");
  for (const name of kept.length ? kept : (me.visibilities ?? ["public"])) address.append("visibility", name);
  return [address, lacking];
}

/** The matches so far, and a button for more. Coming Back, it asks for as many as were open. */
async function listing(asked, wanted) {
  const [count, matches] = [h("small"), h("div", { class: "stack" })];
  let page;
  async function extend() {
    page = await read("POST", "rag/search_docs", { ...asked, offset: matches.childElementCount });
    matches.append(...page.matches.map((match) => result(match, asked)));
    show(count, page.more && "The best ", counted(matches.childElementCount, asked.group ? "result" : "passage"));
    more.hidden = !page.more;
  }
  const more = action("More matches", () => extend().then(() => matches.isConnected && history.replaceState({ ...history.state, shown: matches.childElementCount }, "")));
  do await extend();
  while (page.more && matches.childElementCount < wanted);
  const found = matches.childElementCount ? [count, matches, more] : empty("search", "Nothing matches", "Try other words, fewer filters or another visibility.");
  return [page.warnings.map((warning) => notice(warning, "warn")), found];
}

export function searchPage(page) {
  const { me, team, params, signal } = page;
  const [initial, lacking] = completed(params, me);
  const results = h("div", { class: "stack", "aria-live": "polite", onclick: () => history.replaceState({ ...history.state, scrolled: scrollY }, "") }, start());
  let latest = 0;

  async function run(address, { shown = 0, scrolled } = {}, warning = null) {
    const mine = ++latest;
    const search = async () => {
      if (!address.get("q")?.trim()) return start();
      if (!address.has("visibility")) return notice("Tick at least one visibility.", "warn");
      return listing(request(address, team), shown);
    };
    results.setAttribute("aria-busy", "true");
    const drawn = await search().catch((error) => notice(error.message));
    if (mine !== latest || signal.aborted) return;
    show(results, warning, drawn).removeAttribute("aria-busy");
    if (scrolled) scrollTo(0, scrolled);
  }

  const form = searchForm(page, initial, (address) => {
    if (address.has("q") && address.has("visibility")) remember(`#/search?${address}`);
    run(address);
  });
  const warning = lacking.length > 0 && notice(`This address also asks for ${lacking.join(", ")}, which your token does not read. You may see fewer results.`, "warn");
  run(initial, history.state ?? {}, warning);
  return [heading("Search", `What ${team} has written and uploaded.`), form, results];
}
