// Signing in, the frame, and which page is shown.

import { get, query, session } from "./api.js";
import { documentPage } from "./document.js";
import { documentsPage } from "./documents.js";
import { h, show } from "./dom.js";
import { activityPage, deadLettersPage, generationsPage } from "./operations.js";
import { brand, field, icon, notice, select, themeButton } from "./parts.js";
import { searchPage } from "./search.js";

const PAGES = {
  search: { draw: searchPage, title: "Search", icon: "search" },
  documents: { draw: documentsPage, title: "Documents", icon: "doc" },
  document: { draw: documentPage, title: "Document", under: "documents" },
  activity: { draw: activityPage, title: "Activity", icon: "pulse", admin: true },
  "dead-letters": { draw: deadLettersPage, title: "Dead letters", icon: "alert", admin: true },
  generations: { draw: generationsPage, title: "Generations", icon: "layers", admin: true },
};

let shown = new AbortController();

function leavePage() {
  shown.abort();
  shown = new AbortController();
  return shown.signal;
}

function signInPage(problem) {
  leavePage();
  const token = h("input", { type: "password", required: true, autocomplete: "off", placeholder: "rag_…", pattern: "\\s*[!-~]+\\s*" });
  const submit = (event) => {
    event.preventDefault();
    session.signIn(token.value.trim());
    render();
  };
  const form = h(
    "form",
    { class: "card", onsubmit: submit },
    h("div", { class: "row apart" }, brand(), themeButton()),
    h("h1", {}, "Sign in"),
    h("p", { class: "muted" }, "Open the link that ", h("code", {}, "rag-ingest dev"), " printed, or paste a token from ", h("code", {}, "rag-ingest token"), "."),
    problem && notice(problem),
    field("Token", token),
    h("button", { class: "primary" }, "Sign in"),
  );
  show(document.body, h("main", { class: "sign-in" }, form));
  token.focus();
}

function signOut(problem) {
  session.signOut();
  signInPage(problem);
}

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
      h("small", {}, me.admin ? "Admin" : `Sees ${me.visibilities.join(", ")}`),
      themeButton(),
      h("button", { class: "quiet", title: "Sign out", "aria-label": "Sign out", onclick: () => signOut() }, icon("leave")),
    ),
  );
}

async function render() {
  if (location.hash.startsWith("#token=")) {
    session.signIn(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/search");
  }
  if (!session.token) return signInPage();
  const signal = leavePage();
  const me = await get("me").catch((error) => signal.aborted || signInPage(error.message));
  if (signal.aborted) return;
  const [path, rest] = location.hash.slice(2).split("?");
  const params = new URLSearchParams(rest);
  const name = Object.hasOwn(PAGES, path) && (me.admin || !PAGES[path].admin) ? path : "search";
  const team = (me.admin && params.get("team")) || me.teams[0] || "default";
  const problems = h("div");
  const content = PAGES[name].draw({ me, team, params, signal, problems });
  document.title = `${PAGES[name].title} · rag-ingest`;
  show(document.body, h("div", { class: "frame" }, sidebar(me, team, name), h("main", {}, problems, content)), h("div", { class: "toasts", role: "status" }));
  document.querySelector("[autofocus]")?.focus();
  scrollTo(0, 0);
}

addEventListener("hashchange", render);
addEventListener("signedout", () => signOut("That token is unknown or has been revoked."));
// A file that misses the drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
render();
