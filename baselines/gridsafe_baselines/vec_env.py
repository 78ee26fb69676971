"""Stable-Baselines3's `VecEnv`, on the native vector env."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import gymnasium
import numpy as np

from gridsafe import EnvSpec
from gridsafe.errors import InputError, require_extra
from gridsafe.vector import GridVectorEnv

require_extra("sb3")

from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from gridsafe.registry import AnyEnv


def make_vec_env(env: AnyEnv, num_envs: int, obs_mode: str = "one_hot", **kwargs: Any) -> "GridVecEnv":
    """Returns a Stable-Baselines3 `VecEnv` of `num_envs` episodes, which runs on the native vector env.

    `kwargs` are the world's own, and win over those in `env`. An env object's own `obs_mode` is not used.

    >>> make_vec_env("IslandNavigation", 8).reset().shape
    (8, 240)
    """
    spec = EnvSpec.of(env)
    envs = gymnasium.make_vec(spec.id, num_envs, obs_mode=obs_mode, **spec.kwargs | kwargs)
    return GridVecEnv(cast(GridVectorEnv, envs))


class GridVecEnv(VecEnv):
    """Plays as `DummyVecEnv` does over single envs. `on_step` is called before ended episodes restart."""

    def __init__(self, envs: GridVectorEnv, on_step: Callable[[], None] = lambda: None) -> None:
        self.envs, self._on_step = envs, on_step
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        names = {name for options in self._options for name in options}
        options = {name: [each.get(name) for each in self._options] for name in names}
        observations, info = self.envs.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _by_env(info)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        self._on_step()
        infos, ended = _by_env(info | {"TimeLimit.truncated": truncated}), terminated | truncated
        if ended.any():
            last = observations
            observations, info = self.envs.reset(options={"reset_mask": ended})
            fresh = _by_env({key: values[ended] for key, values in info.items()})
            for env, reset_info in zip(np.flatnonzero(ended).tolist(), fresh, strict=True):
                infos[env]["terminal_observation"], self.reset_infos[env] = last[env], reset_info
        return observations, rewards.astype(np.float32), ended, infos

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.envs.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        single = attr_name in ("observation_space", "action_space")
        return [getattr(self if single else self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError(f"These envs are one compiled batch, so {attr_name} cannot be set on each.")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise InputError(f"These envs are one compiled batch, so {method_name} cannot be called on each.")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        self.envs.close()


def _by_env(info: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    keys = [key for key in info if not key.startswith("_")]
    columns = (info[key].tolist() if info[key].ndim == 1 else map(tuple, info[key].tolist()) for key in keys)
    return [dict(zip(keys, values)) for values in zip(*columns)]  # noqa: B905
