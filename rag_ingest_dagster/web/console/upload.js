// The upload form. What is chosen in it lasts as long as the tab, for each team.

import { read } from "./api.js";
import { h, show } from "./dom.js";
import { badge, field, icon, select, teamNamed } from "./parts.js";
import { agreed } from "./replacing.js";
import { note, send, transferList } from "./transfers.js";

const OTHER = " other";
const mebibytes = (bytes) => (bytes < 2 ** 20 ? `${bytes.toLocaleString()} bytes` : `${+(bytes / 2 ** 20).toFixed(1)} MiB`);
const check = ({ team_id, visibility, channel_id }, id) => read("POST", "uploads/check", { team_id, visibility, channel_id, id });

/** An admin may use any word. "" leaves a replaced file's visibility as it is. */
function visibilityChoice(me, saved) {
  const names = me.visibilities ?? [...new Set(["public", "confidential", saved].filter(Boolean))];
  const list = select({}, [...(names.includes("public") ? [["", "Default, or the replaced file's"]] : []), ...names, ...(me.admin ? [[OTHER, "Another…"]] : [])], saved);
  const word = h("input", { placeholder: "such as staff" });
  const other = Object.assign(field("Its name", word), { hidden: true });
  list.addEventListener("change", () => (other.hidden = list.value !== OTHER) || word.focus());
  return {
    fields: [field("Visibility", list), other],
    // Null, and never the usual one, while the word is still to be typed.
    value: () => (list.value === OTHER ? word.value.trim() || null : list.value),
    offer(more) {
      const fresh = me.admin ? more.filter((name) => ![...list.options].some((each) => each.value === name)) : [];
      list.lastChild.before(...fresh.map((name) => h("option", { value: name }, name)));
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
    title: h("input", { placeholder: "the file's name" }),
  };
  const values = () => ({
    ...Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value.trim()])),
    team_id: teamNamed(me, inputs.team_id.value) || team,
    tags: inputs.tags.value.split(",").map((each) => each.trim().replace(/^#/, "")).filter(Boolean),
    visibility: visibility.value(),
  });
  const usual = async (given) => {
    if (given.visibility === null) throw new Error("Name the visibility first.");
    return (await check(given)).visibility;
  };

  const applies = h("p", { class: "applies", "aria-live": "polite" }, "\u00a0");
  let latest = 0;
  async function foretell() {
    const [mine, given] = [++latest, values()];
    if (given.visibility !== null && given.team_id === team) sessionStorage.setItem(stored(team), JSON.stringify(given));
    const drawn = await usual(given).then((label) => ["New files will be ", badge(label)], (error) => error.message);
    if (mine === latest) show(applies, drawn);
  }

  async function take(files) {
    const [given, uploads] = [values(), []];
    let shown;
    for (const file of files) {
      try {
        if (file.size > me.max_file_bytes) throw new Error(`It is over the limit of ${mebibytes(me.max_file_bytes)}. Split it, or have an admin raise RAG_MAX_FILE_BYTES.`);
        shown ??= await usual(given);
        uploads.push({ file, ...(await check(given, file.name)) });
      } catch (error) {
        note({ team_id: given.team_id, source_id: file.name, problem: `It was not uploaded. ${error.message}` });
      }
    }
    const going = await agreed(uploads, given, shown);
    if (!going.length) return;
    inputs.title.value = "";
    sessionStorage.setItem(stored(given.team_id), JSON.stringify(given));
    for (const { file, earlier, visibility: label } of going) {
      const title = given.title || (earlier && !earlier.deleted ? "" : file.name);
      send(file, { ...given, title, keep_labels: true }, label).then(() => onUploaded(given.team_id));
    }
  }

  const picked = () => {
    take([...picker.files]);
    picker.value = "";
  };
  const picker = h("input", { type: "file", multiple: true, class: "unseen", onchange: picked });
  const hover = (over) => zone.classList.toggle("over", over);
  const dropped = (event) => {
    hover(false);
    take([...event.dataTransfer.files]);
  };
  const zone = h(
    "label",
    { class: "drop", ondragover: () => hover(true), ondragleave: () => hover(false), ondrop: dropped },
    picker,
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
