// A page may stay open for days. This asks whether what it shows may still be read, and takes away what may not.

import { call, query } from "./api.js";

const EVERY_MS = 3000;
const ADDRESS_CHARACTERS = 6000;
const MOST_IDS = 500;

const marks = new WeakMap();
const reaches = new Map();

/** `things` are `{kind, source_id}`, where a kind may also be "channel". `onGone` is called once any of them is gone. */
export function showing(node, things, onGone = () => node.remove()) {
  // A confidential one shows no text, and is never readable.
  marks.set(node, { things: things.filter((each) => each.visibility !== "confidential"), onGone });
  node.dataset.watched = "";
  return node;
}

const pair = ({ kind, source_id }) => new URLSearchParams({ [kind]: source_id }).toString();

function inBatches(pairs) {
  const batches = [[]];
  let length = 0;
  for (const each of pairs) {
    length += each.length + 1;
    if (length > ADDRESS_CHARACTERS || batches.at(-1).length === MOST_IDS) batches.push([]), (length = each.length);
    batches.at(-1).push(each);
  }
  return batches;
}

/** Checks everything under `root`. Says whether the reader has joined or left a private channel since the last check. */
export async function recheck(root, team) {
  const nodes = [...root.querySelectorAll("[data-watched]")].map((node) => [node, marks.get(node)]);
  const [readable, before] = [new Set(), reaches.get(team)];
  for (const batch of inBatches(new Set(nodes.flatMap(([, { things }]) => things.map(pair))))) {
    const answer = await call("GET", [`readable${query({ team_id: team })}`, ...batch].join("&"));
    for (const [kind, ids] of Object.entries(answer.readable)) for (const source_id of ids) readable.add(pair({ kind, source_id }));
    reaches.set(team, answer.reach);
  }
  for (const [node, { things, onGone }] of nodes) {
    if (things.every((each) => readable.has(pair(each)))) continue;
    delete node.dataset.watched;
    onGone();
  }
  return before !== undefined && before !== reaches.get(team);
}

export const forgetReach = () => reaches.clear();

/** Until the page is left. Counts and names are of many documents, so after a change of reach `onChange` draws it all anew. */
export function watchShown(team, signal, onChange) {
  let busy = false;
  async function check() {
    if (document.hidden || busy) return;
    busy = true;
    const changed = await recheck(document, team).catch((error) => error.status === 403 && reaches.delete(team));
    busy = false;
    if (changed) onChange();
  }
  const timer = setInterval(check, EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", check, { signal });
  if (!reaches.has(team)) check();
}
