// Why a document is not searchable, as sentences that say what to do.

import { sentence } from "./wording.js";

const SETTING = /\bRAG_[A-Z_]+/;
// Most reasons read "the cause; the remedy". These remedies are all of the file itself.
const NEEDS_ANOTHER_FILE = /^corrupt|; (save|pack|mend it there)/;
const EXCEPTION_NAME = / \([A-Za-z_]\w*\)(?=;)|(?<=raised) \w+(?=;)/g;

const sentences = (text) => text.split("; ").filter(Boolean).map(sentence).join(" ");

const CODES = {
  "unsupported-type": (note) =>
    SETTING.test(note)
      ? { text: `This type of file is turned off here. Have an admin add it to ${note.match(SETTING)[0]}, then retry.`, retry: true }
      : note.includes("; ")
        ? { text: sentences(note), retry: false }
        : { text: `${note.includes("archive") ? "No file in this archive can" : "This type of file cannot"} be read. Save it as PDF, Word or plain text, and upload that.`, retry: false },
  "too-large": (note) => ({
    text: `It is too large${note && `: ${note}`}. Split it${SETTING.test(note) ? ", or have an admin raise the limit and then retry" : ""}.`,
    retry: SETTING.test(note),
  }),
  "empty-text": () => ({ text: "No text was found in it. Send a version that has text, or a clearer scan.", retry: false }),
  "not-indexed": () => ({ text: "Its sender marked it as not to be indexed. To search it, have it sent again without that mark.", retry: false }),
  encrypted: () => ({ text: "It needs a password. Save a copy without one, and upload that.", retry: false }),
};

/** For a document's `{reason, note}`. `retry` is whether trying the same bytes again can help. */
export function advice({ reason, note }) {
  if (!reason) return { text: "", retry: true };
  if (Object.hasOwn(CODES, reason)) return CODES[reason](note ?? "");
  if (/^corrupt file(,|$)/.test(reason) && !reason.includes("too old")) {
    return { text: "It is damaged, or is not the type that its name says. Open it, save it again, and upload the new copy.", retry: false };
  }
  const plain = reason.replace(EXCEPTION_NAME, (found) => (found.includes("(") ? "" : " an error")).replace(/^corrupt\b/, "damaged");
  return { text: sentences(plain), retry: !NEEDS_ANOTHER_FILE.test(reason) };
}

export const hasProblem = ({ status }) => status === "Failed" || status === "Skipped";

export const canRetry = (state) => hasProblem(state) && advice(state).retry;

/** What became of a Failed or Skipped document. */
export const problem = (state) =>
  [advice(state).text, state.status === "Failed" && state.chunks > 0 && "The earlier version still answers searches."].filter(Boolean).join(" ");
