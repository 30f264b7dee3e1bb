// Pieces that several pages share.

import { call, documentPath, query } from "./api.js";
import { confirmed } from "./dialog.js";
import { h, show, svg } from "./dom.js";
import { hasProblem, problem } from "./reasons.js";

const ICONS = {
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM21 21l-5-5",
  doc: "M14 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8zM14 3v5h5M9 13h6M9 17h4",
  media: "M20 11l-8 8a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 5 5l-8 8a1.7 1.7 0 0 1-2.5-2.5L15 7",
  message: "M20 15a2 2 0 0 1-2 2H8l-4 4V6a2 2 0 0 1 2-2h12a2 2 0 0 1 2 2z",
  upload: "M12 16V4M7 9l5-5 5 5M4 16v2a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-2",
  name: "M4 4h7l9 9-7 7-9-9zM8 8v.01",
  pulse: "M3 12h4l3-8 4 16 3-8h4",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.01",
  layers: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  code: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  theme: "M20 14A8 8 0 1 1 10 4a6.5 6.5 0 0 0 10 10z",
  leave: "M9 20H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2h3M16 16l4-4-4-4M20 12H10",
  key: "M11 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0zM11 12h10M17 12v4M21 12v3",
  list: "M9 6h11M9 12h11M9 18h11M4 6h.01M4 12h.01M4 18h.01",
  check: "M5 13l4 4L19 7",
  channel: "M10 4L8 20M16 4l-2 16M4.5 9h16M3.5 15h16",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  people: "M13 8a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0zM3 20a6.5 6.5 0 0 1 13 0M16.5 5a3.5 3.5 0 0 1 0 6M18.5 15a6.5 6.5 0 0 1 2.5 5",
  spark: "M11 4l1.9 5.6L18.5 11.5l-5.6 1.9L11 19l-1.9-5.6L3.5 11.5l5.6-1.9zM19 3v4M17 5h4",
  filter: "M4 7h16M7 12h10M10 17h4",
  thumb: "M7 11v9H4v-9zM7 11l4-7a2 2 0 0 1 2.5 2.3L13 10h5.5a2 2 0 0 1 2 2.4l-1.3 6a2 2 0 0 1-2 1.6H7",
  link: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1M14 10a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
};
const TONES = {
  good: ["indexed", "live", "ok", "ready", "succeeded"],
  busy: ["processing", "pending", "building", "queued", "running"],
  warn: ["skipped", "held", "terminated", "confidential"],
  bad: ["failed", "dead-letter", "down", "interrupted"],
};
const THEME = "rag-ingest.theme";
const TYPING_MS = 250;

export const KINDS = { message: "Message", doc: "Document", media: "File", event: "Event" };

/** A type is whatever a producer or a mapping calls it. */
export const typeName = (type) => (Object.hasOwn(KINDS, type) ? KINDS[type] : type.replace(/^./u, (first) => first.toUpperCase()));

export const kindOf = ({ doc_type, kind }) => typeName(doc_type ?? kind);

/** Without the spaces around it, unless a team really has them. */
export const teamNamed = (me, typed) => (me.teams.includes(typed) && !me.teams.includes(typed.trim()) ? typed : typed.trim());

/** Makes a step of history for what the page shows already. */
export const remember = (address) => address === location.hash || history.pushState(null, "", address);

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export function badge(state, text = state) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state.toLowerCase()));
  return h("span", { class: `badge ${tone ?? ""}` }, text);
}

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const when = (time, style = { dateStyle: "medium", timeStyle: "short" }) =>
  h("time", { datetime: time, title: new Date(time).toLocaleString([], { dateStyle: "full", timeStyle: "long" }) }, new Date(time).toLocaleString([], style));

export const audienceName = (visibility) => (visibility === "channel-members" ? "private channel" : visibility);

export const audience = (visibility) => h("span", { class: visibility === "confidential" ? "badge warn" : "badge" }, audienceName(visibility));

/** Of a match or a state, or of a channel itself. */
export const channelName = ({ channel_id, channel_name, name }) => (channel_id ? `#${(channel_name ?? name ?? channel_id).replace(/^#/, "")}` : null);

/** Without case and accents. */
export const plain = (text) => text.trim().normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

export const brand = () =>
  h("a", { class: "brand", href: "./" }, h("img", { src: "console/icon.svg", alt: "" }), "rag-ingest");

export const heading = (title, about, ...actions) =>
  h("header", { class: "heading" }, h("div", {}, h("h1", {}, title), about && h("p", { class: "muted" }, about)), h("div", { class: "row" }, actions));

export const card = (title, ...content) => h("section", { class: "card" }, title && h("h2", {}, title), content);

export const empty = (name, title, advice) =>
  h("div", { class: "empty" }, icon(name), h("strong", {}, title), advice && h("p", {}, advice));

export const notice = (text, tone = "bad") => h("p", { class: `notice ${tone}`, role: "alert" }, text);

export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

