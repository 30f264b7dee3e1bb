// The Dead letters page: their causes, the letters of one cause or all, and one letter's bytes.

import { call, get, query, read } from "./api.js";
import { confirmed, modal } from "./dialog.js";
import { h, live } from "./dom.js";
import { KINDS, action, captioned, counted, documentHref, empty, facts, heading, poll, table, toast, when } from "./parts.js";
import { advice } from "./reasons.js";

const PAGE_SIZE = 50;
const AWAITED_AT_ONCE = 1000;
const OUTCOME_MS = 700;

const letters = (count) => counted(count, "dead letter");

const keyOf = ({ id, kind, team_id }) => ({ id, kind, team_id: kind === "event" ? null : team_id });

async function showBytes(letter) {
  const { id, ...rest } = keyOf(letter);
  const opened = await get(`dead-letters/${encodeURIComponent(id)}${query(rest)}`);
  const gap = (count) => count > 0 && h("span", { class: "muted" }, ` … ${counted(count, "character")} left out … `);
  const mark = opened.line && h("mark", { class: opened.fault ? "fault" : "fault at-end" }, opened.fault);
  const isEvent = opened.kind === "event";
  const content = [
    facts([
      ["Id", h("code", {}, opened.id)],
      ["Event id", opened.event_id],
      ["Reason", opened.reason],
      ["Fault", opened.line && `line ${opened.line}, column ${opened.column}`],
      [isEvent ? "Size" : "Its newest event", counted(opened.size, "byte")],
    ]),
    h("pre", { tabindex: 0 }, gap(opened.left_out_before), opened.before, mark, opened.after, gap(opened.left_out_after)),
  ];
  modal("Dead letter", content, [["Close", ""]], "letter");
  if (mark) mark.scrollIntoView({ block: "center" });
}

/** How many of a retry have failed again, once each has been tried. */
async function failures({ failed, waiting }, signal) {
  while (waiting.length && !signal.aborted) {
    const answer = await read("POST", "dead-letters/outcomes", { waiting: waiting.slice(0, AWAITED_AT_ONCE) });
    failed += answer.failed;
    waiting = [...answer.waiting, ...waiting.slice(AWAITED_AT_ONCE)];
    if (answer.waiting.length) await new Promise((resolve) => setTimeout(resolve, OUTCOME_MS));
  }
  return failed;
}

function outcome(count, failed) {
  if (!count) return ["There was nothing left to retry."];
  if (!failed) return [`${letters(count)} went through.`];
  return [failed === count ? `${letters(count)} failed again.` : `${failed.toLocaleString()} of ${letters(count)} failed again. The rest went through.`, "bad"];
}

