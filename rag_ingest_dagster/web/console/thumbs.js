// A reader's word on a result or an answer. Nothing is sent without a press.

import { call } from "./api.js";
import { h } from "./dom.js";
import { action, icon, toast } from "./parts.js";

/** `about` has `source_id`, which for an answer is a list. */
export function thumbs({ team_id, as_user, query, asked_at }, about) {
  const thumb = (label, useful) => {
    const press = async () => {
      await call("POST", "rag/feedback", { team_id, as_user, query, asked_at, useful, ...about });
      for (const each of both) each.setAttribute("aria-pressed", each === button);
      toast("Thank you. This was saved with your question, to improve search.", "good");
    };
    const button = action(icon("thumb"), press, `quiet small ${useful ? "up" : "down"}`);
    for (const [name, value] of [["title", label], ["aria-label", label], ["aria-pressed", "false"]]) button.setAttribute(name, value);
    return button;
  };
  const both = [thumb("Useful", true), thumb("Not useful", false)];
  return h("div", { class: "thumbs" }, both);
}
