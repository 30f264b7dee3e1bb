// The Activity page: whether all is well.

import { get, query } from "./api.js";
import { h, live } from "./dom.js";
import { freshness } from "./freshness.js";
import { findingList, fromOpenHealth, toTheMinute, verdict, verified } from "./health.js";
import { auditActions, reindexView } from "./operations.js";
import { card, facts, heading, notice, outLink, poll, select } from "./parts.js";
import { plot } from "./plot.js";

const SPANS = [["1", "Last hour"], ["6", "Last 6 hours"], ["24", "Last day"], ["168", "Last week"]];

const figure = (name, value) => h("div", { class: "card figure" }, h("small", {}, name), h("strong", {}, value.toLocaleString()));

const duration = (seconds) => (seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`);

function figures(status) {
  // What waits in NATS is part of both figures, and is not nothing just because nobody could ask.
  const partly = status.health.some(({ name, state }) => name === "consumer_lag" && state === "unknown");
  const atLeast = (value, text) => (!partly ? text : value ? `${text} or more` : "unknown");
  return [
    ["Ready documents", status.documents.Indexed],
    ["Chunks", status.chunks],
    ["Waiting", atLeast(status.pending, status.pending.toLocaleString())],
    ["Longest wait", atLeast(status.backlog_seconds, duration(status.backlog_seconds))],
    ["Failed documents", status.documents.Failed],
    ["Refused events", status.dead_letters],
  ];
}

const reindexCard = (reindex, dagster) => reindex && h("section", { class: "card stack" }, reindexView(reindex, dagster), h("a", { href: "#/generations" }, "Open Generations"));

function addresses({ dagster, nats, milvus, neo4j }, bucket, model) {
  const code = (value) => (value ? h("code", {}, value) : h("span", { class: "muted" }, "not running"));
  return facts([["Dagster", outLink(dagster, dagster) || code(null)], ["NATS", code(nats)], ["Milvus", code(milvus)], ["Neo4j", neo4j && code(neo4j)], ["Bucket", code(bucket)], ["Model", code(model)]]);
}

export function activityPage(page) {
  const span = select({ "aria-label": "Span", onchange: () => refresh() }, SPANS);
  const top = live(h("div", { class: "verdict" }), (findings, notes) => [verdict(findings), notes.map((text) => notice(text, "warn"))]);
  const numbers = live(h("div", { class: "figures" }), (pairs) => pairs.map((pair) => figure(...pair)));
  const [list, reindex, proof, chart, delays, places] = [findingList, reindexCard, verified, plot, freshness, addresses].map((draw) => live(h("div"), draw));
  let findings = [];

  const drawHealth = (found, notices = []) => {
    findings = found.map(toTheMinute);
    const troubles = findings.filter(({ state }) => state !== "ok");
    top.update(troubles, notices.filter((text) => !troubles.some(({ summary }) => text.startsWith(summary))));
    list.update(findings);
  };
  const withoutStatus = async (error) => {
    // Its 503 is an answer too, and is wanted most when the rest fails.
    const health = await get("health").catch((refusal) => refusal.response);
    drawHealth(health?.checks ? fromOpenHealth(health) : findings.map(({ name }) => ({ name, state: "unknown" })));
    for (const node of [numbers, proof]) node.classList.add("outdated");
    throw error;
  };
  const refresh = poll(page, async () => {
    const [status, activity] = await Promise.all([get("status"), get(`activity${query({ hours: span.value })}`)]).catch(withoutStatus);
    if (page.signal.aborted) return;
    for (const node of [numbers, proof]) node.classList.remove("outdated");
    drawHealth(status.health, status.notices);
    numbers.update(figures(status));
    reindex.update(status.reindex, status.endpoints.dagster);
    proof.update(status.proof);
    chart.update({ ...activity, width: chart.clientWidth });
    delays.update(activity.freshness);
    places.update(status.endpoints, status.bucket, status.generation.model);
  });
  return [
    heading("Activity", "The whole installation, with every team.", span),
    top,
    numbers,
    reindex,
    h("div", { class: "columns" }, card("Verified", proof), auditActions(page, refresh)),
    card("Throughput and backlog", chart),
    card("Health", list),
    h("div", { class: "columns" }, card("From publish to searchable", delays), card("Addresses", places)),
  ];
}
