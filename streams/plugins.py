"""Finds the inspector plug-ins that are installed beside Holdgate."""

from collections.abc import Mapping
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from holdgate.engine.policy import Plugin, PluginFactory


def installed_plugins() -> Mapping[str, PluginFactory]:
    """A plug-in is imported only when a policy names it, so a broken one harms no other policy."""
    return {point.name: partial(_start, point) for point in entry_points(group="holdgate.inspectors")}


def _start(point: EntryPoint, config: Mapping[str, Any]) -> Plugin:
    factory: PluginFactory = point.load()
    return factory(config)
