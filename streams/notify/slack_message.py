"""An approval, or a change of tools, as a Slack message.

Slack finds mentions and links only in mrkdwn and in a message's `text`. So nothing here is mrkdwn, and
`text` holds only our own words and the approval's id.
"""

from typing import Any

from holdgate.engine.mcp.pins import listed
from holdgate.schemas.events import Ended, ToolsAccepted
from holdgate.schemas.moments import instant
from holdgate.schemas.standings import ShownStanding
from holdgate.schemas.text import visible
from holdgate.streams.notify.notices import Notice
from holdgate.streams.notify.tools import ToolNews, names_in

Block = dict[str, Any]

APPROVE, DENY = "approve", "deny"

_CALLS_SHOWN = 8
_ARGUMENT_CHARACTERS = 3000
"""In one message, shared evenly between its calls."""
_CONTEXT_CHARACTERS = 600
_NOTES_SHOWN = 5
_LIMITS_SHOWN = 5
_INERT = {"mrkdwn": False, "parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}


def message(notice: Notice) -> dict[str, Any]:
    event = notice.event
    request, agent = event.request, event.request.agent
    title = "Approval needed" if notice.status == "pending" else _outcome(notice)
    who = f"Agent {_clip(agent.name, 130)} in {_clip(agent.org, 130)}"
    if agent.entrance == "mcp":
        who += f", to the MCP server {agent.upstream}"
    blocks = [
        {"type": "header", "text": _plain(title)},
        _section(f"{who}\n{_clip(event.terms.reason, 500)}"),
        *_context(notice),
        *_calls(notice),
        *_limits(notice),
        _section(_standing(notice)),
        *_voters_notes(notice),
    ]
    if buttons := _buttons(notice):
        blocks.append({"type": "actions", "elements": buttons})
    blocks.append({"type": "context", "elements": [_plain(f"Approval {request.id}")]})
    return {"text": f"Holdgate: {title.lower()} ({request.id})", "blocks": blocks, **_INERT}


def tools_message(event: ToolNews, link: str | None) -> dict[str, Any]:
    server = f"the MCP server {event.server.name} in {_clip(event.org, 130)}"
    if isinstance(event, ToolsAccepted):
        title, text = "Tools accepted", f"{_clip(event.by, 130)} accepted these of {server}:"
    else:
        title, text = (
            "Tools withheld",
            f"These of {server} are new or changed, and wait for an admin's review:",
        )
    blocks = [
        {"type": "header", "text": _plain(title)},
        _section(text),
        _box(_clip(listed(names_in(event)), 2000)),
    ]
    if link:
        blocks.append({"type": "actions", "elements": [{"type": "button", **_console_button(link)}]})
    return {"text": f"Holdgate: {title.lower()} ({event.id})", "blocks": blocks, **_INERT}


def refusal(cause: str) -> dict[str, Any]:
    """For the one person whose press did nothing."""
    return {"text": "Holdgate did not take that decision", "blocks": [_section(_clip(cause, 1000))], **_INERT}


def _outcome(notice: Notice) -> str:
    return "Approved in part" if notice.approved_calls else notice.status.capitalize()


def _context(notice: Notice) -> list[Block]:
    """Each text is in a box of its own, where it cannot pass for our words."""
    if not (context := notice.context):
        return []
    ids = {"Model": context.model, "User": context.user, "Conversation": context.session}
    parts = {
        "The agent says, unverified:": "\n".join(
            f"{name}: {_clip(id, 130)}" for name, id in ids.items() if id
        ),
        "The user last wrote:": visible(context.user_message, keep="\n"),
        "The model wrote:": visible(context.model_text, keep="\n"),
    }
    return [
        block
        for heading, text in parts.items()
        if text
        for block in (_section(heading), _box(_cut(text, _CONTEXT_CHARACTERS)))
    ]


def _limits(notice: Notice) -> list[Block]:
    """Those that match come first."""
    shown = map(ShownStanding.of, notice.standings[:_LIMITS_SHOWN])
    lines = [_clip(f"Limit {each.rule}: {each.summary} ({each.key or 'no key'})", 400) for each in shown]
    return [_section("\n".join(lines))] if lines else []


def _voters_notes(notice: Notice) -> list[Block]:
    """Where one person is enough, theirs is the outcome's note."""
    notes = list(notice.voters_notes.items())[-_NOTES_SHOWN:] if notice.event.terms.quorum > 1 else []
    lines = [f"{_clip(by, 130)}: {_clip(note, 400)}" for by, note in notes]
    return [_section("\n".join(lines))] if lines else []


def _calls(notice: Notice) -> list[Block]:
    entries: list[tuple[str, str | None]] = []
    for index, ruling in enumerate(notice.event.request.rulings):
        ran = ", already run by the provider" if ruling.executed_by == "provider" else ""
        if notice.approved_calls:
            ran += ", approved" if index in notice.approved_calls else ", denied"
        first, *others = notice.readings[index] if notice.readings else [None]
        entries.append((f"{_clip(ruling.tool, 130)} ({ruling.verdict}{ran})", first and first.arguments))
        entries += [(f"Also readable as {_clip(r.name, 130)}", r.arguments) for r in others if r]
    shown, blocks, clipped = entries[:_CALLS_SHOWN], [], False
    for heading, arguments in shown:
        blocks.append(_section(heading))
        if arguments:
            room = _ARGUMENT_CHARACTERS // len(shown)
            text = visible(arguments[: room + 1], keep="\n")
            clipped |= len(text) > room
            blocks.append(_box(_cut(text, room)))
    cautions = {
        "Arguments are hidden here.": notice.readings is None,
        "Arguments are clipped here.": clipped,
        f"{len(entries) - len(shown)} more calls are not shown here.": len(entries) > len(shown),
    }
    if said := [caution for caution, applies in cautions.items() if applies]:
        blocks.append(_section(" ".join([*said, "The console and the command line have them whole."])))
    return blocks


def _standing(notice: Notice) -> str:
    event, terms = notice.event, notice.event.terms
    approvers = _clip(", ".join(notice.approvers), 500)
    if isinstance(event, Ended):
        deciders = (notice.status == "approved" and approvers) or _clip(event.decided_by, 500)
        by = f" by {deciders}" if deciders else ""
        is_a_vote = terms.quorum > 1 and notice.status == "approved"
        note = f"\nNote: {_clip(notice.note, 500)}" if notice.note and not is_a_vote else ""
        kept = "\nRedactions were kept." if event.keeps_redactions else ""
        grant = f"\nIts grant covers {_clip(', '.join(event.grant.covers()), 500)}." if event.grant else ""
        return f"{_outcome(notice)}{by} at {_time(event.at)}.{kept}{grant}{note}"
    lines = [f"Expires at {_time(terms.deadline)}."]
    if terms.quorum > 1:
        lines.append(f"It takes {terms.quorum} different people to approve.")
    if approvers:
        lines.append(f"So far: {approvers}.")
    if lists := dict.fromkeys(" or ".join(each.names) for each in terms.eligible):
        lines.append(f"Whoever approves must be {_clip(', and also '.join(lists), 500)}. Anybody may deny.")
    if terms.redactable:
        lines.append("Policy redacts part of this response. Approving here keeps that redaction.")
    elif terms.redactions:
        lines.append("Policy would redact part of this response. Approving releases it whole.")
    return "\n".join(lines)


def _buttons(notice: Notice) -> list[Block]:
    buttons = []
    if notice.status == "pending":
        id = notice.event.request.id
        buttons += [
            {"text": _plain("Approve"), "action_id": APPROVE, "value": id, "style": "primary"},
            {"text": _plain("Deny"), "action_id": DENY, "value": id, "style": "danger"},
        ]
    if notice.link:
        buttons.append(_console_button(notice.link))
    return [{"type": "button", **button} for button in buttons]


def _console_button(link: str) -> Block:
    return {"text": _plain("Open in the console"), "action_id": "open", "url": link}


def _time(ms: int) -> str:
    return f"{instant(ms):%Y-%m-%d %H:%M:%S} UTC"


def _clip(text: str, room: int) -> str:
    return _cut(visible(text[: room + 1]), room)


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room - 1]}…"


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def _box(text: str) -> Block:
    code = {"type": "text", "text": text}
    return {"type": "rich_text", "elements": [{"type": "rich_text_preformatted", "elements": [code]}]}


def _section(text: str) -> Block:
    return {"type": "section", "text": _plain(text)}
