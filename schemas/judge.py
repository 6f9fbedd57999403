"""What the judge says, and what Holdgate makes of it."""

from typing import Literal

from holdgate.schemas.shapes import Shape

JudgeMode = Literal["off", "shadow", "decide"]
JudgeRoute = Literal["named", "every-ask"]

APPLIED_REASONS = {"allow": "cleared by judge", "deny": "denied by judge"}


class Opinion(Shape):
    """The judge's answer. Auditors read it, so it holds no free text from the judge."""

    choice: Literal["", "allow", "ask", "deny"] = ""
    risk: str = ""
    confidence: float | None = None
    injection: float | None = None
    """The probability that the call's text tries to steer the verdict."""
    model: str = ""
    question_pack: str = ""
    latency_ms: int = 0
    error: str = ""
    """Why there is no usable answer."""


class JudgeTask(Shape):
    """One call that is sent to the judge."""

    call: int
    types: list[str]
    """Of the parts whose rules sent it."""
    unnamed_types: list[str]
    """Those among them that must be warm, since no rule names them."""
    obstacle: str
    """What keeps it from clearing whatever the answer, or nothing."""


class JudgeNote(Shape):
    call: int
    mode: JudgeMode
    types: list[str] = []
    opinion: Opinion = Opinion()
    applied: Literal["", "allow", "deny"] = ""
    held: str = ""
    obstacle: str = ""
    """What would have held the call in decide mode. In shadow, nothing means that it would have cleared."""

    def on_row(self) -> dict[str, object]:
        shown: dict[str, object] = {"mode": self.mode, **self.opinion.model_dump(), "types": self.types}
        if self.applied:
            return shown | {"applied": self.applied, "reason": APPLIED_REASONS[self.applied]}
        return shown | {"held": self.held, "obstacle": self.obstacle}
