// The MCP servers behind the gate, and the review of their changed tools.

import { api, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { polled } from "../lib/polling.js";
import { action, badge, dialog, headedCard, opening, page, table, toast } from "../lib/widgets.js";
import { diffView } from "../parts/diff.js";
import { COLUMNS, mayManage, pathOf, remoteDialog, removeDialog } from "../parts/remotes.js";

const ROUTE = "/mcp";
const RELOAD_MS = 5000;

const serverDialog = (old, reload) =>
  remoteDialog({ what: "MCP server", route: ROUTE, hint: "The server's bearer token.", old, reload });

function changeView({ tool, change, diff }) {
  const subject = tool ?? "the instructions";
  return h("section.stack", h("h3", `${capital(change)}: `, h("code", subject)), diffView(diff.split("\n"), subject));
}

async function review(server, reload) {
  const [path, query] = [pathOf(ROUTE, server), { org: session.org }];
  const { changes, more, etag } = await api("GET", `${path}/review`, { query });
  const submit = async () => {
    await api("POST", `${path}/accept`, { query, ifMatch: etag });
    toast("Accepted.");
    reload();
  };
  dialog(
    { title: `Review ${server.name}`, confirm: changes.length ? "Accept" : null, submit, wide: true },
    h("p", changes.length ? "The server wrote this text, and models will read it as instructions." : "Nothing is withheld."),
    changes.map(changeView),
    more > 0 && h("p.muted", `${more} more are shown once these are accepted.`),
  );
}

function actions(server, reload) {
  const consequence = server.local
    ? "Its pinned tools are forgotten, and whatever it lists next is trusted."
    : "Its agents can no longer reach it, and its pinned tools are forgotten.";
  return h(
    "div.row",
    server.withheld > 0 && action("button.primary.small", "Review…", () => review(server, reload)),
    mayManage(server)
      ? [
          !server.local && opening("Change…", () => serverDialog(server, reload), "button.small"),
          opening("Remove…", () => removeDialog(ROUTE, server, consequence, reload), "button.danger.small"),
        ]
      : h("span.muted", "The platform's"),
  );
}

export function mcpPage({ signal }) {
  const columns = {
    ...COLUMNS,
    URL: (server) => (server.local ? "On an agent's machine" : COLUMNS.URL(server)),
    Tools: ({ tools, withheld }) => [`${tools} pinned `, withheld > 0 && badge(`${withheld} withheld`, "warn")],
    Actions: (server) => actions(server, servers.reload),
  };
  const servers = polled({
    load: () => api("GET", ROUTE, { signal }),
    draw: ({ items }) =>
      headedCard(
        "Servers",
        opening("Add an MCP server", () => serverDialog(null, servers.reload)),
        items.length
          ? table(columns, items)
          : h("p.muted", "None. A local one appears once it has run under ", h("code", "holdgate mcp wrap"), "."),
      ),
    everyMs: RELOAD_MS,
    signal,
  });
  return page(
    "MCP servers",
    "Agents call these through the gate. A tool that changes or appears later is withheld until you accept it.",
    servers.element,
  );
}
