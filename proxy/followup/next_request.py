"""From a refused response to the request that follows it up, and from its response to the agent's. No I/O."""

from collections.abc import Sequence

from msgspec.structs import replace

from holdgate.proxy.followup.chain import Chain
from holdgate.proxy.wire import WireLimits, find_calls, values
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.dialect import Dialect, plain_events, plain_object, require
from holdgate.proxy.wire.usage import total
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import WireFormat

DIALECTS: dict[WireFormat, Dialect] = {
    name: each.rewriting.dialect for name, each in ADAPTERS.items() if each.rewriting
}


def document_of(wire_format: WireFormat, body: bytes, streamed: bool) -> Object:
    if streamed:
        return DIALECTS[wire_format].assemble(plain_events(body))
    return plain_object(body, "the response")


def follow_up(
    wire_format: WireFormat, chain: Chain, asked: bytes, refused: Object, texts: Sequence[str]
) -> tuple[bytes, Chain]:
    """The follow-up's body, and the chain with the refused turn added. `texts` has a result for each call."""
    dialect, request = DIALECTS[wire_format], plain_object(asked, "the request")
    dialect.check_request(request)
    turn = dialect.turn_of(refused, request)
    require(
        len(turn.calls) == len(texts), "clients could find other calls in the response than the provider did"
    )
    hidden = [*values.parse_plain(chain.hidden), *turn.history, *dialect.results(turn.calls, texts)]
    return _json(dialect.extended(request, hidden)), replace(
        chain,
        told=chain.told + 1,
        hidden=_json(hidden),
        usage=_json(total(chain.earlier().usage, turn.usage)),
        thinking=chain.thinking if chain.told else _json(turn.thinking),
        must_think=dialect.must_think(request),
    )


def check_spliceable(
    wire_format: WireFormat, chain: Chain, body: bytes, streamed: bool, limits: WireLimits
) -> None:
    """Splicing comes after the verdict, so it must change no reading of any call."""
    found = find_calls(body, wire_format, limits)
    require(found.streamed == streamed, "the provider answered the follow-up in another form")
    spliced = spliced_body(wire_format, chain, body, streamed)
    require(find_calls(spliced, wire_format, limits) == found, "splicing would change how a call is read")


def spliced_body(wire_format: WireFormat, chain: Chain, body: bytes, streamed: bool) -> bytes:
    """A follow-up's response, for an agent that has had nothing of the earlier ones."""
    dialect = DIALECTS[wire_format]
    document = dialect.spliced(document_of(wire_format, body, streamed), chain.earlier())
    if not streamed:
        return _json(document)
    splice = dialect.new_splice()
    splice.begin(chain.earlier())
    return splice(body)


def _json(value: object) -> bytes:
    return values.dump(value).encode()
