"""What lies behind the ruling on one call, for the judge, grants and checks."""

from holdgate.engine.policy.outcomes import Outcome
from holdgate.engine.tools import Classification, classify
from holdgate.schemas.calls import Call
from holdgate.schemas.policy import ASKING


class Assessment:
    __slots__ = ("_call", "_classifications", "_cwd", "said")

    def __init__(
        self, call: Call, cwd: str, said: list[tuple[str, Outcome]], classifications: list[Classification]
    ) -> None:
        """`classifications` is empty where the verdict needed none."""
        self.said = said
        """Each outcome that is enforced, with the type of the part that it is for. Never change it."""
        self._call = call
        self._cwd = cwd
        self._classifications = classifications

    @property
    def classifications(self) -> list[Classification]:
        """One for each reading."""
        if not self._classifications:
            call = self._call
            self._classifications = [
                classify(reading, self._cwd, call.namespace) for reading in call.readings
            ]
        return self._classifications

    def asks(self) -> list[tuple[str, Outcome]]:
        return [(tool_type, outcome) for tool_type, outcome in self.said if outcome.verdict in ASKING]

    def is_covered(self) -> bool:
        """Whether a rule or a default certainly took every part."""
        taken = {tool_type for tool_type, outcome in self.said if not outcome.unreadable}
        return all(part.type in taken for each in self.classifications for part in each.parts)
