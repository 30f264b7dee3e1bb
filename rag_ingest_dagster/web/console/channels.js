// The channels that the reader may read, and one channel with its members and its timeline.

import { get, query, read } from "./api.js";
import { timeline } from "./chat.js";
import { h, show } from "./dom.js";
import { badge, card, channelHref, channelName, counted, empty, field, finder, heading, icon, notice, plain, poll, searchHref } from "./parts.js";
import { members } from "./people.js";
import { backLink, growing } from "./places.js";
import { showing } from "./shown.js";

const AT_A_TIME = 60;
const MATCHES_COUNTED = 30;

const asThing = ({ channel_id }) => [{ kind: "channel", source_id: channel_id }];

const list = (team_id, as_user) => get(`channels${query({ team_id, as_user })}`).then(({ channels }) => channels.sort((one, other) => channelName(one).localeCompare(channelName(other))));

export const isCalled = (channel, typed) => plain(typed).split(/\s+/).every((word) => plain(channelName(channel)).includes(word));

const size = ({ members, messages }) => [members > 0 && counted(members, "member"), counted(messages, "message")].filter(Boolean).join(" · ");

function tile(channel, team, note) {
  const name = h("strong", {}, channelName(channel));
  const link = h("a", { class: "tile", href: channelHref(team, channel.channel_id) }, h("span", { class: "avatar" }, icon(channel.private ? "lock" : "channel")), h("span", {}, name, h("small", {}, note ?? size(channel))), channel.private && badge("private"));
  return showing(h("li", {}, link), asThing(channel));
}

const tiles = (items) => h("ul", { class: "tiles" }, items);

/** For a search: those of that name, and those in which it is talked about. */
export async function channelsFound(asked) {
  const search = read("POST", "rag/search_docs", { ...asked, top_k: MATCHES_COUNTED, filters: { ...asked.filters, kind: "message" } });
  const [channels, { matches, warnings }] = await Promise.all([list(asked.team_id, asked.as_user), search]);
  // The nearest of nothing would name every channel.
  const fitting = warnings.some((text) => text.startsWith("Nothing fits")) ? [] : matches;
  const places = Map.groupBy(fitting, (match) => channels.find((each) => each.channel_id === match.channel_id));
  places.delete(undefined);
  const named = channels.filter((each) => isCalled(each, asked.query) && !places.has(each));
  const found = [...named.map((each) => tile(each, asked.team_id)), ...[...places].map(([each, own]) => tile(each, asked.team_id, `${counted(own.length, "conversation")} among the best`))];
  return found.length ? [h("h2", { class: "count" }, counted(found.length, "channel")), tiles(found)] : empty("channel", "No channel matches");
}

export function channelsPage(page) {
  const [all, found] = [list(page.team), h("div", { class: "stack" })];
  const draw = (q) =>
    show(found, growing("channels", { step: AT_A_TIME }, async (count) => {
      const named = (await all).filter((each) => isCalled(each, q));
      const none = empty("channel", q ? "No channel has this name" : "No channels yet");
      return [named.length ? tiles(named.slice(0, count).map((each) => tile(each, page.team))) : none, named.length > count];
    }));
  return [heading("Channels", "The open ones, and the private ones that you can read."), finder(page, "channels", "Find a channel", draw), found];
}

export function channelPage(page) {
  const { me, team, params } = page;
  const [id, thread, day] = ["id", "thread", "day"].map((name) => params.get(name));
  const [body, talk] = [h("div", { class: "stack" }), h("div")];

  async function fillTimeline(start) {
    const { node, reveal, follow } = await timeline(team, thread ? { thread } : { channel: id }, start);
    show(talk, node);
    reveal();
    return follow;
  }
  let following = Promise.resolve();
  const startAt = (since) => (since ? { since: new Date(`${since}T00:00`).toISOString() } : { latest: !thread });
  const begin = (start) => (following = following.then(() => fillTimeline(start)).catch((error) => void show(talk, notice(error.message))));
  const jump = ({ target }) => {
    if (!target.validity.valid) return;
    history.replaceState(null, "", channelHref(team, id, { day: target.value }));
    begin(startAt(target.value));
  };

  function draw(channel) {
    const about = [channel.private ? "Private: only its members can read it" : "Open to the whole team", size(channel)].join(" · ");
    const search = h("a", { class: "button", href: searchHref(me, team, { channel_id: id }, channel.private ? ["channel-members"] : []) }, "Search in it");
    const chooser = h("input", { type: "date", value: day, min: "1000-01-01", max: "9999-12-30", onchange: jump });
    const side = h("div", { class: "stack" }, !thread && card(null, field("Go to a day", chooser)), card("Members", members(team, channel)));
    show(body, thread ? heading(`A thread in ${channelName(channel)}`, about, h("a", { class: "button", href: channelHref(team, id) }, "The whole channel")) : heading(channelName(channel), about, search), h("div", { class: "beside" }, card(null, talk), side));
    showing(body, asThing(channel), gone);
  }
  const gone = () => show(body, heading("Channel"), notice("This channel is not here. It may have been deleted, or you may not have access to it.", "warn"));

  list(team).then((channels) => {
    const channel = channels.find((each) => each.channel_id === id);
    if (channel) draw(channel);
    else if (thread && !id) show(body, heading("A thread"), card(null, talk));
    else return gone();
    const { around } = history.state ?? {};
    const usual = startAt(Date.parse(`${day}T00:00`) ? day : null);
    // The message that the reader left from may be gone by now.
    following = around ? fillTimeline({ around }).catch(() => null) : following;
    following.then((follow) => follow || begin(usual));
    poll(page, async () => void (talk.isConnected && (await (await following)?.())));
  }, (error) => show(body, heading("Channel"), notice(error.message)));
  return [backLink(team, "channels", "search"), body];
}
