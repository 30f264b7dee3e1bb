// Starting a reindex, an audit and the like, and showing how far each is.

import { call, get } from "./api.js";
import { confirmed } from "./dialog.js";
import { h, live } from "./dom.js";
import { action, badge, card, outLink, poll, when, withCommands } from "./parts.js";

const NAMES = { reindex: "Reindex", promote: "Promote", rollback: "Roll back", discard: "Discard", audit: "Audit", repair: "Repair" };

export const isActive = ({ state }) => state === "queued" || state === "running";

export const stateBadge = (state) => badge(state, state === "held" ? "held back" : state);

const runLink = (dagster, id) => dagster && id && outLink(`${dagster.replace(/\/$/, "")}/runs/${encodeURIComponent(id)}`, "Run in Dagster");

function meter(name, { state, stage, done, total, percent }) {
  const doing = state === "queued" ? "Waiting to start" : isActive({ state }) && (stage ?? "Starting");
  const counts = total > 0 && `${done.toLocaleString()} of ${total.toLocaleString()}`;
  return h("div", { class: "meter" }, h("progress", { max: 100, value: percent, "aria-label": name }), h("small", {}, [doing, counts, `${percent}%`].filter(Boolean).join(" · ")));
}

function view(name, { state, run_id }, dagster, notes, ...content) {
  const small = [...notes, runLink(dagster, run_id)].map((note) => h("small", {}, note));
  return h("div", { class: "operation", "data-operation": name }, h("div", { class: "row" }, h("strong", {}, NAMES[name]), stateBadge(state), small), content);
}

const reason = (text) => h("p", { class: "reason" }, withCommands(text ?? ""));

export function operationView(operation, dagster) {
  const { name, ended_at, started_at, actor, outcome } = operation;
  return view(name, operation, dagster, [[when(ended_at ?? started_at), ` · ${actor}`]], isActive(operation) ? meter(NAMES[name], operation) : reason(outcome));
}

/** Of a reindex that is under way or has left something to do. */
export function reindexView(reindex, dagster) {
  const { generation, at, total, percent, cause, remedy } = reindex;
  const bar = (isActive(reindex) || (total > 0 && percent < 100)) && meter("Reindex", reindex);
  return view("reindex", reindex, dagster, [generation, at && when(at)], bar, cause && reason(cause), remedy && h("small", {}, withCommands(remedy)));
}

/** A button that is off, with the reason, while another operation is under way. */
export function starter(label, busyWith, act, kind) {
  const button = action(label, act, kind);
  if (busyWith) Object.assign(button, { disabled: true, title: `Wait for the ${busyWith} to end.` });
  return button;
}

export const activeName = (latest) => latest.find(isActive)?.name ?? null;

export const start = (name, body) => call("POST", `operations/${name}`, body);

const CHECKS = {
  audit: ["Audit both indexes?", "All of Milvus and the graph is compared with the ledger. Nothing is changed, and searches go on."],
  repair: ["Repair both indexes?", "What is missing or stale is written again from the ledger, and what belongs to no document is deleted. Searches go on."],
};

/** The card of Activity with the two buttons. `onChange` is called when an audit or a repair has begun or ended. */
export function auditActions(page, onChange) {
  const problems = h("div");
  const press = async (name) => {
    if (await confirmed(...CHECKS[name], NAMES[name])) await start(name).finally(refresh);
  };
  const buttons = live(h("div", { class: "row" }), (busyWith) => Object.keys(CHECKS).map((name) => starter(NAMES[name], busyWith, () => press(name))));
  const outcomes = live(h("div", { class: "stack" }), (latest, dagster) => (latest.length ? latest.map((each) => operationView(each, dagster)) : h("small", {}, "An audit compares everything with the ledger. A repair also mends what differs.")));
  let before;
  const refresh = poll({ signal: page.signal, problems }, async () => {
    const { latest, dagster } = await get("operations");
    const ours = latest.filter(({ name }) => name in CHECKS);
    buttons.update(activeName(latest));
    outcomes.update(ours, dagster);
    const states = ours.map(({ id, state }) => id + state).join();
    if (before !== undefined && states !== before) onChange();
    before = states;
    return latest.some(isActive);
  });
  return card("Audit and repair", h("div", { class: "stack operations" }, problems, outcomes, buttons));
}
