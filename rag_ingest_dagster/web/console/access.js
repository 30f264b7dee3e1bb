// For an admin: tokens, and the access log.

import { call, get, query } from "./api.js";
import { author } from "./authors.js";
import { confirmed } from "./dialog.js";
import { h, live, show } from "./dom.js";
import { action, badge, captioned, card, empty, field, heading, notice, poll, table, teamNamed, when } from "./parts.js";

const PAGE_SIZE = 50;
const LABELS = { name: "Name", team_id: "For the team", visibilities: "Visibilities", user_id: "Only as the user", expires_days: "Expires after days" };

const named = (main, detail) => captioned(h("strong", {}, main), detail);
const capital = (text) => text.replace(/^[a-z]+(?= |$)/, (word) => word[0].toUpperCase() + word.slice(1));

function request(values, me) {
  const days = values.get("expires_days");
  return {
    name: values.get("name").trim() || null,
    team_id: teamNamed(me, values.get("team_id")),
    visibilities: values.get("visibilities").split(",").map((each) => each.trim()).filter(Boolean),
    user_id: values.get("user_id").trim() || null,
    read_only: values.has("read_only"),
    expires_days: days ? Number(days) : null,
  };
}

function tokenForm(page, onIssued) {
  // Every secret stays until the page is left, since none can be shown again.
  const [problem, secrets] = [h("div"), h("div", { class: "stack" })];
  const teams = h("datalist", { id: "token-teams" }, page.me.teams.map((value) => h("option", { value })));
  const people = h("datalist", { id: "token-people" });
  const input = (name, attributes) => field(LABELS[name], h("input", { name, autocomplete: "off", ...attributes }));
  const offerPeople = async ({ target }) => {
    const typed = target.value;
    const asked = { team_id: request(new FormData(form), page.me).team_id, q: typed, limit: 20 };
    const found = await call("GET", `people${query(asked)}`).catch(() => ({ people: [] }));
    if (typed === target.value) show(people, found.people.map(({ user_id, name }) => h("option", { value: user_id }, name)));
  };

  async function issue() {
    const asked = request(new FormData(form), page.me);
    const { warnings, sees } = await call("POST", "tokens/check", asked);
    const doubts = [warnings.map((each) => notice(`${capital(each)}.`, "warn")), h("p", {}, `It will see ${sees}.`)];
    if (warnings.length && !(await confirmed("Issue this token?", doubts, "Issue all the same"))) return;
    const { token, name } = await call("POST", "tokens", asked);
    const secret = h("input", { readonly: true, value: token, onfocus: () => secret.select() });
    secrets.prepend(field(`The new token${name ? ` “${name}”` : ""}. Copy it now: it is shown this once.`, secret));
    secret.focus();
    await onIssued();
  }
  let busy = false;
  async function submit() {
    if (busy) return;
    busy = true;
    show(problem);
    await issue().catch(({ message, response }) => {
      const name = response?.field?.split(".")[0];
      show(problem, notice(name in LABELS ? `${LABELS[name]}: ${message.slice(message.indexOf(": ") + 2)}.` : message));
      form.elements[name]?.focus();
    });
    busy = false;
  }
  const form = h(
    "form",
    { class: "stack", onsubmit: submit },
    h(
      "div",
      { class: "fields" },
      input("name", { maxlength: 100, placeholder: "Who or what it is for" }),
      input("team_id", { value: page.team, required: true, list: teams.id }),
      input("visibilities", { value: "public" }),
      input("user_id", { list: people.id, oninput: offerPeople }),
      input("expires_days", { type: "number", min: 0.001, step: "any" }),
    ),
    h("small", {}, "Put commas between visibilities. To open one person's private channels, give their user's id; that token is read-only."),
    h(
      "div",
      { class: "row apart" },
      h("label", { class: "tick" }, h("input", { type: "checkbox", name: "read_only" }), "Read-only"),
      // The second click of a double one may come after the answer to the first.
      h("button", { class: "primary", onclick: (click) => click.detail > 1 && click.preventDefault() }, "Issue"),
    ),
    teams,
    people,
  );
  return card("A new token", h("div", { class: "stack" }, form, problem, secrets));
}

export function tokensPage(page) {
  const revoke = async ({ id, name }) => {
    if (!(await confirmed("Revoke this token?", `Whoever uses ${name ? `“${name}”` : id} is refused from their next request on.`, "Revoke"))) return;
    await call("DELETE", `tokens/${encodeURIComponent(id)}`);
    await refresh();
  };
  const row = (token) => [
    named(token.name ?? token.id, [token.team_id ?? "Admin", token.name && token.id].filter(Boolean).join(" · ")),
    h("span", { class: "reason" }, token.sees),
    token.user_id ? h("span", { title: token.user_id }, "Reads as ", author({ user_id: token.user_id }, token.team_id)) : token.read_only ? "Reads" : "Reads and writes",
    when(token.created_at),
    token.expires_at ? when(token.expires_at) : "Never",
    h("div", { class: "row end" }, token.ended ? badge(token.ended) : action("Revoke", () => revoke(token), "danger small")),
  ];
  const list = live(h("section", { class: "card flush" }), (tokens) => (tokens.length ? table(["Token", "Sees", "May", "Issued", "Expires", ""], tokens.map(row)) : empty("key", "No token yet")));
  const ended = (token) => (token.revoked_at ? "Revoked" : token.expires_at && new Date(token.expires_at) <= new Date() && "Expired");
  const refresh = poll(page, async () => list.update((await get("tokens")).reverse().map((token) => ({ ...token, ended: ended(token) }))));
  return [heading("Tokens", "For programs, and for people who cannot sign in."), tokenForm(page, refresh), list];
}

export function accessLogPage(page) {
  const number = Math.min(Math.max(parseInt(page.params.get("page"), 10) || 1, 1), 1e6);
  const link = (text, to) => h("a", { href: `#/access-log${query({ team: page.params.get("team"), page: to })}` }, text);
  const spoken = (value) => (Array.isArray(value) ? value.slice(0, 20).join(", ") + (value.length > 20 ? ` and ${value.length - 20} more` : "") : value);
  const details = (entry) => Object.entries(entry.details).map(([name, value]) => `${name.replaceAll("_", " ")}: ${spoken(value)}`).join(" · ");
  const row = (entry) => [named(entry.action), entry.actor_name ? named(entry.actor_name, entry.actor) : entry.actor, h("span", { class: "reason" }, details(entry)), when(entry.time)];
  const list = live(h("section", { class: "card flush" }), (entries) => [
    entries.length ? table(["What", "Who", "Details", "When"], entries.slice(0, PAGE_SIZE).map(row)) : empty("check", "Nothing yet"),
    (number > 1 || entries.length > PAGE_SIZE) && h("footer", { class: "row wide" }, number > 1 && link("Newer", number - 1), entries.length > PAGE_SIZE && link("Older", number + 1)),
  ]);
  poll(page, async () => list.update(await get(`access-log${query({ limit: PAGE_SIZE + 1, offset: (number - 1) * PAGE_SIZE })}`)));
  return [heading("Access log", "Who changed tokens, channels, members or users, erased, or looked after the index."), list];
}
