// The pages for an admin.

import { call, get, query } from "./api.js";
import { drawer, h } from "./dom.js";
import {
  KINDS, action, badge, card, documentHref, empty, facts, heading, notice, outLink, poll, retryButton, select, table,
  toast, when,
} from "./parts.js";
import { plot } from "./plot.js";

const SPANS = [["1", "Last hour"], ["6", "Last 6 hours"], ["24", "Last day"], ["168", "Last week"]];
const MOST_LETTERS = 200;

const figure = (name, value) => h("div", { class: "card figure" }, h("small", {}, name), h("strong", {}, value.toLocaleString()));

const duration = (seconds) => (seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`);

export function activityPage(page) {
  const [figures, chart, parts, places] = Array.from({ length: 4 }, () => h("div"));
  const span = select({ "aria-label": "Span", onchange: () => refresh() }, SPANS);
  const drawPlot = drawer(chart, plot);
  const drawFigures = drawer(figures, (status) => [
    status.notices.map((text) => notice(text, "warn")),
    h(
      "div",
      { class: "figures" },
      figure("Ready documents", status.documents.Indexed),
      figure("Chunks", status.chunks),
      figure("Waiting", status.pending),
      figure("Longest wait", duration(status.backlog_seconds)),
      figure("Failed documents", status.documents.Failed),
      figure("Refused events", status.dead_letters),
    ),
  ]);
  const drawParts = drawer(parts, (states) => facts(Object.entries(states).map(([part, state]) => [part.replace("_", " "), badge(state)])));
  const drawPlaces = drawer(places, ([{ dagster, nats, milvus, neo4j }, bucket, model]) => {
    const code = (value) => (value ? h("code", {}, value) : h("span", { class: "muted" }, "not running"));
    return facts([["Dagster", outLink(dagster, dagster) || code(null)], ["NATS", code(nats)], ["Milvus", code(milvus)], ["Neo4j", neo4j && code(neo4j)], ["Bucket", code(bucket)], ["Model", code(model)]]);
  });
  const refresh = poll(page, async () => {
    // Its 503 is an answer too, and is wanted most when the rest fails.
    const health = await get("health").catch((error) => (error.response?.parts ? error.response : Promise.reject(error)));
    drawParts(health.parts);
    const [status, activity] = await Promise.all([get("status"), get(`activity${query({ hours: span.value })}`)]);
    if (page.signal.aborted) return;
    drawFigures(status);
    drawPlot({ ...activity, width: chart.clientWidth });
    drawPlaces([status.endpoints, status.bucket, status.generation.model]);
  });
  return [
    heading("Activity", "The whole installation, with every team.", span),
    figures,
    card("Throughput and backlog", chart),
    h("div", { class: "columns" }, card("Health", parts), card("Addresses", places)),
  ];
}

export function deadLettersPage(page) {
  const list = h("section", { class: "card flush" });
  const row = (letter) => {
    const key = letter.kind !== "event" && { ...letter, source_id: letter.id };
    const name = key ? h("a", { href: documentHref(key) }, letter.id) : h("strong", {}, letter.event_id ?? letter.id);
    return [
      h("div", { class: "named" }, h("div", {}, name, h("small", {}, KINDS[letter.kind], letter.event_type && ` · ${letter.event_type}`))),
      h("span", { class: "reason" }, letter.reason),
      letter.team_id,
      when(letter.captured_at),
      key && h("div", { class: "row end" }, retryButton(key, () => toast("It will be tried again."), "small")),
    ];
  };
  const draw = drawer(list, (letters) => [
    letters.length ? table(["What", "Reason", "Team", "Captured", ""], letters.map(row)) : empty("check", "No dead letters", "Every event was understood, and no document has failed."),
    letters.length === MOST_LETTERS && h("footer", {}, h("small", {}, `These are the first ${MOST_LETTERS}; `, h("code", {}, "rag-ingest dead-letters"), " lists all.")),
  ]);
  const refresh = poll(page, async () => draw(await get(`dead-letters${query({ limit: MOST_LETTERS })}`)));
  const retry = async () => {
    await call("POST", "dead-letters/retry");
    toast("They are being tried again. What fails again stays here.");
    await refresh();
  };
  return [heading("Dead letters", "Events that could not be understood, and documents that failed.", action("Retry all", retry)), list];
}

export function generationsPage(page) {
  const list = h("section", { class: "card flush" });
  const row = (generation) => [
    h("div", { class: "named" }, h("div", {}, h("strong", {}, generation.name), h("small", {}, generation.note))),
    badge(generation.state),
    h("div", { class: "named" }, h("div", {}, generation.model, h("small", {}, `${generation.dimension} dimensions · chunks of ${generation.chunk_tokens} tokens`))),
    generation.chunks.toLocaleString(),
    generation.behind.toLocaleString(),
  ];
  const draw = drawer(list, (generations) =>
    generations.length ? table(["Generation", "State", "Model", "Chunks", "Behind"], generations.map(row)) : empty("layers", "No generation yet", "The first is made once the model is ready."),
  );
  poll(page, async () => draw(await get("generations")));
  const command = (name) => h("code", {}, `rag-ingest ${name}`);
  return [
    heading("Generations", "Each is one Milvus collection, built with one model. Searches go to the live one."),
    list,
    h("p", { class: "muted" }, command("reindex"), " builds a new one, ", command("promote"), " makes it live, and ", command("rollback"), " goes back."),
  ];
}
