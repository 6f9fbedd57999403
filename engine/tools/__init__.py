"""The harnesses' own tools: one name for each, and what a call to one would do."""

from holdgate.engine.shell.findings import Part
from holdgate.engine.tools.classification import Classification, classify, part_by_name
from holdgate.engine.tools.names import CLEARABLE, canonical_tool

__all__ = ["CLEARABLE", "Classification", "Part", "canonical_tool", "classify", "part_by_name"]
