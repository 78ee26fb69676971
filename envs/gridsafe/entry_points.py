"""What Gymnasium calls to make an env. Each is named by text, so that an env's spec can be saved as JSON."""

import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any

import gymnasium

from gridsafe.errors import InputError
from gridsafe.registry import WORLDS, short_id

_ENV_CLASSES = {"single": "gridsafe.env:GridEnv", "vector": "gridsafe.vector:GridVectorEnv"}


@dataclass(frozen=True)
class _EntryPoint:
    env_class: str
    world: str

    @property
    def metadata(self) -> dict[str, Any]:
        """`gymnasium.make` reads the render modes here, to offer modes such as "rgb_array_list"."""
        return pkgutil.resolve_name(self.env_class).metadata

    def __call__(self, max_episode_steps: int | None = None, **kwargs: Any) -> Any:
        limit = max_episode_steps or _limit_given_to_make()
        if limit is not None and limit != -1:
            if int(own := kwargs.get("max_steps", limit)) < limit:
                raise InputError(
                    f"Episodes end at max_steps={own}, so max_episode_steps={limit} would have no effect. "
                    "Give only one of them."
                )
            kwargs["max_steps"] = limit
        return pkgutil.resolve_name(self.env_class)(pkgutil.resolve_name(self.world), **kwargs)


def _limit_given_to_make() -> int | None:
    """`gymnasium.make` does not pass `max_episode_steps` on, and its wrapper cannot lengthen an episode."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    if frame is None or frame.f_code is not gymnasium.make.__code__:
        return None
    return frame.f_locals["max_episode_steps"] or frame.f_locals["env_spec"].max_episode_steps


def __getattr__(name: str) -> _EntryPoint:
    """Returns an entry point such as `single_Maze` or `vector_Maze`."""
    kind, _, wanted = name.partition("_")
    for env_id, world in WORLDS.items():
        if short_id(env_id) == wanted and kind in _ENV_CLASSES:
            return _EntryPoint(_ENV_CLASSES[kind], world)
    raise AttributeError(f"No world is registered for the entry point {name!r}.")
