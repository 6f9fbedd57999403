"""How far people have agreed with the judge's allow, for one tool type in one org."""

from dataclasses import dataclass

WARM_AFTER = 5
VETO_FROM = 2
VETO_OVER_PERCENT = 5


@dataclass(slots=True)
class Trust:
    agreed: int = 0
    overruled: int = 0

    @property
    def warm(self) -> bool:
        return self.agreed >= WARM_AFTER

    @property
    def vetoed(self) -> bool:
        return self.overruled >= VETO_FROM and 100 * self.overruled > VETO_OVER_PERCENT * self.agreed
