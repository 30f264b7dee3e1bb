// A passage for reading: the query's words marked, and Markdown's signs turned into what they stand for.

import { h } from "./dom.js";

const FENCE = /^ {0,3}(```|~~~)/;
const TABLE_RULE = /^\|?( *:?-{3,}:? *\|)+( *:?-{3,}:? *)?$/;
const HEADING = /^(…? {0,3})(#{1,6}[ \t]+)(.*?)([ \t]+#+[ \t]*)?$/ds;
const INLINE = /`[^`]+`|(?<![\p{L}\p{N}])\*\*(?<strong>[^*\s](?:[^*]*[^*\s])?)\*\*|!?\[(?<link>[^[\]]+)\]\([^()\s]+\)/dgu;

/** Gives each UTF-16 unit a look: hidden, gap, strong, code or none. */
function looks(text) {
  const found = Array(text.length).fill("");
  let [at, fenced] = [0, false];
  for (const line of text.split("\n")) {
    const set = (look, span) => span && found.fill(look, at + span[0], at + span[1]);
    const isFence = FENCE.test(line);
    if (isFence || (!fenced && TABLE_RULE.test(line))) set("hidden", [0, line.length + 1]);
    else if (fenced) set("code", [0, line.length]);
    else if (!line) set("gap", [0, 1]);
    else {
      const heading = HEADING.exec(line)?.indices ?? [];
      set("hidden", heading[2]), set("strong", heading[3]), set("hidden", heading[4]);
      for (const { indices, index } of line.matchAll(INLINE)) {
        const [{ strong, link }, around] = [indices.groups, found[at + index]];
        set("hidden", indices[0]);
        set(strong ? "strong" : link ? around : "code", strong ?? link ?? [indices[0][0] + 1, indices[0][1] - 1]);
      }
    }
    fenced = fenced !== isFence;
    at += line.length + 1;
  }
  return found;
}

/** `spans` count UTF-16 units. */
export function prose(text, spans = []) {
  const [look, marked, parts] = [looks(text), Array(text.length).fill(false), []];
  for (const [start, end] of spans) marked.fill(true, start, end);
  for (let [start, end] = [0, 1]; start < text.length; end++) {
    if (look[end] === look[start] && marked[end] === marked[start]) continue;
    const words = marked[start] ? h("mark", {}, text.slice(start, end)) : text.slice(start, end);
    if (look[start] === "gap") parts.push(h("span", { class: "gap" }, " "));
    else if (look[start] !== "hidden") parts.push(look[start] ? h(look[start], {}, words) : words);
    start = end;
  }
  return h("p", { class: "text" }, parts);
}

/** The API's spans count code points, and a string's indexes do not. */
export function spansOf({ snippet, highlights }) {
  const characters = Array.from(snippet);
  return highlights.map((span) => span.map((place) => characters.slice(0, place).join("").length));
}

export function spansOfWords(text, words) {
  const escaped = words.filter(Boolean).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  if (!escaped.length) return [];
  const letter = "[\\p{sc=Latin}\\p{sc=Cyrillic}\\p{N}]";
  return [...text.matchAll(new RegExp(`(?<!${letter})(?:${escaped.join("|")})(?!${letter})`, "dgu"))].map(({ indices }) => indices[0]);
}

export const withheld = () => h("p", { class: "muted" }, "This is confidential, so its text is not kept for search.");
