// Signing in, the frame, and which page is shown.

import { accessLogPage, tokensPage } from "./access.js";
import { activityPage } from "./activity.js";
import { call, query } from "./api.js";
import { deadLettersPage } from "./dead-letters.js";
import { documentPage } from "./document.js";
import { documentsPage } from "./documents.js";
import { h, show } from "./dom.js";
import { entitiesPage, entityPage } from "./entities.js";
import { generationsPage } from "./generations.js";
import { brand, field, icon, notice, select, teamNamed, themeButton, toast } from "./parts.js";
import { awayNotice, isAway } from "./presence.js";
import { searchPage } from "./search.js";
import { session } from "./session.js";
import { signInPage, whyRefused } from "./sign-in.js";
import { forgetTransfers } from "./transfers.js";

const PAGES = {
  search: { draw: searchPage, title: "Search", icon: "search" },
  documents: { draw: documentsPage, title: "Documents", icon: "doc" },
  document: { draw: documentPage, title: "Document", under: "documents" },
  names: { draw: entitiesPage, title: "Names", icon: "name" },
  name: { draw: entityPage, title: "Name", under: "names" },
  activity: { draw: activityPage, title: "Activity", icon: "pulse", admin: true },
  "dead-letters": { draw: deadLettersPage, title: "Dead letters", icon: "alert", admin: true },
  generations: { draw: generationsPage, title: "Generations", icon: "layers", admin: true },
  tokens: { draw: tokensPage, title: "Tokens", icon: "key", admin: true },
  "access-log": { draw: accessLogPage, title: "Access log", icon: "list", admin: true },
};

const RETRY_MS = 3000;

let shown = new AbortController();
let known = null;
let drawn = null;

function leavePage() {
  shown.abort();
  shown = new AbortController();
  return shown.signal;
}

function askToSignIn(problem) {
  leavePage();
  known = null;
  signInPage(problem, render);
}

function signedOut(problem) {
  session.end();
  forgetTransfers();
  askToSignIn(problem);
}

const signOut = () => session.signOut().then(() => signedOut(), (error) => toast(error.message, "bad"));

function sidebar(me, team, name) {
  const current = PAGES[name].under ?? name;
  const links = Object.entries(PAGES)
    .filter(([, page]) => page.icon && (me.admin || !page.admin))
    .map(([path, page]) => h("a", { href: `#/${path}${query({ team })}`, "aria-current": path === current && "page" }, icon(page.icon), page.title));
  const change = (event) => (location.hash = `#/${current}${query({ team: event.target.value })}`);
  const teams = [...new Set([...me.teams, team])];
  return h(
    "aside",
    {},
    brand(),
    field("Team", select({ onchange: change, disabled: !me.admin }, teams, team)),
    h("nav", {}, links, h("a", { href: "docs" }, icon("code"), "API")),
    h(
      "footer",
      { class: "row" },
      h("small", {}, me.admin ? "Admin" : me.user_id ? `Reads as ${me.user_id}` : `Sees ${me.visibilities.join(", ")}`),
      themeButton(),
      h("button", { class: "quiet", title: "Sign out", "aria-label": "Sign out", onclick: signOut }, icon("leave")),
    ),
  );
}

const otherTeam = (named, own) => [
  notice(`This address is for the team “${named}”, and you are signed in to “${own}”. Sign out, and sign in with a token for that team.`, "warn"),
  h("a", { href: `#/search${query({ team: own })}` }, `Stay in ${own}`),
];

/** Only a refused token signs out. Through any other trouble the last answer stands, or the page waits for one. */
async function whoAmI(signal) {
  while (!signal.aborted) {
    if (known && isAway()) return known;
    try {
      return (known = await call("GET", "me"));
    } catch (error) {
      if (known || signal.aborted) return known;
      show(document.body, awayNotice, h("main", { class: "sign-in" }, brand(), !error.back && notice(error.message)));
      await (error.back ?? new Promise((resolve) => setTimeout(resolve, RETRY_MS)));
    }
  }
}

async function render() {
  if (session.takeAddress()) {
    known = null;
    forgetTransfers();
  }
  if (!session.signedIn) return askToSignIn();
  const signal = leavePage();
  const me = await whoAmI(signal);
  if (signal.aborted) return;
  const [path, rest] = location.hash.slice(2).split("?");
  const params = new URLSearchParams(rest);
  const name = Object.hasOwn(PAGES, path) && (me.admin || !PAGES[path].admin) ? path : "search";
  const named = teamNamed(me, params.get("team") ?? "");
  const team = (me.admin && named) || me.teams[0] || "default";
  if (!named) {
    // Or whoever is sent this address would get their own first team.
    params.set("team", team);
    history.replaceState(history.state, "", `#/${name}?${params}`);
  }
  const [problems, scrolled] = [h("div"), scrollY];
  const content = named && named !== team ? otherTeam(named, team) : PAGES[name].draw({ me, team, params, signal, problems });
  document.title = `${PAGES[name].title} · rag-ingest`;
  show(document.body, awayNotice, h("div", { class: "frame" }, sidebar(me, team, name), h("main", {}, problems, content)), h("div", { class: "toasts", role: "status" }));
  document.querySelector("[autofocus]")?.focus();
  // A list's tabs and pages are further down than the top, on a phone above all.
  const list = drawn === name && document.querySelector(".finder");
  scrollTo(0, list ? Math.min(scrolled, list.offsetTop) : 0);
  drawn = name;
}

addEventListener("hashchange", render);
addEventListener("signedout", () => signedOut());
addEventListener("refused", () => signedOut(whyRefused()));
// A file that misses the drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
session.start(render);
