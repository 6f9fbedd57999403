// The audit: filters, charts and rows. Nothing that it asks for holds an argument.

import { api, session } from "../lib/api.js";
import { columns, ranking } from "../lib/charts.js";
import { fill, h } from "../lib/dom.js";
import { count, counted, datedDay, datedMinute, day, duration, minute, moment, percent } from "../lib/format.js";
import { replaceAddress } from "../lib/route.js";
import { action, badge, card, dialog, empty, facts, loaded, notice, page, table, tile } from "../lib/widgets.js";
import { deliveryOf, judgeAnswer } from "../parts/approval-view.js";
import { auditExport } from "../parts/audit-export.js";
import { AuditFilters, OUTCOMES } from "../parts/audit-filters.js";
import { isUnreceived } from "../parts/queue.js";
import { setRuleFrom } from "../parts/rules.js";

const PAGE_ROWS = 50;
const DAY_MS = 86_400_000;
const RANKED = 5;
const ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone?.replace("Etc/Unknown", "") || "UTC";

export function activityPage({ query, signal }) {
  const results = h("div");
  const filters = new AuditFilters(query, signal, show);
  function show() {
    const [chosen, narrowing] = [filters.period.values(), filters.narrowing()];
    replaceAddress("activity", { ...chosen, ...narrowing, org: query.org });
    const fault = filters.period.fault();
    if (fault) return fill(results, notice("warn", fault));
    const period = { ...chosen, since: chosen.since !== "all" && chosen.since };
    filters.offer(period);
    fill(
      results,
      loaded(() => report(period, narrowing, signal)),
    );
  }
  show();
  return page(
    "Activity",
    "Every call of a governed agent, and what became of it. The audit holds no arguments.",
    filters.form,
    filters.notice,
    results,
  );
}

async function report(period, narrowing, signal) {
  const asked = { ...period, ...narrowing, loose: true };
  const stats = await api("GET", "/audit/stats", { query: { ...asked, zone: ZONE }, signal });
  if (!stats.calls) return card("", empty("No calls", "Nothing matches these filters in this period."));
  const query = { ...asked, since: period.since && stats.since }; // so that "7d" means one time for every page
  const exporting = auditExport(query, stats, Object.keys(narrowing).length > 0);
  const rules = stats.rules.slice(0, RANKED).map((row) => [ruleName(row), row.calls, row.about]);
  return [
    totals(stats),
    h(
      "div.charts",
      card("Calls by outcome", outcomesChart(stats)),
      card("Busiest tools", ranking(stats.tools.slice(0, RANKED).map(({ tool, calls }) => [tool, calls]))),
      card("Busiest rules", ranking(rules)),
    ),
    card("", h("div.row.spread", h("h2", "Calls"), exporting.links), exporting.status, rows(query, signal)),
  ];
}

function totals({ calls, approvals, outcomes, via, decision_ms: waits }) {
  const stopped = (outcomes.rejected ?? 0) + (outcomes.denied ?? 0) + (outcomes.refused ?? 0);
  return h(
    "div.tiles",
    tile("Calls", count(calls), `${percent(via.policy ?? 0, calls)} settled by policy alone`),
    tile("Held", count(approvals), `${counted(outcomes.pending ?? 0, "call")} still waiting`),
    tile("Stopped", count(stopped), "rejected, denied or refused"),
    tile(
      "Median decision",
      waits ? duration(waits.median) : "–",
      waits ? `95% within ${duration(waits.p95)}` : "no operator has decided",
    ),
  );
}

function outcomesChart({ series, step_ms: step, outcomes, since, until }) {
  const label = step < DAY_MS ? minute : step > DAY_MS ? datedDay : day;
  const points = series.map((point) => ({ label: label(point.time), values: point.outcomes }));
  const names = OUTCOMES.filter((name) => outcomes[name]);
  return [
    columns("Calls by outcome over time", names, points),
    h("small.period", `${datedMinute(since)} to ${datedMinute(until)}, ${ZONE} time`),
  ];
}

/** Whoever made a grant or a pass never saw the call that used it. */
function decider({ decided_by: by, via }) {
  if (via === "grant" || via === "pass") return [`A ${via}`, h("small", `made earlier by ${by}`)];
  return by || via || "–";
}

const ruleName = ({ inspector, rule }) => [inspector, rule].filter(Boolean).join(" / ");

const COLUMNS = {
  Time: (row) =>
    h(
      "button.link",
      { type: "button", onclick: () => showRow(row), title: "Show details" },
      moment(row.time),
    ),
  Agent: (row) => row.agent,
  Tool: (row) => h("code", row.type || row.tool || "–"),
  Why: (row) => [row.reason || row.detail || (row.inspector ? "" : "–"), h("small", ruleName(row))],
  Outcome: (row) => [
    badge(row.outcome),
    row.outcome === "approved" && isUnreceived(row) && h("small", "not delivered"),
  ],
  "Decided by": decider,
};
const ADMIN_COLUMNS = {
  ...COLUMNS,
  Rule: (row) => row.tool && action("button.small", "Set rule", () => setRuleFrom(row)),
};

function showRow(row) {
  dialog(
    { title: row.tool || "A refused response" },
    facts({
      Time: moment(row.time),
      Agent: row.agent,
      Group: row.group,
      Source: `${row.source} · ${row.tier}`,
      [row.source === "mcp" ? "MCP server" : "Upstream"]: row.upstream,
      Model: row.model,
      Type: row.type,
      "Run by": row.executed_by === "provider" && "The provider, before the gate saw it",
      Verdict: row.verdict && badge(row.verdict),
      Outcome: badge(row.outcome),
      Rule: ruleName(row),
      Reason: row.reason,
      Detail: row.detail,
      "Policy version": row.policy_version,
      "Decided by": row.via && decider(row),
      Response: deliveryOf(row),
      Execution: row.execution && (row.duration_ms === null ? row.execution : `${row.execution}, ${count(row.duration_ms)} ms`),
      Took: row.latency_ms && `${count(row.latency_ms)} ms`,
      Grant: row.grant,
      Judge: row.judge && judgeAnswer(row.judge),
      ID: h("code", row.id),
    }),
  );
}

function rows(query, signal) {
  const slot = h("div");
  /** `cursors` leads from the first page to the one to show. */
  function show(cursors) {
    const turn = (label, to) =>
      h("button", { type: "button", disabled: !to, onclick: () => show(to) }, label);
    const load = async () => {
      const { items, next } = await api("GET", "/audit", {
        query: { ...query, limit: PAGE_ROWS, cursor: cursors.at(-1) },
        signal,
      });
      return [
        table(session.isAdmin ? ADMIN_COLUMNS : COLUMNS, items),
        h(
          "div.row.end",
          h("span.muted", `Page ${cursors.length + 1}`),
          turn("Newer", cursors.length > 0 && cursors.slice(0, -1)),
          turn("Older", next && [...cursors, next]),
        ),
      ];
    };
    fill(slot, loaded(load));
  }
  show([]);
  return slot;
}
