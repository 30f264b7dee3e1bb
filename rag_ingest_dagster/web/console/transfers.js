// Uploads on their way, and those that went wrong. They outlast the page, and the latter stay until dismissed.

import { call, get, query } from "./api.js";
import { h, show } from "./dom.js";
import { audience, counted, documentHref, isBusy } from "./parts.js";
import { hasProblem, problem } from "./reasons.js";

const STORED = "rag-ingest.uploads";
const ASKED_AT_A_TIME = 20;
const SHOWN_WAITING = 5;
const SHOWN_ALIKE = 3;

/** Each is `{team_id, source_id}`, with `visibility` while it is being indexed and `problem` if it went wrong. */
let sent = JSON.parse(sessionStorage.getItem(STORED)) ?? [];
let sending = [];
/** Chosen, and not yet checked or agreed to. */
let chosen = [];
let queue = Promise.resolve();
let redraw = () => {};

const same = (one, other) => one.team_id === other.team_id && one.source_id === other.source_id;

function keep(entries) {
  sessionStorage.setItem(STORED, JSON.stringify((sent = entries)));
  redraw();
}

const note = (entries) => keep([...sent.filter((each) => !entries.some((entry) => same(each, entry))), ...entries]);

/** Each is `[name, why]`. */
export const refuse = (team_id, refused) => note(refused.map(([source_id, why]) => ({ team_id, source_id, problem: `Not uploaded. ${why}` })));

/** The one of this id that the API may not know of yet. */
export const underWay = (key) => [...sending, ...sent].findLast((each) => !each.problem && same(each, key));

export function forgetTransfers() {
  [chosen, sending] = [[], []];
  keep([]);
}

/** Shows the files, and guards them against a reload, until `decide` has sent them or given them up. */
export async function whileDeciding(team_id, names, decide) {
  const entries = new Set(names.map((source_id) => ({ team_id, source_id })));
  chosen.push(...entries);
  redraw();
  try {
    await decide();
  } catch (error) {
    if (chosen.some((each) => entries.has(each))) refuse(team_id, names.map((name) => [name, error.message]));
  }
  chosen = chosen.filter((each) => !entries.has(each));
  redraw();
}

/** Resolves once the file is durable or refused. */
export function send(file, fields, { visibility, replaces }) {
  const key = { team_id: fields.team_id, source_id: fields.id };
  const transfer = { ...key, visibility, bar: h("progress", { max: 1, value: 0, "aria-label": "Sent" }) };
  const form = new FormData();
  // Browsers rewrite quotes and newlines in a part's file name, and leave fields alone.
  for (const [name, value] of Object.entries(fields)) [value].flat().forEach((each) => form.append(name, each));
  form.set("file", file);
  sending.push(transfer);
  redraw();
  return (queue = queue.then(async () => {
    if (!sending.includes(transfer)) return;
    const outcome = await call("POST", "documents", form, (share) => (transfer.bar.value = share)).then(
      () => ({ visibility, replaces }),
      (error) => ({ problem: `Not uploaded. ${error.message}` }),
    );
    if (!sending.includes(transfer)) return;
    sending = sending.filter((each) => each !== transfer);
    note([{ ...key, ...outcome }]);
  }));
}

/** Learns what became of the team's uploads. Says whether any is still under way. */
export async function followTransfers(team_id) {
  const waiting = () => sent.filter((each) => each.team_id === team_id && !each.problem);
  const asked = waiting().slice(0, ASKED_AT_A_TIME);
  if (!asked.length) return false;
  const states = await get(`documents${query({ team_id, kind: "media", source_id: asked.map((each) => each.source_id) })}`);
  const outcome = (entry) => {
    const state = states.find((each) => same(each, entry));
    if (!asked.includes(entry) || (state && isBusy(state))) return [entry];
    const lost = entry.replaces && state?.status === "Skipped" ? " It has replaced the earlier version, which no longer answers." : "";
    return state && hasProblem(state) ? [{ ...entry, problem: problem(state) + lost, stored: true }] : [];
  };
  const next = sent.flatMap(outcome);
  if (next.length !== sent.length || next.some((each, at) => each !== sent[at])) keep(next);
  return waiting().length > 0;
}

/** With `source_id`, only that document's. */
export function transferList(team, source_id) {
  const [summary, waitingList, problemList] = [h("p", { role: "status" }), h("ul"), h("ul", { "aria-live": "polite" })];
  const mine = (entries) => entries.filter((each) => source_id === undefined || same(each, { team_id: team, source_id }));
  const dismiss = (label, entries) => h("button", { class: "quiet small", onclick: () => keep(sent.filter((each) => !entries.includes(each))) }, label);
  const name = (entry) => [entry.stored ? h("a", { href: documentHref({ ...entry, kind: "media" }) }, entry.source_id) : entry.source_id, entry.team_id !== team && ` (${entry.team_id})`];
  const failed = (entry) => h("li", { class: "notice bad" }, h("span", {}, h("strong", {}, name(entry)), ": ", entry.problem), dismiss("Dismiss", [entry]));
  const failedAlike = (entries) =>
    h(
      "li",
      { class: "notice bad" },
      h("details", {}, h("summary", {}, h("strong", {}, counted(entries.length, "file")), ": ", entries[0].problem), entries.map((each) => h("p", {}, name(each)))),
      dismiss("Dismiss", entries),
    );
  const row = (entry) => h("li", {}, h("span", {}, entry.source_id, " ", audience(entry.visibility)), entry.bar ?? h("small", {}, "Being indexed"));
  let drawn = [];
  redraw = () => {
    const problems = mine(sent.filter((each) => each.problem));
    const [checking, going, waiting] = [mine(chosen), mine(sending), mine([...sending, ...sent.filter((each) => !each.problem && each.team_id === team)])];
    show(summary, going.length ? `Uploading ${counted(going.length, "file")}. Keep this tab open.` : checking.length > 0 && `Checking ${counted(checking.length, "file")}…`);
    show(waitingList, waiting.slice(0, SHOWN_WAITING).map(row), waiting.length > SHOWN_WAITING && h("li", {}, h("small", {}, `and ${waiting.length - SHOWN_WAITING} more`)));
    if (problems.length === drawn.length && problems.every((each, at) => each === drawn[at])) return;
    const groups = [...Map.groupBy((drawn = problems), (each) => each.problem).values()];
    show(problemList, groups.map((alike) => (alike.length > SHOWN_ALIKE ? failedAlike(alike) : alike.map(failed))), problems.length > 2 && h("li", {}, dismiss("Dismiss all", problems)));
  };
  redraw();
  return h("div", { class: "transfers" }, summary, waitingList, problemList);
}

addEventListener("beforeunload", (event) => (chosen.length || sending.length) && event.preventDefault());
addEventListener("pagehide", () => {
  const lost = ({ team_id, source_id, bar }) => ({ team_id, source_id, problem: `${bar?.value ? "Perhaps not" : "Not"} uploaded, because the page was reloaded or left. Choose again.` });
  if (chosen.length || sending.length) note([...chosen, ...sending].map(lost));
});
