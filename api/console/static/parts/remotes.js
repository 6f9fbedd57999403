// What the pages of upstreams and of MCP servers share.

import { api, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { checkbox, dialog, field, toast } from "../lib/widgets.js";

const CREDENTIALS = { none: "None", key: "A key", aws: "AWS keys", google: "A service account" };

export const mayManage = (remote) => Boolean(remote.org) || !session.me.org;

export const pathOf = (route, remote) => `${route}/${encodeURIComponent(remote.name)}`;

export const COLUMNS = {
  Name: (remote) => [h("b", remote.name), h("div", h("code", remote.path))],
  URL: (remote) => h("code", remote.url),
  Serves: ({ org, group }) => (group ? `Group ${group}` : org ? "This org" : "Every org"),
  Credential: (remote) => CREDENTIALS[remote.credential],
};

/** `old` is the one to change, if any. `more` has further `fields`, and gives their part of the `body`. */
export function remoteDialog({ what, route, hint, old, reload, more = {} }) {
  const submit = async (values) => {
    const body = {
      name: values.name.trim(),
      url: values.url.trim(),
      group: values.group.trim() || null,
      credential: values.credential.trim() || null,
      ...more.body?.(values),
    };
    const org = old ? old.org : values.every_org ? "" : session.org;
    await api("POST", route, { body, query: { org } });
    toast("Saved.");
    reload();
  };
  const input = (name, attributes) => h("input", { name, value: old?.[name] ?? "", ...attributes });
  dialog(
    { title: old ? `Change ${old.name}` : `Add an ${what}`, confirm: "Save", submit },
    field("Name", input("name", { required: true, maxlength: 64, readonly: Boolean(old) })),
    field("URL", input("url", { type: "url", required: true, maxlength: 2048, placeholder: "https://" })),
    more.fields,
    field("Only for this group", input("group", { maxlength: 128 })),
    !old && !session.me.org && checkbox({ name: "every_org" }, "Serve every org"),
    field("Credential", h("textarea.mono", { name: "credential", rows: 3, autocomplete: "off", spellcheck: "false" })),
    h("p.muted", hint, " It is never shown again.", old && " Leave it empty to keep it. A new URL needs it again."),
  );
}

export function removeDialog(route, remote, consequence, reload) {
  const submit = async () => {
    await api("DELETE", pathOf(route, remote), { query: { org: remote.org } });
    toast("Removed.");
    reload();
  };
  dialog({ title: `Remove ${remote.name}?`, confirm: "Remove", submit }, h("p", consequence));
}
