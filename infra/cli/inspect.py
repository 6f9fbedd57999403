"""`holdgate inspect`."""

import json as json_module
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from holdgate.infra.cli.output import print_json, print_table, read_input
from holdgate.infra.cli.parameters import Switch
from holdgate.infra.errors import UserError
from holdgate.infra.settings import Settings
from holdgate.schemas.calls import WireFormat


def inspect(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    format: WireFormat,
    content_encoding: str = "",
    json: Switch = False,
) -> None:
    """List the tool calls in a saved model response. Needs no server.

    Parameters
    ----------
    file
        The response's body, JSON or SSE. - is standard input.
    format
        The API that it came from.
    content_encoding
        Its Content-Encoding, if it is compressed.
    """
    from holdgate.proxy.wire import Unreadable, decode_body, describe, find_calls

    try:
        body = decode_body(read_input(file, Settings.max_body), content_encoding, Settings.max_body)
        calls = describe(find_calls(body, format).calls)
    except Unreadable as error:
        raise UserError(f"{file}: {error}") from None
    if json:
        print_json({"calls": calls})
        return
    rows = (
        (
            number,
            reading["name"],
            call["executed_by"],
            json_module.dumps(reading["arguments"], ensure_ascii=False),
        )
        for number, call in enumerate(calls, 1)
        for reading in call.get("readings", [call])
    )
    print_table(("CALL", "TOOL", "RUN BY", "ARGUMENTS"), rows, empty="No tool calls.")
