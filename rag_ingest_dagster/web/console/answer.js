// The answer to a question, and its follow-ups. An answer is only ever text: its sole links are to its own citations.

import { stream } from "./api.js";
import { author } from "./authors.js";
import { isSaid, sentAt } from "./chat.js";
import { h, show } from "./dom.js";
import { citation, exchange, sourceHeader, sourceName } from "./match.js";
import { action, audience, icon, when } from "./parts.js";
import { prose } from "./prose.js";
import { localNow } from "./search-address.js";
import { recheck, showing } from "./shown.js";
import { thumbs } from "./thumbs.js";
import { warnings } from "./wording.js";

const OPENINGS = [
  "who what when where why how which is are was were do does did can could should will summarize summarise",
  "qué quién quiénes cuándo dónde cómo cuál cuáles cuánto cuánta cuántos cuántas resume",
  "хто що коли де чому як який яка яке які скільки чи куди навіщо підсумуй",
].flatMap((each) => each.split(" "));
const TURNS_OF_HISTORY = 3;

/** So that coming back from a citation finds the answer and its follow-ups as they were. */
let last = null;

export const forgetAnswers = () => (last = null);

export function isQuestion(text) {
  const words = text.trim().toLowerCase().split(/\s+/);
  return /[?？¿]/.test(text) || (words.length > 2 && OPENINGS.includes(words[0]));
}

const number = (at) => h("span", { class: "cite" }, at + 1);

function written({ answer, citations }, team) {
  const part = (text, at) => {
    const cited = at % 2 && citations[text - 1];
    if (cited) return h("a", { class: "cite", href: citation(cited, team), "aria-label": `Source ${text}: ${sourceName(cited)}` }, text);
    return at % 2 ? `[${text}]` : [...prose(text).childNodes];
  };
  const source = (match, at) =>
    h(
      "li",
      {},
      number(at),
      h(
        "div",
        {},
        h("a", { href: citation(match, team) }, isSaid(match) && [author(match, team), " in "], sourceName(match)),
        " ",
        h("small", {}, match.page && `page ${match.page} · `, when(sentAt(match), { dateStyle: "medium" })),
        " ",
        match.visibility !== "public" && audience(match.visibility),
        h("small", { class: "opening" }, prose(match.snippet).textContent),
      ),
    );
  return [
    h("p", { class: "text written" }, answer.split(/\[(\d+)\]/).map(part)),
    citations.length > 0 && h("ol", { class: "sources", "aria-label": "Sources" }, citations.map(source)),
  ];
}

/** No model wrote it, so its text is just its citations, which read better as the chat that they are. */
function quoted({ answer, citations }, team) {
  const quote = (match, at) => h("div", { class: "quote" }, number(at), h("div", {}, sourceHeader(match, team), exchange(match, team)));
  const closing = answer.split(/\[\d+\]/).at(-1).trim();
  return [citations.map(quote), closing && h("p", { class: "muted" }, closing)];
}

function drawn(reply, asked) {
  const { citations, generated, answered } = reply;
  const isQuoted = !generated && answered && citations.length > 0;
  const how = isQuoted ? "Quoted word for word." : generated && citations.length > 0 && "Written by a model. Check its sources.";
  return [
    (isQuoted ? quoted : written)(reply, asked.team_id),
    h(
      "footer",
      { class: "row" },
      h("small", {}, [how, ...warnings(reply.warnings)].filter(Boolean).join(" ")),
      thumbs({ ...asked, query: reply.query }, { source_id: [...new Set(citations.map((each) => each.source_id))] }),
    ),
  ];
}

function conversation(asked) {
  const { team_id, as_user, filters } = asked;
  const turns = h("div", { class: "turns", "aria-live": "polite" });
  const ending = new AbortController();
  let [said, busy] = [[], false];

  async function answer(question, body) {
    const text = h("p", { class: "text written" });
    busy = true;
    show(body, text, h("small", { class: "working" }, "Reading what your team has written…")).setAttribute("aria-busy", "true");
    try {
      const history = said.slice(-TURNS_OF_HISTORY).flat();
      const reply = await stream("rag/ask", { team_id, as_user, filters, question, history, asked_at: localNow(), stream: true }, (piece) => text.append(piece), ending.signal);
      const turn = [{ role: "user", content: question }, { role: "assistant", content: reply.answer }];
      said.push(turn);
      showing(show(body, drawn(reply, asked)), reply.citations.flatMap((each) => [each, ...each.before, ...each.after]), () => {
        said = said.filter((each) => each !== turn);
        failed("This answer drew on something that has been deleted, or that you can no longer read.", question, body);
      });
    } catch (error) {
      failed(error.message, question, body);
    }
    body.removeAttribute("aria-busy");
    busy = false;
  }
  const failed = (text, question, body) => show(body, h("div", { class: "row" }, h("p", { class: "muted" }, text), action("Ask again", () => busy || answer(question, body), "small")));

  function ask(question, isFollowUp) {
    const body = h("div", { class: "stack" });
    turns.append(h("div", { class: "turn" }, isFollowUp && h("h3", {}, question), body));
    answer(question, body);
  }
  const input = h("input", { placeholder: "Ask a follow-up", "aria-label": "Follow-up question", autocomplete: "off" });
  const followUp = () => {
    if (busy || !input.value.trim()) return;
    ask(input.value.trim(), true);
    input.value = "";
  };
  ask(asked.query, false);
  const form = h("form", { class: "follow-up", onsubmit: followUp }, input, h("button", {}, "Ask"));
  return { node: h("section", { class: "card answer", "aria-label": "Answer" }, h("h2", {}, icon("spark"), "Answer"), turns, form), end: () => ending.abort() };
}

/** `asked` is a search's request. With `anew`, the same question is asked again. */
export async function answerTo(asked, anew) {
  const key = JSON.stringify([asked.team_id, asked.as_user, asked.query, asked.filters]);
  const kept = !anew && last?.key === key && last;
  if (kept && (await recheck(kept.node, asked.team_id).then((changed) => !changed, () => false))) return kept.node;
  last?.end();
  return (last = { key, ...conversation(asked) }).node;
}
