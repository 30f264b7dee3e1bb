// The API speaks to programs. These are its refusals and warnings as sentences for people.

/** An admin is also told the stores' and settings' names, since they can act on them. */
export const reader = { admin: false };

const FIELDS = {
  query: "What you typed", question: "What you typed", q: "What you typed",
  min_relevance: "Least relevance", recency_days: "The half-life", context: "The number of neighbours", top_k: "The number of matches",
  since: "The first day", until: "The last day", as_user: "The user", user_id: "The user", team_id: "The team", channel_id: "The channel",
  project_id: "The project", thread_id: "The thread", source_id: "The id", id: "The name", ids: "The name", doc_type: "The type", all_tags: "Tags",
};
// After these, the rest of the API's sentence stands by itself.
const UNSPOKEN = ["id", "name", "file", "body", "kind"];
const GONE = "It may have been deleted, or you may not have access to it.";
const KNOWN = [
  [/^id: there is no such document|^(around|source_id).* can read/, `This is not here. ${GONE}`],
  [/^channel is not the id/, `This channel is not here. ${GONE}`],
  [/^thread is not the id/, `This thread is not here. ${GONE}`],
  [/^name: no document has/, "Nothing that you can read has this name."],
  [/^kind: several documents/, "Several things have this id. Find the one you want on Documents."],
  [/may not write to a document with this id/, "A file that you cannot see has this name. Give yours another."],
  [/^channel_id: a private channel/, "You cannot upload to this channel, because it is private or unknown."],
  [/this token must name one of (.*)/, (_, names) => `You may use only these visibilities: ${names}.`],
  [/this token is read-only/, "You can read here, but not make changes."],
  [/^(query|question) is longer than/, "That is too long. Try fewer words."],
];
const VALIDATION = [
  [/^(Input|String|Value|List) should /, "must "],
  ["greater than or equal to", "at least"],
  ["less than or equal to", "at most"],
  [/a valid integer.*/, "a whole number"],
  [/a valid number.*/, "a number"],
  [/ after validation.*/, ""],
  [/^Field required/, "is missing"],
  [/must be ISO 8601.*/, "must be a date"],
];

export const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1)}${/[.!?]$/.test(words) ? "" : "."}`;

const withoutSettings = (text) => (reader.admin ? text : text.replace(/ \([^()]*RAG_[A-Z_]+\)/g, ""));

export function refusal(status, response) {
  const { detail, field } = response ?? {};
  if (status === 429) return "Too much is going on at once. Try again in a moment.";
  if (typeof detail !== "string" || (status >= 500 && !reader.admin)) return "This is not working at the moment. Try again, and tell your admin if it goes on.";
  const [pattern, plain] = KNOWN.find(([each]) => each.test(detail)) ?? [];
  if (pattern) return typeof plain === "string" ? plain : plain(...detail.match(pattern));
  if (!field || !detail.startsWith(field)) return reader.admin ? detail : sentence(withoutSettings(detail));
  const name = field.replace(/^filters\./, "").split(".")[0];
  const label = Object.hasOwn(FIELDS, name) ? FIELDS[name] : name.replaceAll("_", " ");
  const rest = VALIDATION.reduce((text, rule) => text.replace(...rule), withoutSettings(detail.slice(field.length).replace(/^:? /, "")));
  if (/^(must|is|has|holds) /.test(rest)) return sentence(`${label} ${rest}`);
  return sentence(UNSPOKEN.includes(name) ? rest : `${label}: ${rest}`);
}

/** Those of a search or an answer. What only an admin can mend is said to staff by its effect, or not at all. */
export function warnings(given) {
  const forStaff = (text) => {
    if (/no event has described|were quoted, and not given to the model/.test(text)) return null;
    if (/^The sources are quoted, since/.test(text)) return "No answer could be written this time, so the sources are quoted.";
    if (/embed/i.test(text)) return "Only your exact words could be searched for this time.";
    return withoutSettings(text).replace(/ the id or name /, " the name ");
  };
  return given.map((text) => (reader.admin ? text : forStaff(text))).filter(Boolean).map((text) => sentence(text.replace(/`([^`]*)`/g, "“$1”")));
}
