// Asks before something that is hard to undo.

import { h } from "./dom.js";

/** Shows it until it is closed or the page is left, and then gives its value to `onClose`. */
export function openDialog(dialog, onClose = () => {}) {
  const leave = () => dialog.close("");
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", leave);
    dialog.remove();
    onClose(dialog.returnValue);
  });
  addEventListener("hashchange", leave);
  document.body.append(dialog);
  dialog.showModal();
}

/** Gives the value of the `[label, value, class]` that was pressed, and "" for Cancel or Escape. Cancel has the focus. */
export function chosen(title, content, choices) {
  return new Promise((resolve) => {
    const button = ([label, value, kind]) => h("button", { class: kind, autofocus: !value, onclick: () => dialog.close(value) }, label);
    const dialog = h(
      "dialog",
      { "aria-label": title },
      h("h2", {}, title),
      h("div", { class: "stack about" }, typeof content === "string" ? h("p", {}, content) : content),
      h("div", { class: "row end" }, [["Cancel", ""], ...choices].map(button)),
    );
    openDialog(dialog, resolve);
  });
}

/** `content` is a sentence or elements. */
export const confirmed = async (title, content, verb, kind = "primary") => (await chosen(title, content, [[verb, "yes", kind]])) === "yes";
