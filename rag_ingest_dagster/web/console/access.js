// For an admin: tokens, and the access log.

import { call, get, query } from "./api.js";
import { confirmed } from "./dialog.js";
import { drawer, h, show } from "./dom.js";
import { action, badge, card, empty, field, heading, notice, poll, table, teamNamed, when } from "./parts.js";

const MOST_ENTRIES = 200;

const named = (main, detail) => h("div", { class: "named" }, h("div", {}, h("strong", {}, main), detail && h("small", {}, detail)));

function request(values, me) {
  const days = values.get("expires_days");
  return {
    team_id: teamNamed(me, values.get("team_id")),
    visibilities: values.get("visibilities").split(",").map((each) => each.trim()).filter(Boolean),
    user_id: values.get("user_id").trim() || null,
    read_only: values.has("read_only"),
    expires_days: days ? Number(days) : null,
  };
}

export function tokensPage(page) {
  const list = h("section", { class: "card flush" });
  const issued = h("div", { "aria-live": "polite" });
  const revoke = async ({ id }) => {
    if (!(await confirmed("Revoke this token?", `Whoever uses ${id} is refused from their next request on.`, "Revoke"))) return;
    await call("DELETE", `tokens/${encodeURIComponent(id)}`);
    await refresh();
  };
  const row = (token) => [
    named(token.id, token.team_id ?? "Admin"),
    token.admin ? "Everything" : token.visibilities.join(", "),
    token.user_id ? `Reads as ${token.user_id}` : token.read_only ? "Reads" : "Reads and writes",
    when(token.created_at),
    token.expires_at ? when(token.expires_at) : "Never",
    h("div", { class: "row end" }, token.ended ? badge(token.ended) : action("Revoke", () => revoke(token), "danger small")),
  ];
  const draw = drawer(list, (tokens) => table(["Token", "Sees", "May", "Issued", "Expires", ""], tokens.map(row)));
  const ended = (token) => (token.revoked_at ? "Revoked" : token.expires_at && new Date(token.expires_at) <= new Date() && "Expired");
  const refresh = poll(page, async () => draw((await get("tokens")).reverse().map((token) => ({ ...token, ended: ended(token) }))));

  async function issue(event) {
    event.preventDefault();
    const drawn = await call("POST", "tokens", request(new FormData(form), page.me)).then(
      ({ token }) => field("The new token. Copy it now: it is shown this once.", h("input", { readonly: true, value: token, onfocus: (focus) => focus.target.select() })),
      (error) => notice(error.message),
    );
    show(issued, drawn);
    await refresh();
  }
  const form = h(
    "form",
    { class: "stack", onsubmit: issue },
    h(
      "div",
      { class: "fields" },
      field("For the team", h("input", { name: "team_id", value: page.team, required: true })),
      field("Visibilities", h("input", { name: "visibilities", placeholder: "public, channel-members" })),
      field("Only as the user", h("input", { name: "user_id" })),
      field("Expires after days", h("input", { name: "expires_days", type: "number", min: 0.001, step: "any" })),
    ),
    h("div", { class: "row apart" }, h("label", { class: "tick" }, h("input", { type: "checkbox", name: "read_only" }), "Read-only"), h("button", { class: "primary" }, "Issue")),
    issued,
  );
  return [heading("Tokens", "Who may use the API. A token for one user reads what that user may, and is read-only."), card("A new token", form), list];
}

export function accessLogPage(page) {
  const list = h("section", { class: "card flush" });
  const details = (entry) => Object.entries(entry.details).map(([name, value]) => `${name}: ${value}`).join(" · ");
  const row = (entry) => [named(entry.action), entry.actor, h("span", { class: "reason" }, details(entry)), when(entry.time)];
  const draw = drawer(list, (entries) => [
    entries.length ? table(["What", "Who", "Details", "When"], entries.map(row)) : empty("check", "Nothing yet"),
    entries.length === MOST_ENTRIES && h("footer", {}, h("small", {}, `These are the last ${MOST_ENTRIES}; `, h("code", {}, "rag-ingest access-log --limit"), " lists more.")),
  ]);
  poll(page, async () => draw(await get(`access-log${query({ limit: MOST_ENTRIES })}`)));
  return [heading("Access log", "Who changed access, erased, or looked after the index."), list];
}
