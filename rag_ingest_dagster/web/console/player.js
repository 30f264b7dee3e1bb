// Plays a recording from the time that a passage cites.

import { call, documentPath } from "./api.js";
import { h } from "./dom.js";
import { action, notice } from "./parts.js";
import { session } from "./session.js";

const CITED_TIME = /^(\d+):(\d\d):(\d\d)–\d+:\d\d:\d\d$/;
const SUBTITLES = /\.(srt|vtt)$/i;

/** One plays at a time, so a page holds one recording's bytes. */
let playing = null;

function stop() {
  if (!playing) return;
  playing.audio.pause();
  playing.audio.replaceWith(playing.button);
  URL.revokeObjectURL(playing.audio.src);
  playing = null;
}

/** A player sends no token, so with one the bytes come here first. With a cookie it asks for the parts that it needs. */
const address = async (path) => (session.byCookie ? path : URL.createObjectURL(await call("GET", path, null, () => {}, "blob")));

/** A button for a match or a chunk of a recording, or false. `key` names its document. */
export function player({ section, title }, key) {
  const time = CITED_TIME.exec(section ?? "");
  if (!time || key.kind === "doc" || [title, key.source_id].some((name) => SUBTITLES.test(name ?? ""))) return false;
  const [hours, minutes, seconds] = time.slice(1).map(Number);
  const label = `${hours ? `${hours}:${time[2]}` : minutes}:${time[3]}`;
  const button = action(`Play from ${label}`, async () => {
    const src = await address(documentPath("originals", key));
    const onerror = () => audio.replaceWith(notice("This browser cannot play it. Download the original instead.", "warn"));
    const audio = h("audio", { src, controls: true, autoplay: true, class: "player", "aria-label": title ?? key.source_id, onerror });
    audio.currentTime = 3600 * hours + 60 * minutes + seconds;
    stop();
    playing = { audio, button };
    button.replaceWith(audio);
    audio.focus();
  }, "quiet small");
  return button;
}

for (const type of ["hashchange", "signedout"]) addEventListener(type, stop);
