// Calls the API. The token lives as long as the tab.

const TOKEN = "rag-ingest.token";

export const session = {
  get token() {
    return sessionStorage.getItem(TOKEN);
  },
  signIn: (token) => sessionStorage.setItem(TOKEN, token),
  signOut: () => sessionStorage.removeItem(TOKEN),
};

export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value !== "" && value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const documentPath = (route, { source_id, team_id, kind }, more = {}) =>
  `${route}/${encodeURIComponent(source_id)}${query({ team_id, kind, ...more })}`;

// Not fetch, which cannot tell how far an upload has come.
export function call(method, path, body, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "json";
    request.setRequestHeader("Authorization", `Bearer ${session.token}`);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(new Error("The API does not answer."));
    request.onload = () => {
      const { status, response } = request;
      if (status < 300) return resolve(response);
      if (status === 401) dispatchEvent(new Event("signedout"));
      reject(Object.assign(new Error(response?.detail ?? `The API answered ${status}.`), { status, response }));
    };
    const isJson = body && !(body instanceof FormData);
    if (isJson) request.setRequestHeader("Content-Type", "application/json");
    request.send(isJson ? JSON.stringify(body) : body);
  });
}

export const get = (path) => call("GET", path);
