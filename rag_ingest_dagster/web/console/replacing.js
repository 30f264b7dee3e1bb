// Asks before an upload replaces a file, or gets another visibility than the form shows.

import { chosen } from "./dialog.js";
import { h } from "./dom.js";
import { badge, counted } from "./parts.js";

const replaces = ({ earlier }) => earlier && !earlier.deleted;

function labels({ file, earlier }, given) {
  const label = (name, old, wanted) => {
    if (wanted && wanted !== old) return `Its ${name} will be “${wanted}”${old ? `, not “${old}”` : ""}.`;
    return old && `It keeps its ${name} “${old}”.`;
  };
  return [
    label("title", earlier.title !== file.name && earlier.title, given.title),
    label("tags", earlier.tags.join(", "), given.tags.join(", ")),
    label("collection", earlier.collection, given.collection),
  ];
}

function consequence(upload, given) {
  const { file, earlier, visibility } = upload;
  const changes = replaces(upload) && earlier.visibility !== visibility;
  const why = earlier?.deleted && earlier.visibility === visibility && ", as the deleted file of this name was";
  return h(
    "li",
    {},
    h("strong", {}, file.name),
    h("p", {}, replaces(upload) && "A file of this name exists. ", changes ? ["It is now ", badge(earlier.visibility), " and will be "] : "It will be ", badge(visibility), why, "."),
    replaces(upload) && h("p", {}, labels(upload, given).filter(Boolean).join(" ")),
  );
}

/** Each upload is `{file, visibility, earlier}`, and `shown` is the form's visibility. Gives those to send. */
export async function agreed(uploads, given, shown) {
  const doubtful = uploads.filter((each) => replaces(each) || each.visibility !== shown);
  if (!doubtful.length) return uploads;
  const replacing = doubtful.filter(replaces).length;
  const others = uploads.filter((each) => !doubtful.includes(each));
  const content = [
    h("ul", { class: "consequences" }, doubtful.map((each) => consequence(each, given))),
    doubtful.some((each) => each.visibility !== shown) && h("small", {}, "For another visibility, cancel and choose one in the form."),
  ];
  const answer = await chosen(replacing ? `Replace ${replacing > 1 ? counted(replacing, "file") : "this file"}?` : "Upload with this visibility?", content, [
    ...(others.length ? [[others.length > 1 ? `Only the other ${others.length}` : "Only the other one", "others"]] : []),
    [replacing ? "Replace" : "Upload", "all", "primary"],
  ]);
  return { all: uploads, others }[answer] ?? [];
}
