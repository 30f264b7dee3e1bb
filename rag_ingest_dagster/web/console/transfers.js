// Uploads on their way, and those that went wrong. They outlast the page, and the latter stay until dismissed.

import { call, get, query } from "./api.js";
import { h, show } from "./dom.js";
import { badge, documentHref, isBusy } from "./parts.js";
import { hasProblem, problem } from "./reasons.js";

const STORED = "rag-ingest.uploads";
const ASKED_AT_A_TIME = 20;
const SHOWN_WAITING = 5;

/** Each is `{team_id, source_id}`, with `visibility` while it is being indexed and `problem` if it went wrong. */
let sent = JSON.parse(sessionStorage.getItem(STORED)) ?? [];
let sending = [];
let queue = Promise.resolve();
let redraw = () => {};

const same = (one, other) => one.team_id === other.team_id && one.source_id === other.source_id;

function keep(entries) {
  sessionStorage.setItem(STORED, JSON.stringify((sent = entries)));
  redraw();
}

export const note = (entry) => keep([...sent.filter((each) => !same(each, entry)), entry]);

export function forgetTransfers() {
  sending = [];
  keep([]);
}

/** Resolves once the file is durable or refused. */
export function send(file, fields, visibility) {
  const key = { team_id: fields.team_id, source_id: file.name };
  const transfer = { ...key, visibility, bar: h("progress", { max: 1, value: 0 }) };
  const form = new FormData();
  // Browsers rewrite quotes and newlines in a part's file name, and leave fields alone.
  for (const [name, value] of Object.entries({ ...fields, id: file.name })) [value].flat().forEach((each) => form.append(name, each));
  form.set("file", file);
  sending.push(transfer);
  redraw();
  return (queue = queue.then(async () => {
    if (!sending.includes(transfer)) return;
    const outcome = await call("POST", "documents", form, (share) => (transfer.bar.value = share)).then(
      () => ({ visibility }),
      (error) => ({ problem: `It was not uploaded. ${error.message}` }),
    );
    if (!sending.includes(transfer)) return;
    sending = sending.filter((each) => each !== transfer);
    note({ ...key, ...outcome });
  }));
}

/** Learns what became of the team's uploads. Says whether any is still under way. */
export async function followTransfers(team_id) {
  const waiting = () => sent.filter((each) => each.team_id === team_id && !each.problem);
  const asked = waiting().slice(0, ASKED_AT_A_TIME);
  if (!asked.length) return false;
  const states = await get(`documents${query({ team_id, source_id: asked.map((each) => each.source_id) })}`);
  const outcome = (entry) => {
    const state = states.find((each) => each.kind === "media" && same(each, entry));
    if (!asked.includes(entry) || (state && isBusy(state))) return [entry];
    return state && hasProblem(state) ? [{ ...entry, problem: problem(state), stored: true }] : [];
  };
  const next = sent.flatMap(outcome);
  if (next.length !== sent.length || next.some((each, at) => each !== sent[at])) keep(next);
  return waiting().length > 0;
}

export function transferList(team) {
  const list = h("ul", { class: "transfers", "aria-live": "polite" });
  const dismiss = (label, entries) => h("button", { class: "quiet small", onclick: () => keep(sent.filter((each) => !entries.includes(each))) }, label);
  const name = (entry) => (entry.stored ? h("a", { href: documentHref({ ...entry, kind: "media" }) }, entry.source_id) : entry.source_id);
  const failed = (entry) =>
    h("li", { class: "notice bad" }, h("span", {}, h("strong", {}, name(entry)), entry.team_id !== team && ` (${entry.team_id})`, ": ", entry.problem), dismiss("Dismiss", [entry]));
  const underWay = (entry) => h("li", {}, h("span", {}, entry.source_id, " ", badge(entry.visibility)), entry.bar ?? h("small", {}, "Being indexed"));
  redraw = () => {
    const problems = sent.filter((each) => each.problem);
    const waiting = [...sending, ...sent.filter((each) => !each.problem && each.team_id === team)];
    show(
      list,
      waiting.slice(0, SHOWN_WAITING).map(underWay),
      waiting.length > SHOWN_WAITING && h("li", {}, h("small", {}, `and ${waiting.length - SHOWN_WAITING} more`)),
      problems.map(failed),
      problems.length > 2 && h("li", {}, dismiss("Dismiss all", problems)),
    );
  };
  redraw();
  return list;
}

addEventListener("beforeunload", (event) => sending.length && event.preventDefault());
