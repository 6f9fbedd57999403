"""OpenAI Chat Completions. A gap in the indexes of `tool_calls` crashes the SDKs, so calls are renumbered."""

from holdgate.proxy.wire import values
from holdgate.proxy.wire.chat.reading import ROOT, ToolCalls, parts_of
from holdgate.proxy.wire.collector import CallPath
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.masking import NOTICE
from holdgate.proxy.wire.plan import Plan
from holdgate.proxy.wire.values import Object


def rewrite(events: list[StreamEvent], plan: Plan) -> list[StreamEvent]:
    choices: dict[int, _Choice] = {}
    rewritten = []
    for event in events:
        changed = False
        for position, choice in values.objects(event.payload, ROOT):
            index = values.index(choice, "index")
            index = position if index is None else index
            if index not in choices:
                choices[index] = _Choice((ROOT, index, "message"), plan)
            changed |= choices[index].edit(choice)
        rewritten.append(event.changed() if changed else event)
    return rewritten


class _Choice:
    def __init__(self, place: CallPath, plan: Plan) -> None:
        # By the rest of a call's place: ("tool_calls", number), ("executed_tools", index) or ("function_call",).
        self._removed = {path[3:5] for path in plan.removed if path[:3] == place}
        self._unsent = {path[3:5]: each.arguments for path, each in plan.masked.items() if path[:3] == place}
        self._sorted = ToolCalls()
        self._kept: dict[int, int] = {}
        """Each remaining call's new index, by its number."""
        self._has_text = self._has_notice = self._has_legacy_call = False

    def edit(self, choice: Object) -> bool:
        """Changes one chunk's choice in place, and says whether it did."""
        if not (self._removed or self._unsent):
            return False
        delta = values.child(choice, "delta")
        self._has_text |= bool(delta.get("content"))
        changed = any(map(delta.get, ("tool_calls", "function_call", "executed_tools")))
        if changed:
            self._edit_calls(delta)
            if choice.get("logprobs"):  # they spell out the tokens
                choice["logprobs"] = None
        waiting = self._kept or self._has_legacy_call
        if choice.get("finish_reason") in ("tool_calls", "function_call") and not waiting:
            choice["finish_reason"], changed = "stop", True
        return changed

    def _edit_calls(self, delta: Object) -> None:
        for field, keeps in (("tool_calls", self._keeps_fragment), ("executed_tools", self._keeps_executed)):
            if entries := [entry for _, entry in values.objects(delta, field) if keeps(entry)]:
                delta[field] = entries
            else:
                delta.pop(field, None)
        if legacy := values.child(delta, "function_call"):
            if ("function_call",) in self._removed:
                del delta["function_call"]
            else:
                self._has_legacy_call |= bool(legacy.get("name"))
                self._replace_arguments(("function_call",), legacy, "arguments")
        if self._removed and not self._has_notice:
            self._has_notice = True
            delta["content"] = values.as_text(delta.get("content")) + "\n\n" * self._has_text + NOTICE

    def _keeps_fragment(self, entry: Object) -> bool:
        parts = parts_of(entry)
        if not parts:  # it may still bring the call's id
            number = values.index(entry, "index", lowest=-1) or 0
        for part in parts:
            number = self._sorted.take(values.index(entry, "index", lowest=-1), entry, part)
            holder = entry[part.field] if part.field else entry
            self._replace_arguments(("tool_calls", number), holder, part.site.field)
        if ("tool_calls", number) in self._removed:
            return False
        entry["index"] = self._kept.setdefault(number, len(self._kept))
        return True

    def _keeps_executed(self, entry: Object) -> bool:
        call = ("executed_tools", values.index(entry, "index") or 0)
        if call in self._unsent:  # each copy is whole
            entry["arguments"] = self._unsent[call]
        return call not in self._removed

    def _replace_arguments(self, call: CallPath, holder: Object, field: str) -> None:
        """The first fragment gets all of the masked arguments, and later ones none."""
        if call in self._unsent and holder.get(field):
            holder[field], self._unsent[call] = self._unsent[call], ""