export function select(attributes, options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", attributes, pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

/** A table's cell with a smaller line below it. */
export const captioned = (main, caption) => h("div", { class: "named" }, h("div", {}, main, caption && h("small", {}, caption)));

export const table = (headings, rows) =>
  h(
    "table",
    {},
    h("thead", {}, h("tr", {}, headings.map((name) => h("th", { scope: "col" }, name || h("span", { class: "unseen" }, "Actions"))))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell, at) => h("td", { "data-name": headings[at] }, cell))))),
  );

export const facts = (pairs) =>
  h("dl", { class: "facts" }, pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

/** Only for the web's own schemes: a document's URL is whatever its producer sent. */
export const outLink = (url, text, attributes = {}) =>
  /^https?:\/\//i.test(url ?? "") && h("a", { href: url, target: "_blank", rel: "noopener noreferrer", ...attributes }, text, " ↗");

export const documentHref = ({ source_id, team_id, kind }, more = {}) => `#/document${query({ team: team_id, kind, id: source_id, ...more })}`;

export const entityHref = (team, name) => `#/name${query({ team, name })}`;

export const channelHref = (team, id, more = {}) => `#/channel${query({ team, id, ...more })}`;

export const personHref = (team, id) => `#/person${query({ team, id })}`;

/** A search that finds what the page shows: an admin's looks only at public text unless it names more. */
export const searchHref = (me, team, values, visibilities) => `#/search${query({ team, ...values, visibility: me.admin ? [...new Set(["public", ...visibilities])] : null })}`;

/** A box that narrows a list as it is typed in. A name is one step of history, and not one for each of its letters. */
export function finder({ team, params, signal }, path, label, onChange, others = () => ({})) {
  let [timer, q] = [null, params.get("q") ?? ""];
  const find = () => {
    clearTimeout(timer);
    if (signal.aborted || input.value.trim() === q) return;
    const step = q && input.value.trim() ? "replaceState" : "pushState";
    history[step](null, "", `#/${path}${query({ team, ...others(), q: (q = input.value.trim()) })}`);
    onChange(q);
  };
  const typed = () => {
    clearTimeout(timer);
    timer = setTimeout(find, TYPING_MS);
  };
  const input = h("input", { type: "search", value: q, maxlength: 1024, placeholder: label, "aria-label": label, oninput: typed });
  onChange(q);
  return h("form", { class: "finder", role: "search", tabindex: -1, onsubmit: find }, input);
}

export function toast(text, tone = "") {
  const node = h("div", { class: `toast ${tone}` }, text);
  document.querySelector(".toasts")?.append(node);
  setTimeout(() => node.remove(), 6000);
}

export function action(label, act, kind = "") {
  const press = async () => {
    const hadFocus = document.activeElement === button;
    button.disabled = true;
    try {
      await act();
    } catch (error) {
      toast(error.message, "bad");
    } finally {
      button.disabled = false;
      // A disabled button loses the focus, and the keyboard would start again from the top.
      if (hadFocus && document.activeElement === document.body) button.focus({ preventScroll: true });
    }
  };
  const button = h("button", { type: "button", class: kind, onclick: press }, label);
  return button;
}

export const isBusy = ({ status }) => status === "Pending" || status === "Processing";

export function progress(state) {
  const stage = isBusy(state) && `${state.stage ?? "Waiting"} · ${state.percent}%`;
  const said = hasProblem(state) ? problem(state) : (state.reason ?? state.note);
  return h(
    "div",
    { class: "state" },
    badge(state.status, state.status === "Indexed" ? "Ready" : state.status),
    stage && [h("progress", { max: 100, value: state.percent, "aria-label": "Progress" }), h("small", {}, stage)],
    said && h("small", { class: "reason" }, said),
  );
}

export const retryButton = (state, then, kind, label = "Retry") =>
  action(label, () => call("POST", documentPath("retry", state)).then(then), kind);

export function deleteButton(state, then, kind = "") {
  const remove = async () => {
    if (!(await confirmed("Delete this document?", `“${state.title ?? state.excerpt ?? state.source_id}” will stop answering searches.`, "Delete", "primary danger"))) return;
    await call("DELETE", documentPath("documents", state));
    await then();
  };
  return action("Delete", remove, `danger ${kind}`);
}

/** Runs `load` until the page is left, sooner again when it says that something is under way. Gives "do it now". */
export function poll({ signal, problems }, load) {
  let timer;
  let latest = Promise.resolve();
  const once = async () => {
    if (signal.aborted) return;
    let busy = false;
    try {
      busy = await load();
      show(problems);
    } catch (error) {
      show(problems, notice(error.message));
    }
    clearTimeout(timer);
    timer = setTimeout(whenSeen, busy ? 700 : 4000);
  };
  // However often it is asked for, one load waits at most.
  let waiting = null;
  const now = () => (waiting ??= latest = latest.then(() => ((waiting = null), once())));
  const whenSeen = () => (document.hidden ? (timer = setTimeout(whenSeen, 1000)) : now());
  now();
  return now;
}

export function themeButton() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem(THEME) ?? "";
  const toggle = () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem(THEME, (root.dataset.theme = isDark ? "light" : "dark"));
  };
  return h("button", { type: "button", class: "quiet", title: "Light or dark", "aria-label": "Light or dark", onclick: toggle }, icon("theme"));
}

/** The API's sentences have commands between backticks. */
export const withCommands = (text = "") => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