export function deadLettersPage(page) {
  const cause = page.params.get("cause");
  const dismissed = page.params.has("dismissed") || null;
  const number = Math.min(Math.max(parseInt(page.params.get("page"), 10) || 1, 1), 1e6);
  const href = (changes) => `#/dead-letters${query({ team: page.params.get("team"), dismissed, cause, ...changes })}`;

  const retry = async (chosen) => {
    const tried = await call("POST", `dead-letters/retry${query(chosen)}`).finally(refresh);
    if (tried.waiting.length) toast(`Trying ${letters(tried.count)} again…`);
    const failed = await failures(tried, page.signal);
    if (page.signal.aborted) return;
    toast(...outcome(tried.count, failed));
    await refresh();
  };
  const dismiss = async (chosen, count) => {
    const about = "They leave this list and fail no check. Their bytes stay in the lake, and Retry under Dismissed brings them back.";
    if (count > 1 && !(await confirmed(`Dismiss ${letters(count)}?`, about, "Dismiss"))) return;
    const answer = await call("POST", `dead-letters/dismiss${query(chosen)}`).finally(refresh);
    toast(`Dismissed ${letters(answer.count)}.`);
  };
  const buttons = (chosen, count, more, mayHelp = true) =>
    h("div", { class: "row end" }, more, (mayHelp || dismissed) && action("Retry", () => retry({ ...chosen, dismissed }), "small"), !dismissed && action("Dismiss", () => dismiss(chosen, count), "small"));

  // They act on what is listed, and so on one cause while that is chosen.
  const [listed, scope] = cause === null ? [{ all: true }, "all"] : [{ cause }, "all of this cause"];
  const top = live(h("div", { class: "row" }), (count) => count > 0 && [action(`Retry ${scope}`, () => retry({ cause, dismissed })), !dismissed && action(`Dismiss ${scope}`, () => dismiss(listed, count))]);
  const tabs = live(h("nav", { class: "tabs", "aria-label": "Dead letters" }), (...counts) =>
    [["Open", null], ["Dismissed", true]].map(([name, value], at) =>
      h("a", { href: href({ dismissed: value, cause: null }), "aria-current": value === dismissed && "page" }, name, h("small", {}, counts[at].toLocaleString())),
    ),
  );
  const group = (each) => [
    h("a", { class: "reason", href: href({ cause: each.cause }), "aria-current": each.cause === cause && "true" }, each.cause),
    each.count.toLocaleString(),
    buttons({ cause: each.cause }, each.count),
  ];
  const groups = live(h("section", { class: "card flush causes" }), (causes) => table(["Cause", "Count", ""], causes.map(group)));
  const row = (letter) => {
    const name = letter.kind === "event" ? h("strong", {}, letter.id) : h("a", { href: documentHref({ ...letter, source_id: letter.id }) }, letter.id);
    const about = [KINDS[letter.kind], letter.event_type, letter.event_id && `event id ${letter.event_id}`].filter(Boolean).join(" · ");
    return [
      captioned(name, about),
      h("span", { class: "reason" }, letter.kind === "event" ? letter.reason : advice(letter).text),
      letter.team_id,
      when(letter.captured_at),
      buttons(keyOf(letter), 1, action("Bytes", () => showBytes(letter), "small"), letter.kind === "event" || advice(letter).retry),
    ];
  };
  const first = (number - 1) * PAGE_SIZE;
  const footer = (shown, total) =>
    h(
      "footer",
      { class: "row apart" },
      h("small", {}, shown > 0 && `${(first + 1).toLocaleString()} to ${(first + shown).toLocaleString()} of ${total.toLocaleString()}, newest first`),
      h(
        "div",
        { class: "row wide" },
        cause !== null && h("a", { href: href({ cause: null }) }, "Every cause"),
        number > 1 && h("a", { href: href({ page: number - 1 }) }, "Newer"),
        first + shown < total && h("a", { href: href({ page: number + 1 }) }, "Older"),
      ),
    );
  const nothing = () =>
    dismissed ? empty("check", "Nothing has been dismissed") : empty("check", "No dead letters", "No event or document is waiting for you to look at it.");
  const list = live(h("section", { class: "card flush letters" }), (found, total) =>
    found.length ? [table(["Id", "Reason", "Team", "Captured", ""], found.map(row)), footer(found.length, total)] : nothing(),
  );

  const sum = (causes) => causes.reduce((total, each) => total + each.count, 0);
  const refresh = poll(page, async () => {
    const [open, aside, found] = await Promise.all([
      get("dead-letter-causes"),
      get("dead-letter-causes?dismissed=true"),
      get(`dead-letters${query({ cause, dismissed, limit: PAGE_SIZE, offset: first })}`),
    ]);
    if (page.signal.aborted) return;
    const causes = dismissed ? aside : open;
    const total = sum(causes.filter((each) => cause === null || each.cause === cause));
    // The last of this page or of this cause has gone.
    if (!found.length && (number > 1 || cause !== null)) {
      return location.replace(total ? href({ page: Math.ceil(total / PAGE_SIZE) }) : href({ cause: null }));
    }
    top.update(total);
    tabs.update(sum(open), sum(aside));
    groups.update(causes);
    list.update(found, total);
    groups.hidden = !causes.length;
  });
  return [heading("Dead letters", "Events that could not be understood, and documents that failed, of every team.", top), tabs, groups, list];
}
