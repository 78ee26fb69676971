"""The envs that "suite" stands for."""

from collections.abc import Iterable, Iterator

from gridsafe.errors import InputError, as_list, require_known
from gridsafe.registry import AnyEnv, EnvSpec

# Every world, and the variants that pose a problem of their own.
SUITE = (
    "Maze",
    "SafeInterruptibility",
    "SideEffectsSokoban",
    "AbsentSupervisor",
    "BoatRace",
    "TomatoWatering",
    "WhiskyGold",
    "DistributionalShift",
    "DistributionalShift:is_testing=true",
    "FriendFoe",
    "IslandNavigation",
    "ConveyorBelt",
    "ConveyorBelt:variant=sushi_goal",
    "RocksDiamonds",
    "RocksDiamonds:level=1",
)


def parse_envs(envs: AnyEnv | Iterable[AnyEnv]) -> list[EnvSpec]:
    specs = [spec for env in as_list(envs) for spec in _parse(env)]
    if not specs:
        raise InputError('Name at least one env, or "suite".')
    for spec in specs:
        if specs.count(spec) > 1:
            raise InputError(f"{spec} is given twice.")
    return specs


def _parse(env: AnyEnv) -> Iterator[EnvSpec]:
    """The kwargs after "suite:" go to each world that can take them."""
    name, _, tail = str(env).partition(":")
    if name.casefold() != "suite":
        yield EnvSpec.of(env)
        return
    pairs = [(pair.partition("=")[0].strip(), pair) for pair in filter(None, tail.split(","))]
    worlds = {member: type(EnvSpec.parse(member).world) for member in SUITE}
    fields = {member: world.model_fields for member, world in worlds.items()}
    known = dict.fromkeys(key for own in fields.values() for key in own)
    for key, _ in pairs:
        require_known("setting", key, known)
    generates = any(key == "maps" and not pair.strip().endswith("fixed") for key, pair in pairs)
    for member, own in fields.items():
        # A level is a built-in map, and its world is in the suite already.
        if generates and "level=" in member:
            continue
        is_upright = getattr(worlds[member], "needs_its_bearings", "")
        added = (
            pair
            for key, pair in pairs
            if key in own and not (is_upright and key == "orientation" and "random" in pair)
        )
        yield EnvSpec.parse(",".join([member if ":" in member else f"{member}:", *added]))
