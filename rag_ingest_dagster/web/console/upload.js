import { call } from "./api.js";
import { h, show } from "./dom.js";
import { field, icon, select } from "./parts.js";

export function uploader({ me, team }, onUploaded) {
  const visibility = me.admin
    ? h("input", { placeholder: "public, unless replacing" })
    : select({}, me.visibilities.includes("public") ? [["", "public, unless replacing"], ...me.visibilities] : me.visibilities);
  const labels = { team_id: h("input", { value: team }), visibility, collection: h("input", { placeholder: "none" }) };
  const transfers = h("ul", { class: "transfers" });
  let queue = Promise.resolve();

  async function send(file, form, line) {
    const bar = h("progress", { max: 1, value: 0 });
    show(line, h("span", {}, file.name), bar);
    try {
      if (file.size > me.max_file_bytes) throw new Error(`over the limit of ${me.max_file_bytes.toLocaleString()} bytes (RAG_MAX_FILE_BYTES)`);
      const state = await call("POST", "documents", form, (share) => (bar.value = share));
      line.remove();
      onUploaded(state);
    } catch (error) {
      const dismiss = h("button", { class: "quiet small", onclick: () => line.remove() }, "Dismiss");
      show(line, h("span", {}, `${file.name}: ${error.message}`), dismiss).className = "notice bad";
    }
  }

  function take(files) {
    for (const file of files) {
      const form = new FormData();
      for (const [name, control] of Object.entries(labels)) form.set(name, control.value);
      // Browsers rewrite quotes and newlines in a part's file name, and leave fields alone.
      form.set("id", file.name);
      form.set("title", file.name);
      form.set("file", file);
      const line = transfers.appendChild(h("li", {}, h("span", {}, file.name), h("small", {}, "Waiting")));
      queue = queue.then(() => send(file, form, line));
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
    h("small", {}, `PDF, Office, text, web pages and images, up to ${+(me.max_file_bytes / 2 ** 20).toFixed(1)} MiB each`),
  );
  const options = h("div", { class: "fields" }, me.admin && field("Team", labels.team_id), field("Visibility", visibility), field("Collection", labels.collection));
  return h("section", { class: "card stack" }, zone, options, transfers);
}
