// The token lives as long as a tab has it. A new tab asks the open ones, so it is in no address and is not kept.

const TOKEN = "rag-ingest.token";
const GATHER_MS = 250;

const tabs = new BroadcastChannel("rag-ingest.session");
let usedAt = 0;
let onOffer = () => {};

for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (usedAt = Date.now()), true);

tabs.onmessage = ({ data }) => {
  if (data.type === "ask" && session.token) tabs.postMessage({ type: "offer", token: session.token, usedAt });
  if (data.type === "offer") onOffer(data);
  if (data.type === "leave") dispatchEvent(new Event("signedout"));
};

export const session = {
  get token() {
    return sessionStorage.getItem(TOKEN);
  },
  signIn(token) {
    onOffer = () => {};
    sessionStorage.setItem(TOKEN, token);
  },
  signOut() {
    onOffer = () => {};
    sessionStorage.clear();
  },
  signOutOtherTabs: () => tabs.postMessage({ type: "leave" }),

  /** Takes the token of the tab that was used last. Calls `then` after a moment, and again if a busy tab answers late. */
  borrow(then) {
    const offers = [];
    const take = ({ token }) => session.signIn(token);
    const decide = () => {
      if (session.token) return;
      if (offers.length) take(offers.reduce((best, each) => (each.usedAt > best.usedAt ? each : best)));
      else onOffer = (late) => (take(late), then());
      then();
    };
    onOffer = (offer) => offers.push(offer);
    tabs.postMessage({ type: "ask" });
    setTimeout(decide, GATHER_MS);
  },
};
