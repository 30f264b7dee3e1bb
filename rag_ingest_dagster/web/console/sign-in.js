// The page for somebody who is not signed in.

import { h, show } from "./dom.js";
import { brand, field, notice, themeButton } from "./parts.js";
import { awayNotice } from "./presence.js";
import { session, ways } from "./session.js";

// The address carries only a word, so that a link cannot put its own sentence on this page.
const FAILURES = new Map([
  ["denied", "The sign-in was cancelled or refused."],
  ["expired", "That sign-in took too long, or began in another browser. Try again."],
  ["unverified", "Your account has no verified e-mail address, so it cannot be matched to you. Ask your admin."],
  ["inactive", "Your account is no longer active."],
  ["provider", "The sign-in service did not answer as it should. Try again, and tell your admin if it goes on."],
]);

/** What to say when the API has refused this tab. Ask before the session is ended. */
export const whyRefused = () => (session.byCookie ? "Your session has ended. Sign in again." : "That token is unknown, has expired or has been revoked.");

/** `then` is called once a token has been given. */
export async function signInPage(problem, then) {
  const said = problem ?? FAILURES.get(session.takeFailure());
  const main = h("main", { class: "sign-in" });
  // At once, so that nothing of the last page stays while the server is asked.
  show(document.body, awayNotice, main);
  document.title = "Sign in · rag-ingest";
  const { provider } = await ways();
  const token = h("input", { type: "password", required: true, autocomplete: "off", placeholder: "rag_…", pattern: "\\s*[!-~]+\\s*" });
  const submit = () => {
    session.signIn(token.value.trim());
    then();
  };
  const byToken = h(
    "form",
    { class: "stack", onsubmit: submit },
    h("p", { class: "muted" }, "Open the link that ", h("code", {}, "rag-ingest dev"), " printed, or paste a token from ", h("code", {}, "rag-ingest token"), "."),
    field("Token", token),
    h("button", { class: !provider && "primary" }, provider ? "Use this token" : "Sign in"),
  );
  const byProvider = h("button", { class: "primary", onclick: () => (session.leaveForProvider(), location.assign("auth/sign-in")) }, "Sign in with your work account");
  show(
    main,
    h(
      "section",
      { class: "card" },
      h("div", { class: "row apart" }, brand(), themeButton()),
      h("h1", {}, "Sign in"),
      said && notice(said),
      provider ? [byProvider, h("details", {}, h("summary", {}, "I have a token"), byToken)] : byToken,
    ),
  );
  (provider ? byProvider : token).focus();
}
