import { call, get, query } from "./api.js";
import { drawer, h } from "./dom.js";
import {
  KINDS, action, badge, confirmed, deleteButton, documentHref, empty, heading, icon, isBusy, outLink, poll, progress,
  retryButton, table, toast, when,
} from "./parts.js";
import { uploader } from "./upload.js";

const PAGE_SIZE = 50;

function row(state, refresh) {
  const name = h(
    "div",
    { class: "named" },
    icon(state.kind),
    h("div", {}, h("a", { href: documentHref(state) }, state.title ?? state.source_id), h("small", {}, KINDS[state.kind], state.title && state.title !== state.source_id && ` · ${state.source_id}`)),
  );
  const buttons = h(
    "div",
    { class: "row end" },
    ["Failed", "Skipped"].includes(state.status) && retryButton(state, refresh, "small"),
    outLink(state.run_url, "Run", { class: "button quiet small" }),
    state.status !== "Deleted" && deleteButton(state, refresh, "quiet small"),
  );
  return [name, progress(state), state.visibility && badge(state.visibility), state.chunks, when(state.updated_at), buttons];
}

export function documentsPage(page) {
  const { team, params } = page;
  const [status, offset] = [params.get("status"), Math.max(0, parseInt(params.get("offset")) || 0)];
  const href = (values) => `#/documents${query({ team, ...values })}`;
  const [tabs, list] = [h("nav", { class: "tabs", "aria-label": "Status" }), h("section", { class: "card flush" })];

  const drawTabs = drawer(tabs, (counts) => {
    const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const tab = (name, label, count) =>
      h("a", { href: href({ status: name }), "aria-current": name === status && "page" }, label, h("small", {}, count.toLocaleString()));
    return [tab(null, "All", all), Object.entries(counts).map(([name, count]) => tab(name, name === "Indexed" ? "Ready" : name, count))];
  });
  const drawList = drawer(list, (states) => {
    const turn = (label, to) => h("a", { class: "button small", href: href({ status, offset: to }) }, label);
    const turns = [offset > 0 && turn("Newer", Math.max(0, offset - PAGE_SIZE)), states.length > PAGE_SIZE && turn("Older", offset + PAGE_SIZE)];
    const rows = states.slice(0, PAGE_SIZE).map((state) => row(state, refresh));
    return [
      rows.length ? table(["Document", "Status", "Visibility", "Chunks", "Updated", ""], rows) : empty("doc", "No documents here", !status && "Upload a file, or send an event."),
      turns.some(Boolean) && h("footer", { class: "row end" }, turns),
    ];
  });
  const refresh = poll(page, async () => {
    const [states, summary] = await Promise.all([
      get(`documents${query({ team_id: team, status, offset, limit: PAGE_SIZE + 1 })}`),
      get(`summary${query({ team_id: team })}`),
    ]);
    drawTabs(summary.statuses);
    drawList(states);
    return states.some(isBusy);
  });

  const uploaded = ({ team_id }) => (team_id === team ? refresh() : (location.hash = href({ team: team_id })));
  const rewrite = async () => {
    if (!(await confirmed("Rewrite every document?", `All of ${team}’s documents are read and written again. Search keeps answering.`, "Rewrite"))) return;
    const run = await call("POST", `ingest/reindex/${encodeURIComponent(team)}`);
    toast(`Run ${run.run_id.slice(0, 8)} is ${run.status}.`);
    refresh();
  };
  return [heading("Documents", "Where each one is, from capture to index.", action("Rewrite all", rewrite)), uploader(page, uploaded), tabs, list];
}
