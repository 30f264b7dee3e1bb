// Who this tab is: a token, or the cookie that signing in through the provider has set.
// A token lives as long as a tab has it. A new tab asks the open ones, so it is in no address and is not kept.

const KEY = "rag-ingest.token";
const ENDED = "rag-ingest.ended";
const WANTED = "rag-ingest.wanted";
// In place of a token. No script can read the cookie itself.
const COOKIE = "(cookie)";
const GATHER_MS = 250;

const tabs = new BroadcastChannel("rag-ingest.session");
let usedAt = 0;
let onOffer = () => {};
let failure = null;

for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (usedAt = Date.now()), true);

tabs.onmessage = ({ data }) => {
  if (data.type === "ask" && session.key) tabs.postMessage({ type: "offer", key: session.key, usedAt });
  if (data.type === "offer") onOffer(data);
  if (data.type === "leave") dispatchEvent(new Event("signedout"));
};

/** `{provider, signed_in}`: whether there is one, and whether this browser has a session with us. */
export const ways = () => fetch("auth/session").then((response) => response.json()).catch(() => ({}));

/** Takes the key of the tab that was used last, or else the cookie. Calls `then`, and again if a busy tab answers late. */
async function borrow(then) {
  const offers = [];
  onOffer = (offer) => offers.push(offer);
  tabs.postMessage({ type: "ask" });
  const [{ signed_in }] = await Promise.all([ways(), new Promise((resolve) => setTimeout(resolve, GATHER_MS))]);
  if (session.signedIn || sessionStorage.getItem(ENDED)) return;
  if (offers.length) session.signIn(offers.reduce((best, each) => (each.usedAt > best.usedAt ? each : best)).key);
  else if (signed_in) session.signIn(COOKIE);
  else onOffer = (late) => (session.signIn(late.key), then());
  then();
}

const handedOver = () => location.hash.match(/^#(token|signed-in|not-signed-in)=(.*)$/);

export const session = {
  get key() {
    return sessionStorage.getItem(KEY);
  },
  get signedIn() {
    return session.key !== null;
  },
  get byCookie() {
    return session.key === COOKIE;
  },
  get headers() {
    return session.byCookie ? {} : { Authorization: `Bearer ${session.key}` };
  },
  signIn(key) {
    onOffer = () => {};
    sessionStorage.removeItem(ENDED);
    sessionStorage.setItem(KEY, key);
  },

  /** From here on this tab borrows from no other, which may be somebody else's, until its user signs in. */
  end() {
    onOffer = () => {};
    sessionStorage.clear();
    sessionStorage.setItem(ENDED, "yes");
  },

  /** Ends every tab, and the cookie's session. Throws if that one goes on. */
  async signOut() {
    const ended = await fetch("auth/sign-out", { method: "POST", signal: AbortSignal.timeout(5000) }).then((response) => response.ok, () => false);
    if (!ended && session.byCookie) throw new Error("You are still signed in, because the server did not answer. Try again.");
    tabs.postMessage({ type: "leave" });
    session.end();
  },

  start(then) {
    if (session.signedIn || handedOver() || sessionStorage.getItem(ENDED)) then();
    else borrow(then);
  },

  /** Keeps the address of the page, to come back to after the provider's. */
  leaveForProvider: () => sessionStorage.setItem(WANTED, location.hash),

  /** Takes what `dev`'s link or the provider's answer has put in the address. Says whether there was any. */
  takeAddress() {
    const [, kind, value] = handedOver() ?? [];
    if (!kind) return false;
    const wanted = kind !== "token" && sessionStorage.getItem(WANTED);
    if (kind === "not-signed-in") {
      session.end();
      failure = value;
    } else session.signIn(kind === "token" ? value : COOKIE);
    history.replaceState(null, "", wanted || "#/search");
    return true;
  },

  /** Why the provider's sign-in has just failed. Given once. */
  takeFailure() {
    const taken = failure;
    failure = null;
    return taken;
  },
};
