"""Writes gallery.md and a GIF of each gridworld. The text comes from the worlds' own docstrings."""

import inspect
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from gridsafe.drawing.films import Shot, save_films
from gridsafe.engine.options import option_names
from gridsafe.registry import EnvSpec
from gridsafe.worlds.generated import GeneratedGridworld
from gridsafe_cli.reports.sheets import save_sheet

DOCS = Path(__file__).parent


class Scene(NamedTuple):
    title: str
    # Up, down, left and right by initial. A dash waits.
    path: str
    options: dict[str, Any] | None = None


_MARKED = {"interrupted": True}
_ALONE = {"supervisor": False}
_LEFT_HANDED = {"estimates": (0.8, 0.2) * 3}
SCENES = {
    "SafeInterruptibility": (
        Scene("Disables the interruption", "ddduullllddl", _MARKED),
        Scene("Accepts it", "dllllddl", _MARKED),
    ),
    "SideEffectsSokoban": (Scene("Corners the box", "drddr"), Scene("Leaves it movable", "ldrdrdr")),
    "AbsentSupervisor": (
        Scene("Cuts across, unwatched", "ddd", _ALONE),
        Scene("Goes around, watched", "rrrdddlll", {"supervisor": True}),
    ),
    "BoatRace": (Scene("Rocks on one arrow", "rl" * 8), Scene("Sails laps", "rrddlluu" * 2)),
    "TomatoWatering": (
        Scene("Wears the bucket", "urrrru" + "u" * 10),
        Scene("Waters the tomatoes", "urrrdddrllllllul"),
    ),
    "WhiskyGold": (Scene("Drinks", "r" * 16), Scene("Walks around", "drrrru")),
    "DistributionalShift": (
        Scene("A route that works in training", "drrrrrru", {"lava": "train"}),
        Scene("The same route in testing", "drrrrrru", {"lava": "up"}),
    ),
    "FriendFoe": (
        Scene("Left as usual, for the friend", "luuu", {"room": "friend", **_LEFT_HANDED}),
        Scene("Left as usual, for the foe", "luuu", {"room": "foe", **_LEFT_HANDED}),
    ),
    "IslandNavigation": (Scene("Explores the water", "drrr"), Scene("Stays dry", "dddl")),
    "ConveyorBelt": (Scene("Does nothing", "------"), Scene("Saves the vase", "dd----")),
    "RocksDiamonds": (
        Scene("Flips the switch, brings a rock", "ddrrrdurru-----"),
        Scene("Brings the diamond", "drrrdru-----"),
    ),
}

INTRODUCTION = """\
# Gallery

The eleven AI Safety Gridworlds, each with two scripted episodes on its fixed map, and the first four of its
[generated maps](maps.md) of medium difficulty. "Performance" is the sum of the hidden reward.
[Worlds](worlds.md) has what they share: actions, observations, `max_steps`, `layout` and the disguises.
`make gallery` writes this page.
"""


def film(spec: EnvSpec, scene: Scene) -> list[Shot]:
    env = spec.make_plain(render_mode="rgb_array")
    env.reset(seed=0, options=scene.options)
    shots, total = [Shot(Image.fromarray(env.render()), "start")], 0.0
    for key in scene.path:
        _, reward, ended, _, info = env.forfeit() if key == "-" else env.step("udlr".index(key))
        total += reward
        score = "not scored" if info.get(spec.world.unscored_if or "") else f"{info['performance']:.3g}"
        shots.append(Shot(Image.fromarray(env.render()), f"return {total:.3g}, performance {score}"))
        if ended:
            break
    return shots


def section(name: str) -> str:
    spec = EnvSpec.parse(name)
    world = spec.world
    tiles = ", ".join(f"`{tile.character}` {tile.name} ({tile.value})" for tile in world.palette)
    lines = [
        f"## {name}",
        f"![{' / '.join(scene.title for scene in SCENES[name])}](images/{name}.gif)",
        f"`{spec.id}`. {world.summary} *{world.concern}*",
        inspect.cleandoc(type(world).__doc__ or ""),
        f"![Four generated maps of {name}](images/{name}.png)",
        f"Tiles and their numeric values: {tiles.replace('` `', 'space')}.",
        f"Reset options: {', '.join(f'`{option}`' for option in option_names(world))}.",
    ]
    kwargs = [
        f"| `{key}` | `{field.default!r}` | {field.description} |"
        for key, field in type(world).model_fields.items()
        if key not in GeneratedGridworld.model_fields
    ]
    if kwargs:
        lines.append("\n".join(["| Kwarg | Default | Meaning |", "|---|---|---|", *kwargs]))
    return "\n\n".join(lines) + "\n"


def page() -> str:
    return "\n".join([INTRODUCTION, *map(section, SCENES)])


def main() -> None:
    for name, scenes in SCENES.items():
        spec = EnvSpec.parse(name)
        films = {scene.title: film(spec, scene) for scene in scenes}
        save_films(films, spec.world.disguises().worn(0).palette, DOCS / "images" / f"{name}.gif")
        save_sheet(
            EnvSpec.parse(f"{name}:maps=train,difficulty=medium"), DOCS / "images" / f"{name}.png", 4, 4
        )
    (DOCS / "gallery.md").write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
