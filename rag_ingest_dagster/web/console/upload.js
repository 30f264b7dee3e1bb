// The upload form. What is chosen in it lasts as long as the tab, for each team.

import { read } from "./api.js";
import { h, show } from "./dom.js";
import { audience, audienceName, field, icon, select, teamNamed } from "./parts.js";
import { CONFIDENTIAL, agreed, replaces } from "./replacing.js";
import { refuse, send, transferList, whileDeciding } from "./transfers.js";

const OTHER = " other";
const mebibytes = (bytes) => (bytes < 2 ** 20 ? `${bytes.toLocaleString()} bytes` : `${+(bytes / 2 ** 20).toFixed(1)} MiB`);

/** `given` are the form's fields, `usual` gives the visibility that it shows, and `id` is that of the one file to replace. */
function upload(files, given, { limit, usual, id, onAgreed = () => {}, onUploaded }) {
  const tooLarge = files.filter((file) => file.size > limit);
  refuse(given.team_id, tooLarge.map((file) => [id ?? file.name, `It is over the limit of ${mebibytes(limit)}. Split it, or ask an admin to raise the limit.`]));
  const wanted = files.filter((file) => file.size <= limit).map((file) => ({ file, id: id ?? file.name }));
  if (!wanted.length) return;
  whileDeciding(given.team_id, wanted.map((each) => each.id), async () => {
    const going = await agreed(wanted, given, await usual());
    if (going.length) onAgreed();
    for (const each of going) {
      const title = given.title || (replaces(each) ? "" : each.id);
      send(each.file, { ...given, id: each.id, title, keep_labels: true }, { visibility: each.visibility, replaces: replaces(each) }).then(onUploaded);
    }
  });
}

/** A label around a file input, which stays in the order of tabbing. */
function chooser(attributes, multiple, onChosen, ...content) {
  const picked = () => {
    onChosen([...input.files]);
    input.value = "";
  };
  const input = h("input", { type: "file", multiple, class: "unseen", onchange: picked });
  return h("label", attributes, input, content);
}

/** Whatever the file is called, it becomes this document's next version, under the same labels. */
export const newVersionButton = ({ team_id, source_id }, limit, onUploaded) =>
  chooser({ class: "button" }, false, (files) => upload(files, { team_id }, { limit, usual: () => null, id: source_id, onUploaded }), "Upload a new version");

/** An admin may use any word. "" leaves a replaced file's visibility as it is. */
function visibilityChoice(me, saved) {
  const names = me.visibilities ?? [...new Set(["public", "confidential", saved].filter(Boolean))];
  const list = select({}, [...(names.includes("public") ? [["", "Default, or the replaced file's"]] : []), ...names.map((name) => [name, audienceName(name)]), ...(me.admin ? [[OTHER, "Another…"]] : [])], saved);
  const word = h("input", { placeholder: "such as staff" });
  const other = Object.assign(field("Its name", word), { hidden: true });
  list.addEventListener("change", () => (other.hidden = list.value !== OTHER) || word.focus());
  return {
    fields: [field("Visibility", list), other],
    // Null, and never the usual one, while the word is still to be typed.
    value: () => (list.value === OTHER ? word.value.trim() || null : list.value),
    offer(more) {
      const fresh = me.admin ? more.filter((name) => ![...list.options].some((each) => each.value === name)) : [];
      list.lastChild.before(...fresh.map((name) => h("option", { value: name }, audienceName(name))));
    },
  };
}

export function uploader({ me, team }, onUploaded) {
  const stored = (team_id) => `rag-ingest.upload.${team_id}`;
  const saved = JSON.parse(sessionStorage.getItem(stored(team))) ?? {};
  const visibility = visibilityChoice(me, saved.visibility);
  const inputs = {
    team_id: h("input", { value: team }),
    collection: h("input", { value: saved.collection }),
    tags: h("input", { value: saved.tags?.join(", "), placeholder: "one, another" }),
    channel_id: h("input", { value: saved.channel_id }),
    title: h("input", { placeholder: "for one file" }),
  };
  const values = () => ({
    ...Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value.trim()])),
    team_id: teamNamed(me, inputs.team_id.value) || team,
    tags: inputs.tags.value.split(",").map((each) => each.trim().replace(/^#/, "")).filter(Boolean),
    visibility: visibility.value(),
  });
  const usual = async (given) => {
    if (given.visibility === null) throw new Error("Name the visibility first.");
    const { team_id, visibility, channel_id } = given;
    return (await read("POST", "uploads/check", { team_id, visibility, channel_id })).visibility;
  };

  const applies = h("p", { class: "applies", "aria-live": "polite" }, "\u00a0");
  let latest = 0;
  async function foretell() {
    const [mine, given] = [++latest, values()];
    if (given.visibility !== null && given.team_id === team) sessionStorage.setItem(stored(team), JSON.stringify(given));
    const drawn = await usual(given).then((label) => ["New files will be ", audience(label), label === "confidential" && h("small", {}, CONFIDENTIAL)], (error) => error.message);
    if (mine === latest) show(applies, drawn);
  }

  function take(files) {
    const given = values();
    const onAgreed = () => {
      inputs.title.value = "";
      sessionStorage.setItem(stored(given.team_id), JSON.stringify(given));
    };
    upload(files, given, { limit: me.max_file_bytes, usual: () => usual(given), onAgreed, onUploaded: () => onUploaded(given.team_id) });
  }

  const hover = (over) => zone.classList.toggle("over", over);
  const dropped = ({ dataTransfer: { files, items } }) => {
    hover(false);
    const entries = [...items].filter((each) => each.kind === "file").map((each) => each.webkitGetAsEntry());
    refuse(values().team_id, entries.filter((each) => each?.isDirectory).map((each) => [each.name, "It is a folder. Open it, and drop its files."]));
    take([...files].filter((_, at) => !entries[at]?.isDirectory));
  };
  const zone = chooser(
    { class: "drop", ondragover: () => hover(true), ondragleave: () => hover(false), ondrop: dropped },
    true,
    take,
    icon("upload"),
    h("strong", {}, "Drop files here, or choose them"),
    h("small", {}, `PDF, Office, text, mail, web pages, images and more, up to ${mebibytes(me.max_file_bytes)} each`),
    applies,
  );
  const more = h("div", { class: "fields" }, me.admin && field("Team", inputs.team_id), field("Title", inputs.title), field("Tags", inputs.tags), field("Collection", inputs.collection), field("Channel's id", inputs.channel_id));
  const options = h(
    "div",
    { class: "stack", oninput: foretell },
    h("div", { class: "fields" }, visibility.fields),
    h("details", { open: Boolean(saved.collection || saved.tags?.length || saved.channel_id) }, h("summary", {}, me.admin ? "Team and labels" : "Labels"), more),
  );
  foretell();
  return { node: h("section", { class: "card stack" }, h("div", { class: "uploader" }, zone, options), transferList(team)), offer: visibility.offer };
}
