// Ticks for a filter's values. Of many it shows the commonest, and a box that finds the others.

import { h, show } from "./dom.js";
import { plain } from "./parts.js";

const SHOWN = 6;

const folded = (text) => plain(text).replace(/^[#＃@]/, "");

/** `offer` takes `[{value, name, documents}]`, commonest first. What is chosen is always shown, offered or not. */
export function picker(name, label, initial) {
  const chosen = new Set(initial);
  let offered = [];
  const ticks = h("div", { class: "picks" });
  const narrow = h("input", { type: "search", placeholder: "Find…", "aria-label": `Find: ${label}`, oninput: () => draw() });
  const node = h("fieldset", { class: "picker" }, h("legend", {}, label), narrow, ticks);
  const tick = ({ value, name: shown, documents }) =>
    h(
      "label",
      { class: "pick" },
      h("input", { type: "checkbox", name, value, checked: chosen.has(value), onchange: ({ target }) => chosen[target.checked ? "add" : "delete"](value) }),
      h("span", {}, shown ?? value),
      documents && h("small", {}, documents.toLocaleString()),
    );

  function draw() {
    const wanted = folded(narrow.value);
    const matching = offered.filter((each) => folded(each.name ?? each.value).includes(wanted) || each.value === narrow.value.trim());
    const shown = matching.slice(0, SHOWN);
    const others = [...chosen].filter((value) => !shown.some((each) => each.value === value));
    // The API offers only the commonest values, so a rare one can be ticked as it was typed.
    const asTyped = narrow.value.trim().replace(/^#/, "");
    const unknown = wanted && !matching.length && !chosen.has(asTyped) && tick({ value: asTyped, name: `“${asTyped}”, as typed` });
    show(ticks, others.map((value) => tick(offered.find((each) => each.value === value) ?? { value })), shown.map(tick), unknown);
    if (matching.length > SHOWN) ticks.append(h("small", {}, `and ${(matching.length - SHOWN).toLocaleString()} more`));
    narrow.hidden = offered.length <= SHOWN;
    node.hidden = !offered.length && !chosen.size;
  }

  draw();
  return { node, offer: (choices) => ((offered = choices), draw()) };
}
