// Whether the API is there. While it is away the page says so, has the class `away`, and asks until it is back.

import { h } from "./dom.js";

const PATIENCE_MS = 5000;
const RETRY_MS = 1000;
const AWAY = "The API is away. This page catches up when it is back.";

let absence = null;
let asking = null;

export const awayNotice = h("div", { class: "away-notice", role: "status" });

export const isAway = () => absence !== null;

// A file, because it needs no token and no store.
const answers = () =>
  (asking ??= fetch("console/icon.svg", { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => response.ok, () => false)
    .finally(() => (asking = null)));

function say(away) {
  document.documentElement.classList.toggle("away", away);
  awayNotice.textContent = away ? AWAY : "";
}

async function waitForReturn() {
  say(true);
  do await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  while (!(await answers()));
  absence = null;
  say(false);
}

/** Takes the API to be away. Resolves once it is back. */
export const missed = () => (absence ??= waitForReturn());

/** A server that hangs refuses nothing, so a slow request is the only sign. Gives the function that ends the watch. */
export function watchForSilence() {
  const timer = setInterval(async () => (await answers()) || missed(), PATIENCE_MS);
  return () => clearInterval(timer);
}
