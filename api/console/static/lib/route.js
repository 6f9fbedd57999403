// Addresses have the form #/page/id?query.

export function withQuery(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
}

export function currentRoute() {
  const [, name = "", id = "", query = ""] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/) ?? [];
  return { name, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const href = (path, query) => withQuery(`#/${path}`, query);

/** Changes the address and leaves the page as it is. */
export const replaceAddress = (path, query) => history.replaceState(null, "", href(path, query));

export const refresh = () => dispatchEvent(new HashChangeEvent("hashchange"));

export function go(path, query) {
  history.pushState(null, "", href(path, query));
  refresh();
}

export const loginAddress = (next, fresh) => withQuery("auth/login", { next, fresh: fresh && 1 });
