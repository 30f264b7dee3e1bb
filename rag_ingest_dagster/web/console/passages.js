// A document's chunks, from the start or from the one that a citation names.

import { documentPath, get } from "./api.js";
import { h } from "./dom.js";
import { action, empty, notice } from "./parts.js";
import { player } from "./player.js";
import { prose, spansOfWords, withheld } from "./prose.js";

const AT_A_TIME = 25;
const WITH_A_CITATION = 2;

function item({ chunk_index, section, page, artifact, text }, key, cited) {
  const isCited = chunk_index === cited?.index;
  const opensWithIt = section && text && prose(text).textContent.startsWith(section);
  const place = [!opensWithIt && section, page && `page ${page}`, artifact].filter(Boolean);
  return h(
    "li",
    { class: isCited && "cited", "aria-current": isCited && "true" },
    place.length > 0 && h("div", { class: "trail" }, place.map((each) => h("span", {}, each))),
    text ? prose(text, isCited ? spansOfWords(text, cited.words) : []) : withheld(),
    player({ section }, key),
  );
}

/** `cited` is `{index, words}`, or null. */
export async function passages(key, cited) {
  const list = h("ol", { class: "chunks" });
  let first = cited?.index ?? 0;
  let total;
  async function add(where, offset, limit) {
    const found = await get(documentPath("chunks", key, { offset, limit }));
    list[where](...found.chunks.map((chunk) => item(chunk, key, cited)));
    [first, total] = [Math.min(first, offset), found.total];
    const left = total - first - list.childElementCount;
    [earlier.hidden, later.hidden] = [first === 0, left <= 0];
    earlier.textContent = `Show earlier (${first.toLocaleString()})`;
    later.textContent = `Show more (${left.toLocaleString()} left)`;
  }
  const earlier = action("", () => add("prepend", Math.max(0, first - AT_A_TIME), Math.min(first, AT_A_TIME)), "small");
  const later = action("", () => add("append", first + list.childElementCount, AT_A_TIME), "small");
  await add("append", first, cited ? WITH_A_CITATION : AT_A_TIME);
  if (!total) return empty("doc", "There is no text to show");
  if (cited && !list.querySelector(".cited")) return [notice("The cited passage is gone: the document has changed since.", "warn"), await passages(key, null)];
  return [earlier, list, later];
}
