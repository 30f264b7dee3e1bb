// Works out what chosen files would do, and asks before one replaces another or gets a label that may surprise.

import { read } from "./api.js";
import { chosen } from "./dialog.js";
import { h } from "./dom.js";
import { audience, counted } from "./parts.js";
import { refuse, underWay } from "./transfers.js";
import { refusal } from "./wording.js";

const CHECKED_AT_A_TIME = 100;
const MOST_COPIES = 1000;

export const CONFIDENTIAL = "Nobody will be able to search or read its text here, or download the original: not you, and not an admin.";

export const replaces = ({ earlier }) => Boolean(earlier && !earlier.deleted);

/** Gives each `{file, id}` its `visibility`, `earlier`, `namesakes` and `refusal`. */
async function checked(uploads, { team_id, visibility, channel_id }) {
  const found = [];
  for (let at = 0; at < uploads.length; at += CHECKED_AT_A_TIME) {
    const ids = uploads.slice(at, at + CHECKED_AT_A_TIME).map((each) => each.id);
    found.push(...(await read("POST", "uploads/plan", { team_id, visibility, channel_id, ids })).files);
  }
  return uploads.map((upload, at) => {
    const queued = underWay({ team_id, source_id: upload.id });
    const inherited = queued && !found[at].earlier && { earlier: { visibility: queued.visibility, tags: [] }, visibility: visibility || queued.visibility };
    return { ...upload, ...found[at], ...inherited };
  });
}

/** Under names that no file has or has had, such as `rota (2).txt`. */
async function renamed(uploads, given, taken) {
  const numbered = (name, number) => (number > 1 ? name.replace(/(?<=.)(\.[^.]*)?$/, ` (${number})$1`) : name);
  const done = [];
  for (let [left, number] = [uploads, 1]; left.length; number++) {
    if (number > MOST_COPIES) throw new Error("Too many files have this name.");
    const free = left.map((each) => ({ ...each, id: numbered(each.file.name, number) })).filter(({ id }) => !taken.has(id) && taken.add(id));
    done.push(...(await checked(free, given)).filter((each) => !each.earlier && !each.refusal));
    left = left.filter(({ file }) => !done.some((each) => each.file === file));
  }
  return done;
}

/** Each of `wanted` is `{file, id}`. What would be refused is noted, and left out. */
async function planned(wanted, given) {
  const taken = new Set();
  const { first = [], twins = [] } = Object.groupBy(wanted, ({ id }) => (taken.has(id) ? "twins" : (taken.add(id), "first")));
  const all = await checked(first, given);
  refuse(given.team_id, all.filter((each) => each.refusal).map((each) => [each.id, refusal(403, { detail: each.refusal })]));
  const uploads = all.filter((each) => !each.refusal);
  // A file from a folder of the bucket has its path for an id, so its name alone would make a second document.
  const inFolders = uploads.filter((each) => !replaces(each) && each.namesakes.length === 1);
  const aimed = new Map((await checked(inFolders.map(({ file, namesakes }) => ({ file, id: namesakes[0] })), given)).map((each) => [each.file, each]));
  const aim = (upload) => (aimed.has(upload.file) && replaces(aimed.get(upload.file)) ? aimed.get(upload.file) : upload);
  return [...uploads.map(aim), ...(await renamed(twins, given, taken)).map((each) => ({ ...each, isTwin: true }))];
}

function labels({ file, earlier }, given) {
  const label = (name, old, wanted) => {
    if (wanted && wanted !== old) return `Its ${name} will be “${wanted}”${old ? `, not “${old}”` : ""}.`;
    return old && `It keeps its ${name} “${old}”.`;
  };
  return [
    label("title", earlier.title !== file.name && earlier.title, given.title),
    label("tags", earlier.tags.join(", "), given.tags?.join(", ")),
    label("collection", earlier.collection, given.collection),
  ];
}

const hasNamesakes = (upload) => !replaces(upload) && upload.namesakes.length > 0;

function consequence(upload, given) {
  const { file, id, earlier, visibility, namesakes } = upload;
  const changes = replaces(upload) && earlier.visibility !== visibility;
  const why = earlier?.deleted && earlier.visibility === visibility && ", as the deleted file of this name was";
  const clash = [
    upload.isTwin && `Another of these files has this name, so this one will be “${id}”. `,
    replaces(upload) && (id === file.name ? "A file of this name exists. " : `It will be a new version of “${id}”. `),
    hasNamesakes(upload) && `It will stand beside ${namesakes.map((each) => `“${each}”`).join(" and ")}. To replace one, upload a new version on its page. `,
  ];
  return h(
    "li",
    {},
    h("strong", {}, file.name),
    h("p", {}, clash, changes ? ["It is now ", audience(earlier.visibility), " and will be "] : "It will be ", audience(visibility), why, "."),
    replaces(upload) && h("p", {}, labels(upload, given).filter(Boolean).join(" ")),
  );
}

/** `shown` is the form's visibility, and null on a document's page. Gives the uploads to send. */
export async function agreed(wanted, given, shown) {
  const isOneTitle = wanted.length > 1 && Boolean(given.title);
  if (isOneTitle) given.title = "";
  const uploads = await planned(wanted, given);
  const isRelabelled = (each) => shown !== null && each.visibility !== shown;
  const doubtful = uploads.filter((each) => replaces(each) || hasNamesakes(each) || each.isTwin || isRelabelled(each));
  const isSealed = uploads.some((each) => each.visibility === "confidential");
  if (!uploads.length || !(doubtful.length || isOneTitle || isSealed)) return uploads;
  const [replacing, others] = [doubtful.filter(replaces), uploads.filter((each) => !doubtful.includes(each))];
  const mayKeepBoth = replacing.length > 0 && shown !== null;
  const content = [
    doubtful.length > 0 && h("ul", { class: "consequences", tabindex: 0, "aria-label": "Files" }, doubtful.map((each) => consequence(each, given))),
    isOneTitle && h("p", {}, "A title is for one file, so each of these goes by its own name."),
    isSealed && h("p", { class: "notice warn" }, `A confidential file is out of everybody's reach. ${CONFIDENTIAL}`),
    mayKeepBoth && h("small", {}, "“Keep both” makes a new document, which will be ", audience(shown), "."),
    doubtful.some(isRelabelled) && h("small", {}, "For another visibility, cancel and choose one in the form."),
  ];
  const title = replacing.length ? `Replace ${replacing.length > 1 ? counted(replacing.length, "file") : "this file"}?` : `Upload ${uploads.length > 1 ? counted(uploads.length, "file") : "this file"}?`;
  const choices = [
    doubtful.length > 0 && others.length > 0 && [others.length > 1 ? `Only the other ${others.length}` : "Only the other one", "others"],
    mayKeepBoth && ["Keep both", "both"],
    [replacing.length ? "Replace" : "Upload", "all", "primary"],
  ];
  const answer = await chosen(title, content, choices.filter(Boolean));
  if (answer !== "both") return { all: uploads, others }[answer] ?? [];
  return [...uploads.filter((each) => !replaces(each)), ...(await renamed(replacing, given, new Set(uploads.map((each) => each.id))))];
}
