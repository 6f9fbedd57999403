"""A held Messages stream as one JSON message. Claude Code asks for that after a stream breaks."""

from holdgate.proxy.http.exchange import Exchange
from holdgate.proxy.http.problems import unreadable
from holdgate.proxy.wire import Unreadable, WireLimits, find_calls, values
from holdgate.proxy.wire.anthropic.followup import assemble
from holdgate.proxy.wire.dialect import CannotFollowError, plain_events
from holdgate.schemas.calls import Call


def may_fall_back(exchange: Exchange) -> bool:
    """From any other client, a request that no longer asks for a stream is a new one."""
    is_claude_code = (exchange.header(b"user-agent") or b"").startswith(b"claude-cli/")
    return is_claude_code and exchange.path.endswith("/messages")


def as_message(stream: bytes, limits: WireLimits) -> bytes:
    """Raises RefusalError unless each of its calls reads only in ways in which the stream's was judged."""
    try:
        message = values.dump(assemble(plain_events(stream))).encode()
        judged, given = (find_calls(body, "anthropic", limits).calls for body in (stream, message))
    except (CannotFollowError, Unreadable) as error:
        raise unreadable(f"the held stream cannot be given as one message: {error}") from None
    if len(given) != len(judged) or not all(map(_reads_within, given, judged)):
        raise unreadable("the held stream would have other calls as one message")
    return message


def _reads_within(given: Call, judged: Call) -> bool:
    readings = {(each.name, values.canonical(each.arguments)) for each in judged.readings}
    return all((each.name, values.canonical(each.arguments)) in readings for each in given.readings)
