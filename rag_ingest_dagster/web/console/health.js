// The record of health: what wants attention, every finding, and how much of each index has been verified.

import { h } from "./dom.js";
import { counted, facts, when, withCommands } from "./parts.js";

// Any other finding's name is its title.
const TITLES = {
  neo4j: "Neo4j",
  nats: "NATS",
  nats_sensor: "NATS sensor",
  consumer_lag: "Waiting in NATS",
  backlog_age: "Waiting to be indexed",
  dead_letters: "Refused events",
  milvus_matches_ledger: "Milvus matches the ledger",
  graph_matches_ledger: "Graph matches the ledger",
  lake_is_whole: "The lake is whole",
  failed_run_sensor: "Failed-run sensor",
};
// A check's name says what should hold, which above a failure would read as good news.
const HEADLINES = {
  milvus_matches_ledger: "Milvus is damaged",
  graph_matches_ledger: "The graph is damaged",
  lake_is_whole: "The lake is not whole",
};
// Worst first. Only what is known to be well is green.
const TONES = { failed: "bad", warning: "warn", off: "warn", unknown: "", ok: "good" };

const capital = (text) => text.replace(/^[a-z]+\b/, (word) => word[0].toUpperCase() + word.slice(1));
const title = (name) => TITLES[name] ?? capital(name.replaceAll("_", " "));
const stateBadge = (state) => h("span", { class: `badge ${TONES[state]}` }, state);
const sentence = (text) => withCommands(`${capital(text)}.`);
const wantsAttention = ({ state }) => state !== "ok" && state !== "unknown";
const rank = ({ state }) => Object.keys(TONES).indexOf(state);

/** To the minute, so that the page is not drawn anew for every look. */
export const toTheMinute = (finding) => ({ ...finding, at: finding.at && `${finding.at.slice(0, 16)}Z` });

/** For when only `/health` answers, which needs no ledger. */
export const fromOpenHealth = ({ checks, causes }) => Object.entries(checks).map(([name, state]) => ({ name, state, summary: causes[name] }));

export function verdict(findings) {
  const troubles = findings.filter(wantsAttention).sort((a, b) => rank(a) - rank(b));
  const unknown = findings.filter(({ state }) => state === "unknown");
  const trouble = ({ name, state, summary, remedy, since }) =>
    h(
      "div",
      { class: `notice ${TONES[state]}`, role: "alert", "data-trouble": name },
      h("div", { class: "row" }, h("strong", {}, HEADLINES[name] ?? title(name)), since && h("small", {}, "since ", when(since))),
      summary && h("p", {}, sentence(summary)),
      remedy && h("p", { class: "remedy" }, sentence(remedy)),
    );
  const unseen = `Nothing recent is known of: ${unknown.map(({ name }) => title(name)).join(", ")}.`;
  return [troubles.map(trouble), unknown.length ? h("p", { class: "notice" }, unseen) : !troubles.length && h("p", { class: "notice good" }, "All is well.")];
}

export const findingList = (findings) =>
  h(
    "ul",
    { class: "findings" },
    findings.map(({ name, state, summary, at }) =>
      h("li", { "data-finding": name }, h("span", {}, title(name)), stateBadge(state), h("small", {}, withCommands(summary ?? "")), h("small", {}, at && when(at))),
    ),
  );

function reach({ verified, documents, faults, sampled_at }) {
  if (!sampled_at) return "No sample has been taken yet";
  if (!documents) return "There was no document at the last sample";
  return `${verified.toLocaleString()} of ${counted(documents, "document")} ${faults ? "compared" : "verified"} in the latest pass`;
}

export function verified({ seconds, chunks, ...stores }) {
  const store = ([name, { verified, documents, faults, sampled_at, passed_at, audited_at }]) =>
    h(
      "div",
      { class: "proof", "data-proof": name },
      h("div", { class: "row" }, h("strong", {}, title(name)), faults > 0 && h("span", { class: "badge bad" }, counted(faults, "fault")), h("small", {}, reach(stores[name]))),
      documents > 0 && h("progress", { max: documents, value: verified, "aria-label": `${title(name)} verified` }),
      facts([["Last sample", sampled_at && when(sampled_at)], ["Last whole pass", passed_at && when(passed_at)], ["Last audit", audited_at ? when(audited_at) : "never"]]),
    );
  const budget = `Every ${seconds} s, up to ${chunks.toLocaleString()} chunks in Milvus and as many documents in the graph are compared with the ledger.`;
  return [Object.entries(stores).map(store), h("small", {}, budget)];
}
