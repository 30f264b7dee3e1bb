// Calls the API.

import { missed, watchForSilence } from "./presence.js";
import { session } from "./session.js";
import { refusal } from "./wording.js";

/** A list's name is repeated for each of its values. */
export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const given = pairs.filter(([, value]) => value !== "" && value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const documentPath = (route, { source_id, team_id, kind }, more = {}) =>
  `${route}/${encodeURIComponent(source_id)}${query({ team_id, kind, ...more })}`;

const TRIES_WHEN_BUSY = 5;

/** A 429 has changed nothing, so any request can be sent again once its Retry-After has passed. */
export async function call(...request) {
  for (let tries = 1; ; tries++) {
    try {
      return await send(...request);
    } catch (error) {
      if (error.status !== 429 || tries === TRIES_WHEN_BUSY) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000 * error.retryAfter));
    }
  }
}

// Not fetch, which cannot tell how far an upload has come.
function send(method, path, body, onProgress, responseType = "json", prepare = () => {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = responseType;
    const { key, headers } = session;
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    const away = () => reject(Object.assign(new Error("The API is away. Try again when it is back."), { back: missed() }));
    // A large file can fill the line, and then nothing else gets through either.
    if (!onProgress) request.onloadend = watchForSilence();
    request.onerror = away;
    request.onload = async () => {
      const { status } = request;
      if (status < 300) return resolve(request.response);
      const response = responseType === "json" ? request.response : await new Response(request.response).json().catch(() => null);
      // The API's own refusals are JSON. This is a proxy with nothing behind it.
      if (status >= 502 && !response) return away();
      if (status === 401 && key && key === session.key) dispatchEvent(new Event("refused"));
      const retryAfter = Math.min(Number(request.getResponseHeader("Retry-After")) || 1, 30);
      reject(Object.assign(new Error(refusal(status, response)), { status, response, retryAfter }));
    };
    const isJson = body && !(body instanceof FormData);
    if (isJson) request.setRequestHeader("Content-Type", "application/json");
    prepare(request, reject);
    request.send(isJson ? JSON.stringify(body) : body);
  });
}

/** For a request that changes nothing: waits while the API is away, and asks again. */
export async function read(method, path, body) {
  for (;;) {
    try {
      return await call(method, path, body);
    } catch (error) {
      if (!error.back) throw error;
      await error.back;
    }
  }
}

/** Posts to a route that answers in events. Gives each piece of text to `onText`, and resolves with the whole answer. */
export async function stream(path, body, onText, signal) {
  const events = (text) => [...text.matchAll(/event: (\w+)\ndata: ([^\n]*)\n\n/g)].map(([, name, data]) => [name, JSON.parse(data)]);
  let seen = 0;
  const prepare = (request, reject) => {
    signal.addEventListener("abort", () => (request.abort(), reject(new Error("It was stopped."))));
    request.onprogress = () => {
      const whole = request.responseText.lastIndexOf("\n\n") + 2;
      if (request.status >= 300 || whole <= Math.max(seen, 1)) return;
      for (const [name, data] of events(request.responseText.slice(seen, whole))) if (name === "text") onText(data.text);
      seen = whole;
    };
  };
  const [name, data] = events(await call("POST", path, body, null, "text", prepare)).at(-1) ?? [];
  if (name !== "answer") throw new Error(refusal(503, data));
  return data;
}

/** A link cannot carry the token, so the bytes come here first. The API types them so that they cannot be opened. */
export async function download(path, name) {
  const href = URL.createObjectURL(await call("GET", path, null, () => {}, "blob"));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const get = (path) => read("GET", path);
