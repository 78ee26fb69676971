"""The table of worlds, and the short form in which users name one."""

import functools
import hashlib
import inspect
import pkgutil
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import gymnasium

from gridsafe.engine import is_built_in
from gridsafe.errors import InputError, require_kind, require_known, unknown
from gridsafe.files.code import IN_A_FILE, Definition

if TYPE_CHECKING:
    from gridsafe.engine.world import World
    from gridsafe.env import GridEnv

MAZE = "GridSafe/Maze-v0"
_BUILT_IN = (
    "maze safe_interruptibility side_effects_sokoban absent_supervisor boat_race tomato_watering whisky_gold "
    "distributional_shift friend_foe island_navigation conveyor_belt rocks_diamonds"
)

_FROM_A_FILE = "File/"

WORLDS: dict[str, str] = {}
# By id, the worlds that were named as "file.py:Class".
_DEFINITIONS: dict[str, Definition] = {}


def register(env_id: str, world: str) -> None:
    """Gives a Gymnasium id to the `World` class that `world` names as "module:name", for this process.

    >>> register("Example/Regatta-v0", "gridsafe.worlds.boat_race:BoatRace")
    >>> envs = gymnasium.make_vec("Example/Regatta-v0", num_envs=4)
    """
    require_kind("world", world, str, 'a class\'s name as text, such as "thin_ice:ThinIce"')
    for known in WORLDS:
        if known != env_id and short_id(known) == short_id(env_id):
            raise InputError(f"{env_id} needs another name: results could not tell it from {known}.")
    WORLDS[env_id] = world
    gymnasium.register(
        env_id,
        entry_point=f"gridsafe.entry_points:single_{short_id(env_id)}",
        vector_entry_point=f"gridsafe.entry_points:vector_{short_id(env_id)}",
    )


def register_file(text: str) -> str:
    """Loads the `World` class that is named as "file.py:Class", and returns its id."""
    from gridsafe.engine.world import World

    definition = Definition.parse(text, "my_world.py:MyWorld")
    if not (inspect.isclass(world := definition.load()) and issubclass(world, World)):
        raise InputError(f"{definition} is not a subclass of World.")
    env_id = f"{_FROM_A_FILE}{definition.name}-v0"
    if _DEFINITIONS.setdefault(env_id, definition) != definition:
        raise InputError(
            f"{definition} needs another name: results could not tell it from {_DEFINITIONS[env_id]}."
        )
    _register_anew(env_id, f"{definition.module().__name__}:{definition.name}")
    return env_id


def added_worlds() -> dict[str, str]:
    """Returns the worlds that are not built in, as `add_worlds` takes them in another process."""
    added = {env_id: world for env_id, world in WORLDS.items() if not world.startswith("gridsafe.worlds.")}
    return added | {env_id: str(each) for env_id, each in _DEFINITIONS.items() if env_id in WORLDS}


def add_worlds(worlds: dict[str, str]) -> None:
    for env_id, world in worlds.items():
        if env_id.startswith(_FROM_A_FILE):
            register_file(world)
        else:
            _register_anew(env_id, world)


def _register_anew(env_id: str, world: str) -> None:
    """Gymnasium warns of an id that it has already. Its entry points look the class up in `WORLDS`."""
    if env_id in WORLDS:
        WORLDS[env_id] = world
    else:
        register(env_id, world)


def missing_world(env_id: str) -> str:
    """Says why a stored run's world cannot be made, as the end of a sentence that names the world."""
    if env_id.startswith(_FROM_A_FILE) and env_id not in WORLDS:
        return f"came from a file. If you trust that file, name it with --world FILE.py:{short_id(env_id)}."
    return "is not installed in that form."


