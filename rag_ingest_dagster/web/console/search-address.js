// A search is all in its address, so that Back and a shared link ask the very same.

export const PICKED = { doc_type: "Type", tags: "Tags", all_tags: "All of these tags", collection: "Collection", channel_id: "Channel", user_id: "Author", kind: "Kind" };
export const TYPED = { project_id: "Project", thread_id: "Thread", source_id: "Document's id", owner_type: "Owner type", owner_id: "Owner" };
export const DAYS = { since: ["From", "00:00:00"], until: ["To", "23:59:59.999"] };
export const NUMBERS = {
  min_relevance: ["Least relevance", { min: 0, max: 1, step: "any", placeholder: "0 to 1" }],
  recency_days: ["Favour newer: half-life in days", { min: 0.001, step: "any" }],
  context: ["Neighbours on each side", { min: 0, max: 20 }],
  top_k: ["Matches at a time", { min: 1, placeholder: 10 }],
};
const KINDS_SHOWN = new Map([["conversations", ["message"]], ["files", ["doc", "media"]]]);

/** A day's start or end where this browser is. */
export const moment = (name, day) => withOffset(`${day}T${DAYS[name][1]}`);

export function localNow() {
  const now = new Date();
  return withOffset(new Date(now - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 19));
}

/** A time of this browser's clock, with the offset that makes it the same moment everywhere. */
function withOffset(local) {
  const east = -Math.round(new Date(local).getTimezoneOffset());
  const [hours, minutes] = [Math.floor(Math.abs(east) / 60), Math.abs(east) % 60].map((each) => String(each).padStart(2, "0"));
  return `${local}${east < 0 ? "-" : "+"}${hours}:${minutes}`;
}

/** A comma parts ids, and may also be a part of one. */
const ids = (text) => [...new Set([text, ...text.split(",")].map((each) => each.trim()).filter(Boolean))];

/** A form has no types, so `row=4` matches the number and the string. */
function metadata(text) {
  const wanted = new Map();
  for (const pair of text.split(/,(?=[^,=]+=)/).filter((each) => each.trim())) {
    const [key, value] = pair.split(/=(.*)/s).map((each) => each.trim());
    if (!key || value === undefined) throw new Error("Write metadata as key=value, with a comma before each further pair.");
    const typed = /^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(value) ? [JSON.parse(value)] : [];
    wanted.set(key, [...(wanted.get(key) ?? []), value, ...typed]);
  }
  return Object.fromEntries(wanted);
}

/** Throws an error for people where the address cannot be a search. */
export function request(address, team) {
  const given = (names, read) => Object.fromEntries(Object.keys(names).filter((name) => address.get(name)).map((name) => [name, read(name)]));
  const filters = {
    visibility: address.getAll("visibility"),
    exclude_system: address.has("exclude_system"),
    metadata: metadata(address.get("metadata") ?? ""),
    ...given(PICKED, (name) => address.getAll(name)),
    ...given(TYPED, (name) => ids(address.get(name))),
    ...given(DAYS, (name) => (address.get(name).includes("T") ? address.get(name) : moment(name, address.get(name)))),
  };
  const kinds = KINDS_SHOWN.get(address.get("show"));
  if (kinds) filters.kind = kinds.filter((kind) => filters.kind?.includes(kind) ?? true);
  return {
    team_id: team,
    query: address.get("q"),
    as_user: address.get("as_user"),
    mode: address.get("mode"),
    expand: address.has("expand"),
    rerank: address.has("rerank"),
    group: !address.get("context"),
    asked_at: localNow(),
    ...given(NUMBERS, (name) => Number(address.get(name))),
    filters,
  };
}
