// A team's documents: found by name, sorted, and kept up to date.

import { call, get, query } from "./api.js";
import { confirmed } from "./dialog.js";
import { h, live } from "./dom.js";
import { action, audience, deleteButton, empty, finder, heading, isBusy, outLink, poll, progress, remember, retryButton, select, table, toast, when } from "./parts.js";
import { canRetry } from "./reasons.js";
import { named } from "./rows.js";
import { followTransfers } from "./transfers.js";
import { uploader } from "./upload.js";

const PAGE_SIZE = 50;
const SORTS = [["", "Last added"], ["oldest", "First added"], ["name", "Name, A to Z"], ["-name", "Name, Z to A"]];
const SHOWS = [["", "Everything"], ["files", "Files and pages"], ["messages", "Messages"]];
const KINDS = new Map([["files", ["doc", "media"]], ["messages", ["message"]]]);

/** By heading. Somebody who only reads is not told that a document is Ready or public, as nearly all are. */
function cells(state, refresh, { admin, read_only }) {
  const buttons = () =>
    h(
      "div",
      { class: "row end" },
      !read_only && canRetry(state) && retryButton(state, refresh, "small"),
      outLink(state.run_url, "Run", { class: "button quiet small" }),
      !read_only && state.status !== "Deleted" && deleteButton(state, refresh, "quiet small"),
    );
  const tends = admin || !read_only;
  return {
    Document: named(state, state.team_id),
    Status: (tends || state.status !== "Indexed") && progress(state),
    Visibility: state.visibility && (tends || state.visibility !== "public") && audience(state.visibility),
    ...(admin && { Chunks: state.chunks }),
    ...(tends ? { Updated: when(state.updated_at), "": buttons() } : { Written: when(state.sent_at ?? state.updated_at) }),
  };
}

export function documentsPage(page) {
  const { me, team, params, signal } = page;
  const given = (name) => params.get(name) ?? "";
  let view = { q: given("q"), show: given("show"), sort: given("sort"), status: params.get("status"), offset: Math.max(0, parseInt(given("offset")) || 0) };
  const href = (changes) => {
    const next = { team, ...view, offset: 0, ...changes };
    return `#/documents${query({ ...next, offset: next.offset || null })}`;
  };

  const tabs = live(h("nav", { class: "tabs", "aria-label": "Status" }), (counts, { status }) => {
    const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const tab = (name, label, count) =>
      h("a", { href: href({ status: name }), "aria-current": name === status && "page" }, label, h("small", {}, count.toLocaleString()));
    const worthATab = Object.entries(counts).filter(([name, count]) => count || name === status || name === "Indexed");
    if (me.read_only && !status && counts.Indexed === all) return null;
    return [tab(null, "All", all), worthATab.map(([name, count]) => tab(name, name === "Indexed" ? "Ready" : name, count))];
  });
  const list = live(h("section", { class: "card flush" }), (states, { q, status, offset }) => {
    const turn = (label, to) => h("a", { class: "button small", href: href({ offset: to }) }, label);
    const turns = [offset > 0 && turn("Previous", Math.max(0, offset - PAGE_SIZE)), states.length > PAGE_SIZE && turn("Next", offset + PAGE_SIZE)];
    const rows = states.slice(0, PAGE_SIZE).map((state) => cells(state, refresh, me));
    const inside = ["This looks only at names. ", h("a", { href: `#/search${query({ team, q })}` }, "Search inside them")];
    const none = q ? empty("search", `No name here has “${q}”`, inside) : empty("doc", "No documents here", !status && !me.read_only && "Upload a file to begin.");
    const columns = Object.keys(rows[0] ?? {}).filter((name) => rows.some((row) => row[name] || row[name] === 0));
    return [
      rows.length ? table(columns, rows.map((row) => columns.map((name) => row[name]))) : none,
      turns.some(Boolean) && h("footer", { class: "row end" }, rows.length > 0 && h("small", {}, `${offset + 1} to ${offset + rows.length}`), turns),
    ];
  });
  const upload = !me.read_only && uploader(page, (team_id) => signal.aborted || (team_id === team ? refresh() : (location.hash = `#/documents${query({ team: team_id })}`)));
  const refresh = poll(page, async () => {
    const asked = view;
    const { show, ...chosen } = { ...asked, team_id: team, kind: KINDS.get(asked.show) };
    const [states, summary, indexing] = await Promise.all([
      get(`documents${query({ ...chosen, limit: PAGE_SIZE + 1 })}`),
      get(`summary${query({ team_id: team, q: asked.q, kind: chosen.kind })}`),
      followTransfers(team),
    ]);
    if (asked !== view) return true;
    tabs.update(summary.statuses, view);
    list.update(states, view);
    if (upload) upload.offer(summary.visibilities);
    return indexing || states.some(isBusy);
  });

  function change(changes) {
    view = { ...view, ...changes, offset: 0 };
    refresh();
  }
  const chooser = (name, label, options) =>
    select({ "aria-label": label, onchange: ({ target }) => (remember(href({ [name]: target.value })), change({ [name]: target.value })) }, options, view[name]);
  const find = finder(page, "documents", "Find by name", (q) => q === view.q || change({ q }), () => ({ ...view, offset: null }));
  find.append(chooser("show", "Show", SHOWS), chooser("sort", "Sort", SORTS));

  const rewrite = async () => {
    if (!(await confirmed("Rewrite every document?", `All of ${team}’s documents are read and written again. Search keeps answering.`, "Rewrite"))) return;
    const run = await call("POST", `ingest/reindex/${encodeURIComponent(team)}`);
    toast(`The rewrite is ${run.status}.`);
    refresh();
  };
  return [heading("Documents", "Files, pages and messages.", me.admin && !me.read_only && action("Rewrite all", rewrite)), upload?.node, find, tabs, list];
}
