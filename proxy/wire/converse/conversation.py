"""What a Converse request declares and has done so far, and the words of the user and the model."""

from collections.abc import Iterator

from holdgate.proxy.wire.converse.reading import DELTA, ROOT
from holdgate.proxy.wire.lookup import objects_at, text_at
from holdgate.proxy.wire.values import Object


def tool_names(request: Object) -> Iterator[str]:
    for tool in objects_at(request, "toolConfig", "tools"):
        yield text_at(tool, "toolSpec", "name") or text_at(tool, "systemTool", "name")


def history(request: Object) -> Object:
    blocks = (
        block for message in objects_at(request, "messages") for block in objects_at(message, "content")
    )
    return {
        ROOT: {"message": {"content": [{"toolUse": each["toolUse"]} for each in blocks if "toolUse" in each]}}
    }


def user_message(request: Object) -> str:
    for message in reversed(objects_at(request, "messages")):
        if message.get("role") == "user" and (text := _text_of(objects_at(message, "content"))):
            return text
    return ""


def text_in(payload: Object) -> str:
    streamed = text_at(payload, "delta", "text") or text_at(payload, DELTA, "delta", "text")
    return streamed or _text_of(objects_at(payload, ROOT, "message", "content"))


def _text_of(blocks: list[Object]) -> str:
    return "\n".join(filter(None, (text_at(block, "text") for block in blocks)))
