// The Connections page: each team's chat, how far behind it is, and the channels that it cannot read.

import { get } from "./api.js";
import { h, live } from "./dom.js";
import { captioned, card, counted, empty, facts, heading, notice, poll, table, when, withCommands } from "./parts.js";

const STATES = {
  new: ["", "Nothing has been read yet."],
  reading: ["busy", "Its history is being read, newest first. What has come can be searched already."],
  live: ["good", "Changes arrive as they happen."],
  polling: ["good", "It asks for changes again and again, since it has no stream."],
  idle: ["warn", "No live run listens, so changes arrive only with a pull."],
  failing: ["bad"],
  revoked: ["bad"],
};

function lag(seconds) {
  if (seconds === null) return "Never caught up";
  if (seconds < 60) return "Under a minute";
  return seconds < 7200 ? counted(Math.floor(seconds / 60), "minute") : counted(Math.floor(seconds / 3600), "hour");
}

const channelRow = ({ channel_id, name, reason, closed }) => [
  captioned(h("strong", {}, name ?? channel_id), name && name !== channel_id && channel_id),
  h("span", {}, withCommands(reason)),
  closed ? h("span", { class: "badge warn" }, "closed to readers") : "not indexed",
];

function connectionCard(view) {
  const [tone, meaning] = STATES[view.state];
  const behind = view.channels_behind ? `, of which ${view.channels_behind.toLocaleString()} still being read` : "";
  return h(
    "section",
    { class: "card stack", "data-connection": view.connection },
    h("div", { class: "row" }, h("h2", {}, view.account), h("span", { class: `badge ${tone}` }, view.state)),
    view.problem ? notice(withCommands(view.problem)) : h("p", {}, meaning),
    facts([
      ["Connection", view.connection],
      ["Team", view.team_id],
      ["Lag", view.lag],
      ["Channels", `${view.channels.toLocaleString()}${behind}`],
      ["Members compared", view.members_at ? when(view.members_at) : "Not yet"],
      ["History compared", view.compared_at ? when(view.compared_at) : "Not yet"],
      ["Variables", [view.token_env, view.app_token_env].filter(Boolean).join(", ")],
    ]),
    view.unreadable.length > 0 && table(["Cannot read", "Why", "Its messages"], view.unreadable.map(channelRow)),
  );
}

export function connectionsPage(page) {
  const advice = withCommands("`rag-ingest connect` follows a team's Slack or Matrix, with every edit, delete and change of members.");
  const list = live(h("div", { class: "stack" }), (views) => (views.length ? views.map(connectionCard) : card(null, empty("link", "No connection yet", advice))));
  // The lag is put in words first, so that the page is not drawn anew each second.
  poll(page, async () => list.update((await get("connections")).map(({ lag_seconds, ...view }) => ({ ...view, lag: lag(lag_seconds) }))));
  return [heading("Connections", "The chats that feed the index as people write."), list];
}
