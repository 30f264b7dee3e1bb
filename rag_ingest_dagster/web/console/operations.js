// Starting a reindex, an audit and the like, and showing how far each is.

import { call, get } from "./api.js";
import { confirmed } from "./dialog.js";
import { drawer, h } from "./dom.js";
import { action, card, outLink, poll, when, withCommands } from "./parts.js";

const NAMES = { reindex: "Reindex", promote: "Promote", rollback: "Roll back", discard: "Discard", audit: "Audit", repair: "Repair" };
const STATES = {
  queued: ["queued", "busy"],
  running: ["running", "busy"],
  building: ["building", "busy"],
  succeeded: ["succeeded", "good"],
  live: ["live", "good"],
  ready: ["ready", "good"],
  held: ["held back", "warn"],
  terminated: ["terminated", "warn"],
  interrupted: ["interrupted", "bad"],
  failed: ["failed", "bad"],
};

export const isActive = ({ state }) => state === "queued" || state === "running";

export function stateBadge(state) {
  const [text, tone] = STATES[state] ?? [state, ""];
  return h("span", { class: `badge ${tone}` }, text);
}

const runLink = (dagster, id) => dagster && id && outLink(`${dagster.replace(/\/$/, "")}/runs/${encodeURIComponent(id)}`, "Run in Dagster");

function meter(name, { state, stage, done, total, percent }) {
  const doing = state === "queued" ? "Waiting to start" : isActive({ state }) && (stage ?? "Starting");
  const counts = total > 0 && `${done.toLocaleString()} of ${total.toLocaleString()}`;
  return h("div", { class: "meter" }, h("progress", { max: 100, value: percent, "aria-label": name }), h("small", {}, [doing, counts, `${percent}%`].filter(Boolean).join(" · ")));
}

export const operationView = (operation, dagster) =>
  h(
    "div",
    { class: "operation", "data-operation": operation.name },
    h("div", { class: "row" }, h("strong", {}, NAMES[operation.name]), stateBadge(operation.state), h("small", {}, when(operation.ended_at ?? operation.started_at), ` · ${operation.actor}`), h("small", {}, runLink(dagster, operation.run_id))),
    isActive(operation) ? meter(NAMES[operation.name], operation) : h("p", { class: "reason" }, withCommands(operation.outcome ?? "")),
  );

/** Of a reindex that is under way or has left something to do. Nothing for null. */
export const reindexView = (reindex, dagster) =>
  reindex &&
  h(
    "div",
    { class: "operation", "data-operation": "reindex" },
    h("div", { class: "row" }, h("strong", {}, "Reindex"), stateBadge(reindex.state), h("small", {}, reindex.generation), h("small", {}, reindex.at && when(reindex.at)), h("small", {}, runLink(dagster, reindex.run_id))),
    (isActive(reindex) || (reindex.total > 0 && reindex.percent < 100)) && meter("Reindex", reindex),
    reindex.cause && h("p", { class: "reason" }, withCommands(reindex.cause)),
    reindex.remedy && h("small", {}, withCommands(reindex.remedy)),
  );

export const reindexCard = (reindex, dagster) => reindex && h("section", { class: "card stack" }, reindexView(reindex, dagster), h("a", { href: "#/generations" }, "Open Generations"));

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
export function auditActions(page, onChange = () => {}) {
  const [problems, buttons, outcomes] = [h("div"), h("div", { class: "row" }), h("div", { class: "stack" })];
  const press = async (name) => {
    if (await confirmed(...CHECKS[name], NAMES[name])) await start(name).finally(refresh);
  };
  const drawButtons = drawer(buttons, (busyWith) => Object.keys(CHECKS).map((name) => starter(NAMES[name], busyWith, () => press(name))));
  const drawOutcomes = drawer(outcomes, ([latest, dagster]) => (latest.length ? latest.map((each) => operationView(each, dagster)) : h("small", {}, "An audit compares everything with the ledger. A repair also mends what differs.")));
  let before;
  const refresh = poll({ signal: page.signal, problems }, async () => {
    const { latest, dagster } = await get("operations");
    const ours = latest.filter(({ name }) => name in CHECKS);
    drawButtons(activeName(latest));
    drawOutcomes([ours, dagster]);
    const states = ours.map(({ id, state }) => id + state).join();
    if (before !== undefined && states !== before) onChange();
    before = states;
    return latest.some(isActive);
  });
  return card("Audit and repair", h("div", { class: "stack operations" }, problems, outcomes, buttons));
}
