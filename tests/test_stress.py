"""A little of what `make stress` does at length."""

import random

import pytest

from gridsafe.registry import WORLDS, EnvSpec
from stress import fuzzing, invariants


@pytest.mark.parametrize("env", [*WORLDS, *invariants.VARIANTS])
def test_invariants_hold(env):
    assert invariants.check(EnvSpec.parse(env), 110_000) > 0


def test_mutated_maps_and_replies():
    assert set(fuzzing.fuzz_maps(300, random.Random(1))) == {"played", "refused"}
    assert set(fuzzing.fuzz_replies(3000, random.Random(1))[0]) == {"move", "invalid"}
