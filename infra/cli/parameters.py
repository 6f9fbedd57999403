"""Kinds of parameter that several commands take."""

from typing import Annotated, Literal

from cyclopts import Parameter

Switch = Annotated[bool, Parameter(negative="")]
Tier = Literal["interactive", "subagent", "background", "api"]
"""Apart from the schemas' own, whose module would load pydantic at every start."""
