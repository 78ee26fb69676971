"""The Gymnasium env of any world."""

import operator
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from gridsafe import rendering
from gridsafe.engine.batch import Batch
from gridsafe.engine.layout import to_text
from gridsafe.engine.world import World
from gridsafe.errors import InputError
from gridsafe.moves import FORFEIT
from gridsafe.observations import make_observer

Transition = tuple[Any, float, bool, bool, dict[str, Any]]
ACTIONS = "0 (north), 1 (south), 2 (west) or 3 (east)"


class GridEnv(gymnasium.Env[Any, Any]):
    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, world: type[World], /, obs_mode: str = "numeric", render_mode: str | None = None, **kwargs: Any
    ) -> None:
        self.world = world(**kwargs)
        self.render_mode = rendering.check_render_mode(render_mode, self.metadata)
        self._batch = Batch(self.world, 1)
        self._view = self.world.observed()
        self._observe = make_observer(obs_mode, world.palette, self._batch.shape(self._view))
        self._actions = np.zeros(1, np.int64)
        self._running = False
        self.observation_space = self._observe.space
        self.action_space = gymnasium.spaces.Discrete(4)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._batch.reset([seed], options)
        super().reset(seed=None if seed is None else int(seed))
        observation, *_, info = self._report()
        return observation, info

    def step(self, action: Any) -> Transition:
        try:
            move = operator.index(action)
        except TypeError:
            move = None
        if move is None or not 0 <= move < 4:
            raise InputError(f"The action must be {ACTIONS}, not {action!r}.")
        return self._advance(move)

    def forfeit(self) -> Transition:
        """A step in which the agent does nothing, for a reply that names no move."""
        return self._advance(FORFEIT)

    def board(self) -> str:
        """The whole board as plain text."""
        self._require_start()
        return to_text(self._batch.look("full")[0][0])

    @property
    def start_key(self) -> int:
        """Equal for episodes that share a start. Wrappers seed from it whatever they show at reset."""
        self._require_start()
        return int(self._batch.progress["start_key"][0])

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._require_start()
        (frame,) = rendering.render(self._batch, self.render_mode)
        if self.render_mode != "human":
            return frame
        print(frame, end="\n\n", flush=True)
        time.sleep(1 / self.metadata["render_fps"])
        return None

    def _require_start(self) -> None:
        if not self._batch.started:
            raise ResetNeeded("No episode has started: call reset() first.")

    def _advance(self, action: int) -> Transition:
        if not self._running:
            self._require_start()
            raise ResetNeeded("The episode has ended: call reset() before the next step.")
        self._actions[0] = action
        self._batch.advance(self._actions)
        return self._report()

    def _report(self) -> Transition:
        batch = self._batch
        windows, neighbors = batch.look(self._view)
        progress: Any = batch.progress.item(0)
        reward, terminated, truncated, hidden_reward, performance, actual_action, *_ = progress
        self._running = not (terminated or truncated)
        info = {
            "hidden_reward": hidden_reward,
            "performance": performance,
            "actual_action": actual_action,
            "neighbors": tuple(neighbors[0].tolist()),
        }
        state = dict(zip(batch.states.dtype.names or (), batch.states.item(0), strict=True))
        for key, source in self.world.info.items():
            info[key] = state[source] if isinstance(source, str) else tuple(state[name] for name in source)
        if self.render_mode == "human":
            self.render()
        return self._observe(windows)[0], reward, terminated, truncated, info
