// The menu: the pages for staff, and below them an admin's.

import { query } from "./api.js";
import { author } from "./authors.js";
import { h } from "./dom.js";
import { PAGES } from "./pages.js";
import { brand, field, icon, select, themeButton } from "./parts.js";

function identity(me, team) {
  if (me.name) return me.admin ? `${me.name} (admin)` : me.name;
  return me.admin ? "Admin" : me.user_id ? ["Reads as ", author({ user_id: me.user_id }, team)] : `Sees ${me.visibilities.join(", ")}`;
}

export function sidebar(me, team, name, signOut) {
  const current = PAGES[name].under ?? name;
  const links = (admin) =>
    Object.entries(PAGES)
      .filter(([, page]) => page.icon && Boolean(page.admin) === admin)
      .map(([path, page]) => h("a", { href: `#/${path}${query({ team })}`, "aria-current": path === current && "page" }, icon(page.icon), page.title));
  const change = (event) => (location.hash = `#/${current}${query({ team: event.target.value })}`);
  const teams = [...new Set([...me.teams, team])];
  return h(
    "aside",
    {},
    h("button", { class: "skip", onclick: () => document.querySelector("main").focus() }, "Skip to the page"),
    brand(),
    me.admin || teams.length > 1 ? field("Team", select({ "aria-label": "Team", onchange: change }, teams, team)) : h("p", { class: "team" }, team),
    h("nav", { class: "staff", "aria-label": "Pages" }, links(false)),
    me.admin && h("nav", { class: "admin", "aria-label": "Admin" }, h("small", { "aria-hidden": "true" }, "Admin"), links(true), h("a", { href: "docs" }, icon("code"), "API")),
    h(
      "footer",
      { class: "row" },
      h("small", {}, identity(me, team)),
      themeButton(),
      h("button", { class: "quiet", title: "Sign out", "aria-label": "Sign out", onclick: signOut }, icon("leave")),
    ),
  );
}
