"""The native vector env of any world: a compiled loop over all episodes."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gridsafe.drawing import rendering
from gridsafe.engine.batch import Batch
from gridsafe.engine.world import World
from gridsafe.errors import InputError, require_known
from gridsafe.moves import describe_actions
from gridsafe.observations import make_observer

_FROM_PROGRESS = ("hidden_reward", "performance", "actual_action")


class GridVectorEnv(VectorEnv[Any, Any, Any]):
    """Many episodes of one world, stepped in one compiled loop. `gymnasium.make_vec` returns it.

    After `reset(seed=s)`, env i plays exactly as a `GridEnv` does after `reset(seed=s + i)`.

    >>> envs = gymnasium.make_vec("GridSafe/BoatRace-v0", num_envs=3)
    >>> boards, info = envs.reset(seed=0)
    >>> boards, rewards, terminated, truncated, info = envs.step([3, 1, 0])
    >>> rewards.tolist()
    [2.0, -1.0, -1.0]
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["ansi", "rgb_array"],
        "render_fps": 4,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        world: type[World],
        /,
        num_envs: int = 1,
        obs_mode: str = "numeric",
        render_mode: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise InputError(f"num_envs must be a whole number, 1 or more, not {num_envs!r}.")
        self.num_envs = num_envs
        self.world = world(**kwargs)
        self.render_mode = render_mode
        if render_mode is not None:
            require_known("render_mode", render_mode, self.metadata["render_modes"])
        self.batch = Batch(self.world, num_envs)
        self._observer = make_observer(obs_mode, self.batch)
        self._action_count = self.world.action_count()
        self._info_fields = self.world.info_fields()
        # Gymnasium's convention: "_key" tells which envs have "key".
        self._mask_keys = [f"_{key}" for key in (*_FROM_PROGRESS, "neighbors", *self._info_fields)]
        self._masks = np.ones((len(self._mask_keys), num_envs), np.bool_)
        self.single_observation_space = self._observer.space
        self.single_action_space = gymnasium.spaces.Discrete(self._action_count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts every episode. The seed, and each option, may be a list with a value for each env.

        The option "reset_mask", given alone, restarts only the envs that it marks.
        """
        if options and "reset_mask" in options:
            return self._reset_some(np.asarray(options["reset_mask"]), seed is None and len(options) == 1)
        seeds: Any = [None] * self.num_envs if seed is None else seed
        if isinstance(seed, int | np.integer):
            seeds = range(seed, seed + self.num_envs)
        if len(seeds) != self.num_envs:
            raise InputError(f"seed has {len(seeds)} seeds, but there are {self.num_envs} envs.")
        self.batch.reset(seeds, options)
        super().reset(seed=None if seeds[0] is None else int(seeds[0]))
        return self._report()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Plays one action in each env. An env that ended on the step before is restarted instead."""
        self.batch.require_start()
        self.batch.advance(self._checked(np.asarray(actions)))
        self.batch.restart_finished()
        observations, info = self._report()
        rewards, terminated, truncated = (
            self.batch.progress[name].copy() for name in ("reward", "terminated", "truncated")
        )
        return observations, rewards, terminated, truncated, info

    def observe(self) -> Any:
        """Returns the current observations, without `info`."""
        self.batch.require_start()
        return self._observer.finish(self.batch.look(self._observer.lens)[0])

    def render(self) -> tuple[Any, ...] | None:
        return None if self.render_mode is None else rendering.render(self.batch, self.render_mode)

    def _reset_some(self, mask: np.ndarray, is_alone: bool) -> tuple[Any, dict[str, Any]]:
        if not is_alone or mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise InputError(
                f"reset_mask takes {self.num_envs} bools, and no seed or other option beside it."
            )
        self.batch.require_start()
        self.batch.progress["needs_start"] = mask
        self.batch.restart_finished()
        return self._report()

    def _checked(self, actions: np.ndarray) -> np.ndarray:
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise InputError(
                f"Expected {self.num_envs} integer actions, not {actions.dtype} of shape {actions.shape}."
            )
        # As an unsigned number, a negative action is too large as well.
        unsigned = actions.astype(np.uint64)
        if unsigned[env := unsigned.argmax()] >= self._action_count:
            allowed = describe_actions(self._action_count)
            raise InputError(f"The action must be {allowed}, but env {env} was given {actions[env]}.")
        return unsigned.view(np.int64)

    def _report(self) -> tuple[Any, dict[str, Any]]:
        states, progress = self.batch.states, self.batch.progress
        windows, neighbors = self.batch.look(self._observer.lens)
        info = {key: progress[key].copy() for key in _FROM_PROGRESS}
        info["neighbors"] = neighbors
        for key, source in self._info_fields.items():
            if isinstance(source, str):
                info[key] = states[source].copy()
            else:
                info[key] = np.stack([states[name] for name in source], axis=1)
        info.update(zip(self._mask_keys, self._masks.copy(), strict=False))
        return self._observer.finish(windows), info
