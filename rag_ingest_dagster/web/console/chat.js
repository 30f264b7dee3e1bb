// Messages as chat shows them: each line with its author and time, and a channel or thread a page at a time.

import { get, query } from "./api.js";
import { author } from "./authors.js";
import { h, show } from "./dom.js";
import { action, audience, channelHref, documentHref, empty, notice, outLink, when } from "./parts.js";
import { keep } from "./places.js";
import { player } from "./player.js";
import { prose, spansOf, spansOfWords, withheld } from "./prose.js";
import { showing } from "./shown.js";
import { warnings } from "./wording.js";

const HUES = 6;

/** A message, or a voice note in its place. */
export const isSaid = (match) => match.kind === "message" || Boolean(match.metadata?.voice_note_of);

export const sentAt = (match) => match.sent_at ?? match.created_at;

export const words = (match, spans = spansOf(match)) => (match.visibility === "confidential" ? withheld() : prose(match.snippet, spans));

/** Initials, in a colour that follows from the id. */
export function avatar(name, id) {
  const initials = (name.match(/(?<![\p{L}\p{N}'’])[\p{L}\p{N}]/gu) ?? ["?"]).slice(0, 2).join("").toUpperCase();
  const hue = [...(id ?? name)].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0) % HUES;
  return h("span", { class: `avatar hue${hue}`, "aria-hidden": "true", "data-initials": initials });
}

/** `extra` stands after the time. */
export function line(match, team_id, { isMain = false, timeOnly = false, spans, extra } = {}) {
  const time = when(sentAt(match), timeOnly ? { timeStyle: "short" } : undefined);
  const face = h("div");
  const name = author(match, team_id, (known) => show(face, avatar(known, match.user_id)));
  const byline = h("div", { class: "byline" }, h("strong", {}, name), h("a", { href: documentHref({ ...match, team_id }) }, time), extra, outLink(match.url, "Source"));
  return h("div", { class: isMain ? "line main" : "line" }, face, h("div", {}, byline, words(match, spans), player(match, { ...match, team_id })));
}

const dayOf = (match) => new Date(sentAt(match)).toLocaleDateString([], { dateStyle: "full" });

/**
 * `scope` is `{channel}` or `{thread}`, and `start` one of `{latest}`, `{since}` and `{around}`. `cited` is `{id, words}`.
 * Gives `{node, reveal, follow}`: `reveal` scrolls to the start once it is on the page, and `follow` adds what has been said since.
 */
export async function timeline(team, scope, start, { limit = 50, cited } = {}) {
  const [lines, list, notices] = [new Map(), h("div", { class: "talk" }), h("div")];
  let [messages, previous, next] = [[], null, null];
  const ask = (more) => get(`messages${query({ team_id: team, ...scope, limit, ...more })}`);

  function lineOf(match) {
    const isCited = match.source_id === cited?.id;
    const thread = !scope.thread && (match.thread_id ?? match.reply_to);
    const extra = [
      thread && h("a", { href: channelHref(team, match.channel_id, { thread: match.source_id }) }, "in a thread"),
      !["public", "channel-members"].includes(match.visibility) && audience(match.visibility),
    ];
    const node = line(match, team, { timeOnly: true, extra, spans: isCited ? spansOfWords(match.snippet, cited.words) : [] });
    if (isCited) node.classList.add("cited"), node.setAttribute("aria-current", "true");
    node.addEventListener("click", () => keep({ around: match.source_id }));
    return showing(node, [match], () => ((messages = messages.filter((each) => each !== match)), draw()));
  }

  // Lines that are there already stay in place, and so keep the focus and the selection.
  function draw() {
    const wanted = messages.flatMap((match, at) => {
      const day = dayOf(match);
      if (!lines.has(match)) lines.set(match, lineOf(match));
      if (!lines.has(day)) lines.set(day, h("p", { class: "day" }, day));
      return at && day === dayOf(messages[at - 1]) ? [lines.get(match)] : [lines.get(day), lines.get(match)];
    });
    if (!wanted.length) wanted.push(empty("message", start.since ? "No messages from that day on" : "No messages yet"));
    const kept = new Set(wanted);
    for (const child of [...list.children]) if (!kept.has(child)) child.remove();
    wanted.forEach((each, at) => list.children[at] === each || list.insertBefore(each, list.children[at] ?? null));
    [earlier.hidden, later.hidden] = [!previous, !next];
  }

  function add(page, isEarlier) {
    const known = new Set(messages.map((each) => each.source_id));
    const fresh = page.messages.filter((each) => !known.has(each.source_id));
    messages = isEarlier ? [...fresh, ...messages] : [...messages, ...fresh];
    if (isEarlier) previous = page.previous;
    else next = page.next;
    show(notices, warnings(page.warnings).map((text) => notice(text, "warn")));
    draw();
    return fresh;
  }

  const focus = (match) => lines.get(match)?.querySelector("a").focus({ preventScroll: true });
  const showEarlier = async () => {
    const [page, height] = [await ask({ cursor: previous }), node.scrollHeight];
    focus(add(page, true).at(-1));
    node.scrollTop += node.scrollHeight - height;
  };
  const earlier = action("Earlier messages", showEarlier, "small more");
  const later = action("Later messages", async () => focus(add(await ask({ cursor: next }))[0]), "small more");
  const node = h("div", { class: "timeline", role: "region", "aria-label": "Messages", tabindex: 0 }, earlier, list, later, notices);

  // A page from a day on has no way back from there, and the page around its first message has.
  const [opening] = start.since ? (await ask({ ...start, limit: 1 })).messages : [];
  const around = opening?.source_id ?? start.around;
  const first = await ask(around ? { around } : start);
  previous = first.previous;
  add(first);

  const reveal = () => {
    const target = lines.get(messages.find((each) => each.source_id === around));
    node.scrollTop = target ? target.offsetTop - (opening ? 48 : node.clientHeight / 3) : start.latest ? node.scrollHeight : 0;
  };
  async function follow() {
    if (next) return;
    const page = await ask(messages.length ? { since: sentAt(messages.at(-1)) } : start);
    const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 8;
    if (add(page).length && atEnd) node.scrollTop = node.scrollHeight;
  }
  return { node, reveal, follow };
}
