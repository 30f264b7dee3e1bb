// Signing in, the frame, and which page is shown.

import { forgetAnswers } from "./answer.js";
import { call, query } from "./api.js";
import { forgetAuthors } from "./authors.js";
import { h, show } from "./dom.js";
import { PAGES } from "./pages.js";
import { brand, heading, notice, teamNamed, toast } from "./parts.js";
import { drawAgain, forgetPlaces, returnTo } from "./places.js";
import { awayNotice, isAway } from "./presence.js";
import { session } from "./session.js";
import { forgetReach, watchShown } from "./shown.js";
import { sidebar } from "./sidebar.js";
import { signInPage, whyRefused } from "./sign-in.js";
import { forgetTransfers } from "./transfers.js";
import { reader } from "./wording.js";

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

function forgetReader() {
  known = null;
  for (const forget of [forgetTransfers, forgetAnswers, forgetAuthors, forgetPlaces, forgetReach]) forget();
}

function signedOut(problem) {
  session.end();
  forgetReader();
  askToSignIn(problem);
}

const signOut = () => session.signOut().then(() => signedOut(), (error) => toast(error.message, "bad"));

const otherTeam = (named, own) => [
  heading("Another team"),
  notice(`This address is for the team “${named}”, which you are not signed in to.`, "warn"),
  h("a", { href: `#/search${query({ team: own })}` }, `Stay in ${own}`),
];

const noTeam = (me) =>
  h("main", { class: "sign-in" }, h("section", { class: "card" }, brand(), h("h1", {}, "Nothing to read yet"), h("p", {}, me.notice), h("button", { onclick: signOut }, "Sign out")));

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
  if (session.takeAddress()) forgetReader();
  if (!session.signedIn) return askToSignIn();
  const [signal, left] = [leavePage(), history.state?.scrolled];
  const me = await whoAmI(signal);
  if (signal.aborted) return;
  reader.admin = me.admin;
  const toasts = h("div", { class: "toasts", role: "status" });
  if (!me.admin && !me.teams.length) return show(document.body, awayNotice, noTeam(me), toasts);
  const [path, rest] = location.hash.slice(2).split(/\?(.*)/s);
  const params = new URLSearchParams(rest);
  const name = Object.hasOwn(PAGES, path) && (me.admin || !PAGES[path].admin) ? path : "search";
  const named = teamNamed(me, params.get("team") ?? "");
  const team = ((me.admin || me.teams.includes(named)) && named) || me.teams[0] || "default";
  if (!named) {
    // Or whoever is sent this address would get their own first team.
    params.set("team", team);
    history.replaceState(history.state, "", `#/${name}?${params}`);
  }
  const [problems, scrolled] = [h("div"), scrollY];
  const own = { ...me, user_id: (!me.admin && me.users?.[team]) || me.user_id };
  const content = named && named !== team ? otherTeam(named, team) : PAGES[name].draw({ me: own, team, params, signal, problems });
  const main = h("main", { class: PAGES[name].admin ? null : name, tabindex: -1 }, problems, content);
  document.title = `${PAGES[name].title} · rag-ingest`;
  show(document.body, awayNotice, h("div", { class: "frame" }, sidebar(own, team, name, signOut), main), toasts);
  // A list's tabs and pages are further down than the top, on a phone above all.
  const list = drawn === name && main.querySelector(".finder");
  (main.querySelector("[autofocus]") ?? (drawn && (list || main)))?.focus({ preventScroll: true });
  returnTo(left ?? (list ? Math.min(scrolled, list.offsetTop) : 0), signal);
  if (!PAGES[name].admin) watchShown(team, signal, () => (forgetAnswers(), drawAgain()));
  drawn = name;
}

addEventListener("hashchange", render);
addEventListener("signedout", () => signedOut());
addEventListener("refused", () => signedOut(whyRefused()));
// Each form sends its own request, and the browser's would load the console anew.
addEventListener("submit", (event) => event.preventDefault());
// A file that misses the drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
session.start(render);
