// The model providers that an org's agents are sent to.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { polled } from "../lib/polling.js";
import { action, field, headedCard, notice, opening, page, select, table } from "../lib/widgets.js";
import { COLUMNS, mayManage, pathOf, remoteDialog, removeDialog } from "../parts/remotes.js";

const ROUTE = "/upstreams";
const RELOAD_MS = 10000;
const KINDS = ["openai", "anthropic", "azure", "gemini", "vertex", "bedrock"];
const TONES = { ok: "good", warning: "warn", failure: "bad" };

function upstreamDialog(old, reload) {
  const fields = [
    field("Kind", select(KINDS, old?.kind, { name: "kind" })),
    field("Only these models", h("input", { name: "models", value: old?.models.join(", ") ?? "", placeholder: "gpt-5*, o3" })),
  ];
  const body = ({ kind, models }) => ({ kind, models: models.split(/[\s,]+/).filter(Boolean) });
  const hint = "An API key, or AWS or Google credentials as JSON.";
  remoteDialog({ what: "upstream", route: ROUTE, hint, old, reload, more: { fields, body } });
}

function actions(upstream, finding, reload) {
  if (!mayManage(upstream)) return h("span.muted", "The platform's");
  const test = async () => {
    const { status, detail } = await api("POST", `${pathOf(ROUTE, upstream)}/test`, { query: { org: upstream.org } });
    fill(finding, notice(TONES[status], `${upstream.name}: ${capital(detail)}.`));
  };
  const consequence = "Its agents then go to the next upstream that serves them, or to the server's own provider.";
  return h(
    "div.row",
    action("button.small", "Test", test),
    opening("Change…", () => upstreamDialog(upstream, reload), "button.small"),
    opening("Remove…", () => removeDialog(ROUTE, upstream, consequence, reload), "button.danger.small"),
  );
}

export function upstreamsPage({ signal }) {
  const finding = h("div", { role: "status" });
  const columns = {
    ...COLUMNS,
    Kind: (upstream) => upstream.kind,
    Models: (upstream) => upstream.models.join(", ") || "Any",
    Actions: (upstream) => actions(upstream, finding, upstreams.reload),
  };
  const upstreams = polled({
    load: () => api("GET", ROUTE, { signal }),
    draw: ({ items }) =>
      headedCard(
        "Providers",
        opening("Add an upstream", () => upstreamDialog(null, upstreams.reload)),
        items.length ? table(columns, items) : h("p.muted", "None. Agents go to the server's own providers."),
      ),
    everyMs: RELOAD_MS,
    signal,
  });
  return page(
    "Upstreams",
    "Where this org's agents are sent. Holdgate holds each provider's credential, so no agent needs one.",
    finding,
    upstreams.element,
  );
}