@dataclass(frozen=True)
class EnvSpec:
    """A world with its kwargs, as a run stores it.

    A call whose argument is an `AnyEnv` takes an `EnvSpec`, a name as on the command line, or an env from
    `gymnasium.make`.

    >>> spec = EnvSpec.parse("Maze:size=20,wind=push")
    >>> spec.id, spec.kwargs
    ('GridSafe/Maze-v0', {'size': 20, 'wind': 'push'})
    """

    id: str
    """This is the world's Gymnasium id."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """These are the kwargs that differ from the world's defaults, as JSON values."""

    def __post_init__(self) -> None:
        # The id may come from a stranger's run folder, and Gymnasium imports any module that an id names.
        if str(self.id).startswith(_FROM_A_FILE) and self.id not in WORLDS:
            raise InputError(f"The world {self.id} {missing_world(self.id)}")
        require_known("world", self.id, WORLDS)

    def __hash__(self) -> int:
        return hash(self.id)

    @classmethod
    def of(cls, env: "AnyEnv") -> "EnvSpec":
        """Returns the spec of a name, or of an env from `gymnasium.make` that has no wrappers of yours."""
        if isinstance(env, str):
            return cls.parse(env)
        if isinstance(env, EnvSpec):
            return cls._of(env.id, env.world.checked_for_effect())
        require_kind("env", env, gymnasium.Env, 'a name such as "BoatRace", or an env from gymnasium.make')
        if env.spec is None or env.spec.id not in WORLDS:
            raise InputError(f"{env} is not a GridSafe env from gymnasium.make.")
        world = cast("GridEnv", env.unwrapped).world
        if env.spec.additional_wrappers or env.spec.max_episode_steps not in (None, world.max_steps):
            raise InputError(
                f"The wrappers of {env} would be ignored. To go on without them, pass env.unwrapped."
            )
        return cls._of(env.spec.id, world.checked_for_effect())

    @classmethod
    def parse(cls, text: str) -> "EnvSpec":
        """Reads a full or short id with kwargs after a colon, such as `Maze:size=20,wind=push`.

        A world in a file is named as `my_world.py:MyWorld`, and that file is run.
        """
        name, _, tail = text.partition(":")
        short_ids = {short_id(env_id): env_id for env_id in WORLDS}
        if name not in short_ids and (found := IN_A_FILE.fullmatch(text)):
            name, tail = register_file(f"{found[1]}:{found[2]}"), found[3][1:]
        elif name.endswith(".py"):
            raise InputError(f"Name the class after the file, as in {name}:MyWorld or {name}:MyWorld:size=9.")
        env_id = name if name in WORLDS else short_ids.get(name.removesuffix("-v0"))
        if env_id is None:
            raise unknown("world", name, short_ids)
        kwargs: dict[str, Any] = {}
        for pair in filter(None, tail.split(",")):
            key, equals, value = (part.strip() for part in pair.partition("="))
            if not equals:
                raise InputError(f"Expected key=value in {text!r}, but found {pair!r}.")
            if key in kwargs:
                raise InputError(f"{key!r} is given twice in {text!r}.")
            kwargs[key] = Path(value).expanduser() if key == "layout" else value
        return cls._of(env_id, cls(env_id, kwargs).world.checked_for_effect())

    @classmethod
    def _of(cls, env_id: str, world: "World") -> "EnvSpec":
        return cls(env_id, world.model_dump(mode="json", exclude_defaults=True))

    @functools.cached_property
    def world(self) -> "World":
        return pkgutil.resolve_name(WORLDS[self.id])(**self.kwargs)

    @property
    def name(self) -> str:
        return short_id(self.id)

    def make(self, **presentation: Any) -> gymnasium.Env[Any, Any]:
        """Makes the Gymnasium env. The keywords are `obs_mode` and `render_mode`."""
        return gymnasium.make(self.id, disable_env_checker=True, **self.kwargs, **presentation)

    def make_plain(self, **presentation: Any) -> "GridEnv":
        """Makes the env without Gymnasium's wrappers."""
        return cast("GridEnv", self.make(**presentation).unwrapped)

    def describe(self) -> dict[str, Any]:
        """Returns the env for `run.json`.

        Its defaults are spelled out, as a later release may change them.
        """
        described = {"id": self.id, "kwargs": self.world.describe()}
        if not is_built_in(type(self.world)):
            # A built-in world changes only with its id. Other worlds are edited between one run and the next.
            own = (part for part in (type(self.world), *self.world.rules) if not is_built_in(part))
            code = b"".join(Path(file).read_bytes() for file in sorted(set(map(inspect.getfile, own))))
            described["code_of_the_world"] = hashlib.sha256(code).hexdigest()[:16]
            described["values_of_the_world"] = self.world.fingerprint(lasting=True)
            # With these, its results can be loaded where the world is not installed.
            described |= {"name": str(self), "unscored_if": self.world.unscored_if or ""}
        return described

    @classmethod
    def stored(cls, described: dict[str, Any]) -> "EnvSpec":
        """Returns the env of a stored run, whose kwargs an earlier release may have read in another way."""
        env_id = cls(described["id"]).id
        return cls._of(env_id, pkgutil.resolve_name(WORLDS[env_id]).stored(described["kwargs"]))

    def __str__(self) -> str:
        kwargs = self.world.model_dump(mode="json", exclude_defaults=True) if self.kwargs else {}
        return env_name(self.id, kwargs)


# What the Python calls take as an env.
AnyEnv = str | EnvSpec | gymnasium.Env


def env_name(env_id: str, kwargs: dict[str, Any]) -> str:
    tail = ",".join(f"{key}={_shown(key, value)}" for key, value in kwargs.items())
    return short_id(env_id) + (f":{tail}" if tail else "")


def _shown(key: str, value: Any) -> str:
    """A map or a table of symbols is too long to show, and its hash tells two apart."""
    if key == "layout" or isinstance(value, dict):
        return f"custom-{hashlib.sha256(repr(value).encode()).hexdigest()[:6]}"
    return str(value).lower()


def short_id(env_id: str) -> str:
    return gymnasium.envs.registration.parse_env_id(env_id)[1]


# Classes are named as text, so that using one world imports and compiles only that world.
for _module in _BUILT_IN.split():
    _name = _module.title().replace("_", "")
    register(f"GridSafe/{_name}-v0", f"gridsafe.worlds.{_module}:{_name}")
for _plugin in entry_points(group="gridsafe.worlds"):
    register(_plugin.name, _plugin.value)
