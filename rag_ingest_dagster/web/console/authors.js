// Many events give only their author's id. The name is then looked up, once for all that a page shows.

import { get, query } from "./api.js";

const ASKED_AT_A_TIME = 50;

const names = new Map();
let asking = null;

export const forgetAuthors = () => names.clear();

function nameOf(team_id, user_id) {
  const key = JSON.stringify([team_id, user_id]);
  if (names.has(key)) return names.get(key);
  if (asking?.team_id !== team_id || asking.ids.length === ASKED_AT_A_TIME) {
    const batch = (asking = { team_id, ids: [] });
    const ask = () => ((asking = null), get(`people${query({ team_id, user_id: batch.ids })}`));
    batch.people = Promise.resolve().then(ask).then(({ people }) => people, () => []);
  }
  asking.ids.push(user_id);
  return names.set(key, asking.people.then((people) => people.find((each) => each.user_id === user_id)?.name)).get(key);
}

/** A text node, which has the id until the name has come. `onName` is told of both. */
export function author({ author_name, user_id, agent_id }, team, onName = () => {}) {
  const node = new Text(author_name ?? user_id ?? agent_id ?? "Unknown author");
  onName(node.data);
  if (!author_name && user_id) nameOf(team, user_id).then((name) => name && onName((node.data = name)));
  return node;
}
