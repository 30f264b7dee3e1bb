// Asks before something that is hard to undo.

import { h } from "./dom.js";

/**
 * Stays until it is closed or the page is left. Gives the value of the `[label, value, class]` that was pressed, and "" for Escape.
 * The button with no value has the focus. Any other closes it only if its fields are valid.
 */
export function modal(title, content, buttons, kind) {
  const isValid = () => [...dialog.querySelectorAll("input")].every((input) => input.reportValidity());
  const button = ([label, value, look]) => h("button", { class: look, autofocus: !value, onclick: () => (!value || isValid()) && dialog.close(value) }, label);
  const dialog = h("dialog", { class: kind, "aria-label": title }, h("h2", {}, title), content, h("div", { class: "row end" }, buttons.map(button)));
  const leave = () => dialog.close("");
  addEventListener("hashchange", leave);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", leave);
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}

export const chosen = (title, content, choices) =>
  modal(title, h("div", { class: "stack about" }, typeof content === "string" ? h("p", {}, content) : content), [["Cancel", ""], ...choices]);

/** `content` is a sentence or elements. */
export const confirmed = async (title, content, verb, kind = "primary") => (await chosen(title, content, [[verb, "yes", kind]])) === "yes";
