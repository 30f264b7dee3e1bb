// A team's documents: found by name, sorted, and kept up to date.

import { call, get, query } from "./api.js";
import { confirmed } from "./dialog.js";
import { drawer, h } from "./dom.js";
import {
  action, badge, deleteButton, documentHref, empty, heading, icon, isBusy, kindOf, outLink, poll, progress, remember,
  retryButton, select, table, toast, when,
} from "./parts.js";
import { canRetry } from "./reasons.js";
import { followTransfers } from "./transfers.js";
import { uploader } from "./upload.js";

const PAGE_SIZE = 50;
const TYPING_MS = 250;
const SORTS = [["", "Newest first"], ["oldest", "Oldest first"], ["name", "Name, A to Z"], ["-name", "Name, Z to A"]];

function row(state, refresh, writes) {
  const name = h(
    "div",
    { class: "named" },
    icon(state.kind),
    h("div", {}, h("a", { href: documentHref(state) }, state.title ?? state.source_id), h("small", {}, kindOf(state), state.title && state.title !== state.source_id && ` · ${state.source_id}`)),
  );
  const buttons = h(
    "div",
    { class: "row end" },
    writes && canRetry(state) && retryButton(state, refresh, "small"),
    outLink(state.run_url, "Run", { class: "button quiet small" }),
    writes && state.status !== "Deleted" && deleteButton(state, refresh, "quiet small"),
  );
  return [name, progress(state), state.visibility && badge(state.visibility), state.chunks, when(state.updated_at), buttons];
}

function finder({ q, sort }, signal, change) {
  let timer;
  const find = (event) => {
    event?.preventDefault();
    clearTimeout(timer);
    if (!signal.aborted) change({ q: input.value.trim(), sort: order.value });
  };
  const typed = () => {
    clearTimeout(timer);
    timer = setTimeout(find, TYPING_MS);
  };
  const input = h("input", { type: "search", value: q, maxlength: 1024, placeholder: "Find by name or id", "aria-label": "Find by name or id", oninput: typed });
  const order = select({ "aria-label": "Sort", onchange: find }, SORTS, sort);
  return h("form", { class: "finder", role: "search", onsubmit: find }, input, order);
}

export function documentsPage(page) {
  const { team, params, signal } = page;
  const writes = !page.me.read_only;
  let view = { q: params.get("q") ?? "", sort: params.get("sort") ?? "", status: params.get("status"), offset: Math.max(0, parseInt(params.get("offset")) || 0) };
  const href = (changes) => {
    const next = { team, ...view, offset: 0, ...changes };
    return `#/documents${query({ ...next, offset: next.offset || null })}`;
  };
  const [tabs, list] = [h("nav", { class: "tabs", "aria-label": "Status" }), h("section", { class: "card flush" })];

  const drawTabs = drawer(tabs, ([counts, { status }]) => {
    const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const tab = (name, label, count) =>
      h("a", { href: href({ status: name }), "aria-current": name === status && "page" }, label, h("small", {}, count.toLocaleString()));
    return [tab(null, "All", all), Object.entries(counts).map(([name, count]) => tab(name, name === "Indexed" ? "Ready" : name, count))];
  });
  const drawList = drawer(list, ([states, { q, status, offset }]) => {
    const turn = (label, to) => h("a", { class: "button small", href: href({ offset: to }) }, label);
    const turns = [offset > 0 && turn("Previous", Math.max(0, offset - PAGE_SIZE)), states.length > PAGE_SIZE && turn("Next", offset + PAGE_SIZE)];
    const rows = states.slice(0, PAGE_SIZE).map((state) => row(state, refresh, writes));
    const none = q ? empty("search", `No name here has “${q}”`, "This looks at titles and ids. Search looks inside.") : empty("doc", "No documents here", !status && writes && "Upload a file, or send an event.");
    return [
      rows.length ? table(["Document", "Status", "Visibility", "Chunks", "Updated", ""], rows) : none,
      turns.some(Boolean) && h("footer", { class: "row end" }, rows.length > 0 && h("small", {}, `${offset + 1} to ${offset + rows.length}`), turns),
    ];
  });
  const upload = writes && uploader(page, (team_id) => signal.aborted || (team_id === team ? refresh() : (location.hash = `#/documents${query({ team: team_id })}`)));
  const refresh = poll(page, async () => {
    const asked = view;
    const [states, summary, indexing] = await Promise.all([
      get(`documents${query({ team_id: team, ...asked, limit: PAGE_SIZE + 1 })}`),
      get(`summary${query({ team_id: team, q: asked.q })}`),
      followTransfers(team),
    ]);
    if (asked !== view) return true;
    drawTabs([summary.statuses, view]);
    drawList([states, view]);
    if (upload) upload.offer(summary.visibilities);
    return indexing || states.some(isBusy);
  });

  function change({ q, sort }) {
    if (q === view.q && sort === view.sort) return;
    // One step of history for a name, and not one for each of its letters.
    if (q && view.q && sort === view.sort) history.replaceState(null, "", href({ q }));
    else remember(href({ q, sort }));
    view = { ...view, q, sort, offset: 0 };
    refresh();
  }
  const rewrite = async () => {
    if (!(await confirmed("Rewrite every document?", `All of ${team}’s documents are read and written again. Search keeps answering.`, "Rewrite"))) return;
    const run = await call("POST", `ingest/reindex/${encodeURIComponent(team)}`);
    toast(`Run ${run.run_id.slice(0, 8)} is ${run.status}.`);
    refresh();
  };
  return [heading("Documents", "Where each one is, from capture to index.", writes && action("Rewrite all", rewrite)), upload?.node, finder(view, signal, change), tabs, list];
}
