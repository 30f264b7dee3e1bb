// Where the reader was, so that Back and a page's own way back both return to the same filter, length and scroll.

import { query } from "./api.js";
import { h, show } from "./dom.js";
import { action, notice } from "./parts.js";

const LISTS = { search: "Search", channels: "Channels", channel: "Channel", people: "People", person: "Person", documents: "Documents", names: "Names", name: "Name" };

/** The last address and state of each list, the latest last. */
const visits = new Map();

history.scrollRestoration = "manual";

export function keep(values = {}) {
  history.replaceState({ ...history.state, scrolled: scrollY, ...values }, "");
  const [name, rest] = location.hash.slice(2).split(/\?(.*)/s);
  if (!Object.hasOwn(LISTS, name)) return;
  visits.delete(name);
  visits.set(name, { name, team: new URLSearchParams(rest).get("team"), hash: location.hash, state: history.state });
}

export const forgetPlaces = () => visits.clear();

export const drawAgain = () => dispatchEvent(new Event("hashchange"));

/** A page fills in as its answers come, so this follows it until it is long enough or the reader takes over. */
export function returnTo(top, left) {
  const done = new AbortController();
  const signal = AbortSignal.any([left, done.signal]);
  const go = () => (scrollTo(0, top), scrollY >= top - 1 && done.abort());
  const growth = new ResizeObserver(go);
  signal.addEventListener("abort", () => growth.disconnect());
  for (const type of ["wheel", "keydown", "pointerdown"]) addEventListener(type, () => done.abort(), { signal, passive: true });
  growth.observe(document.body);
  go();
}

/** To whichever of these lists the reader was on last, or else to the first. */
export function backLink(team, ...names) {
  const visit = [...visits.values()].findLast((each) => each.team === team && names.includes(each.name));
  const back = (event) => {
    if (!visit || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(visit.state, "", visit.hash);
    drawAgain();
  };
  return h("a", { class: "back", href: visit?.hash ?? `#/${names[0]}${query({ team })}`, onclick: back }, `← ${LISTS[visit?.name ?? names[0]]}`);
}

/** A list that grows on demand. `draw(count)` gives `[elements, whether there are more]`, and `most` is the API's limit. */
export function growing(key, { step, most = Infinity }, draw) {
  let count = history.state?.[key] ?? step;
  const list = h("div");
  const end = h("small", { hidden: true }, `Only the first ${most.toLocaleString()} can be listed. Search for the one that you want.`);
  async function fill() {
    const [content, more] = await draw(count);
    show(list, content);
    [button.hidden, end.hidden] = [!more || count >= most, !more || count < most];
  }
  const grow = async () => {
    const had = list.querySelectorAll("a").length;
    count = Math.min(count + step, most);
    keep({ [key]: count });
    await fill();
    list.querySelectorAll("a")[had]?.focus({ preventScroll: true });
  };
  const button = Object.assign(action("Show more", grow, "small more"), { hidden: true });
  fill().catch((error) => show(list, notice(error.message)));
  return [list, button, end];
}

addEventListener("click", () => keep(), true);
addEventListener("scrollend", () => keep());
