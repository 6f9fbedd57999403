"""Each fuzz target, once over its seeds. This needs no atheris."""

from importlib import import_module

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_target_holds_on_its_seeds(name):
    target = import_module(f"tests.fuzz.{name}")
    seeds = target.seeds()
    assert seeds and target.WORDS
    for seed in seeds:
        target.check(seed)
