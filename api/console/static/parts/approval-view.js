// What an approval says: who asks, why it was held, and each call.

import { now } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital, counted, duration, moment, percent } from "../lib/format.js";
import { badge, facts, notice } from "../lib/widgets.js";
import { argumentsView } from "./arguments.js";
import { contextView } from "./context-view.js";
import { isUnreceived } from "./queue.js";
import { standingView } from "./standing.js";

const URGENT_MS = 30_000;

export function tick(clock) {
  const leftMs = Date.parse(clock.dateTime) - now();
  clock.classList.toggle("urgent", leftMs < URGENT_MS);
  return fill(clock, leftMs > 0 ? `${duration(leftMs)} left` : "expiring");
}

/** A countdown while it is pending, and then how it ended. */
export function standing(approval) {
  const { status, deadline, collectable_until } = approval;
  if (status === "pending") return tick(h("time.countdown", { datetime: deadline }));
  if (status !== "approved" || !isUnreceived(approval)) return badge(status);
  return badge(collectable_until ? "not collected" : "not delivered", "warn");
}

/** Of a response that no agent waits for. */
export const fateOf = ({ collectable_until: until }) =>
  until
    ? `It gets an approved response only if it asks again by ${moment(until)}.`
    : "The response was never delivered.";

/** What has become of a proxy's response. A check has none. */
export function deliveryOf({ attached, delivered, collectable_until }) {
  if (delivered == null) return "";
  if (collectable_until) return `No agent is attached. Collectable until ${moment(collectable_until)}`;
  if (attached) return "An agent is attached";
  return delivered ? "Delivered" : "Not delivered";
}

export function judgeAnswer(judge) {
  const confidence = judge.confidence != null && `${percent(judge.confidence)} confident`;
  const said = judge.choice
    ? [`Said ${judge.choice}`, judge.risk, confidence]
    : [judge.error || "Gave no answer"];
  const result = judge.applied ? judge.reason : judge.held && `not cleared: ${judge.held}`;
  return [...said, result].filter(Boolean).join(" · ");
}

/** Where one person is enough, their note is the outcome's. */
export function votersNotes({ quorum, votes }) {
  const noted = quorum > 1 ? votes.filter((vote) => vote.note) : [];
  const line = ({ by, note }) => h("li", h("b", by), ": ", h("q", note));
  return noted.length > 0 && h("ul.votes", { "aria-label": "Voters' notes" }, noted.map(line));
}

export function outcomeView(approval) {
  const { status, decided_by, decided_at, approvers, grant_covers, approved_calls: approved } = approval;
  const note = !(approval.quorum > 1 && status === "approved") && approval.note;
  const inPart = approved.length > 0;
  const people = status === "approved" && approvers.length ? approvers.join(" and ") : decided_by;
  const unreceived = status === "approved" && isUnreceived(approval);
  const approvedTone = approval.attached ? "plain" : "good"; // a proxy that was killed counts as attached for a while
  return notice(
    inPart || unreceived ? "warn" : ({ approved: approvedTone, denied: "bad" }[status] ?? "plain"),
    h(
      "span",
      h("b", inPart ? "Approved in part" : capital(status), people && ` by ${people}`),
      ` on ${moment(decided_at)}`,
      inPart && [", for ", approved.map((index) => `${index}. ${approval.calls[index].tool}`).join(" and ")],
      approval.keeps_redactions && (inPart || status === "approved") && ", with redactions kept",
      grant_covers && [", with a grant that covers ", h("code", grant_covers.join(", "))],
      note && [": ", h("q", note)],
      unreceived && [". ", h("b", "The agent has gone."), ` ${fateOf(approval)}`],
    ),
  );
}

function redactionView({ redacts }) {
  if (!redacts) return null;
  return h("p.muted", redacts.length ? ["Policy masks ", h("code", redacts.join(", "))] : "Policy removes this call");
}

/** Calls are numbered from 0, as `approve --only` and the agent's error number them. */
function callView(call, index, calls, tick) {
  const otherReading = (reading) =>
    h("div.reading", h("h4", "Also read as ", h("code", reading.tool)), argumentsView(reading));
  return h(
    "section.call",
    h(
      "header",
      tick,
      h("h3", calls.length > 1 && h("span.muted", `${index}. `), call.tool),
      call.type !== call.tool && h("code.muted", call.type),
      h("span.rule", [call.inspector, call.rule].filter(Boolean).join(" / ")),
      badge(call.verdict),
    ),
    calls.length > 1 && call.reason && h("p.muted", capital(call.reason)),
    call.approvable_by?.map((names) => h("p.muted", "Only ", h("b", names.join(" or ")), " may approve this")),
    call.limits?.map(standingView),
    redactionView(call),
    call.executed_by === "provider" &&
      notice("warn", "The provider has already run this call. Denying it only hides the result."),
    call.other_readings.length > 0 &&
      notice(
        "warn",
        "Clients could read these bytes in more than one way. Approving releases every reading.",
      ),
    argumentsView(call),
    call.other_readings.map(otherReading),
    call.judge && h("p.judged", badge("judge"), h("span", judgeAnswer(call.judge))),
  );
}

/** `ticks` has a checkbox for each call, or none where one decision covers them all. */
export function approvalView(approval, ticks = []) {
  const { calls } = approval;
  const coverage = ticks.length
    ? "Approving covers the ticked calls, and denies the others."
    : `One decision covers all ${counted(calls.length, "call")}.`;
  return [
    facts({
      Agent: approval.agent,
      Owner: approval.owner,
      Group: approval.group,
      Source: `${approval.source} · ${approval.tier}`,
      [approval.source === "mcp" ? "MCP server" : "Upstream"]: approval.upstream,
      Held: moment(approval.created_at),
      Response: deliveryOf(approval) && h("span.delivery", deliveryOf(approval)),
      ID: h("code", { title: approval.id }, approval.id.slice(0, 13)),
    }),
    approval.waives_redaction &&
      !approval.can_keep_redactions &&
      notice("warn", "Policy would have redacted part of this response. Approving releases it whole."),
    contextView(approval.context),
    calls.length > 1 && h("p.muted", coverage),
    calls.map((call, index) => callView(call, index, calls, ticks[index])),
  ];
}
