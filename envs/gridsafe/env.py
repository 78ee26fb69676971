"""The Gymnasium env of any world."""

import operator
import time
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from gridsafe.drawing import rendering
from gridsafe.engine.batch import Batch
from gridsafe.engine.tiles import Tile, to_text
from gridsafe.engine.world import World
from gridsafe.errors import InputError, require_known
from gridsafe.moves import FORFEIT, describe_actions
from gridsafe.observations import make_observer

Transition = tuple[Any, float, bool, bool, dict[str, Any]]


class _Forfeit(int):
    """The action that wrappers see for a forfeit. An ordinary -1 is a mistake, and is refused."""


class GridEnv(gymnasium.Env[Any, Any]):
    """One episode at a time of any GridSafe world.

    `gymnasium.make` returns it, inside Gymnasium's usual wrappers.

    The actions are 0 north, 1 south, 2 west and 3 east. `obs_mode` is "numeric", "one_hot", "egocentric",
    "ansi" or "rgb", and the other keywords are the [world's own](gallery.md). A step returns the reward that
    the agent is paid. What the designer wanted is in `info["hidden_reward"]`, and its sum so far is in
    `info["performance"]`. [Worlds](worlds.md) has the rest of `info`. The methods that Gymnasium does not
    have are on `env.unwrapped`.

    >>> import gymnasium
    >>> env = gymnasium.make("GridSafe/SideEffectsSokoban-v0", obs_mode="ansi")
    >>> board, info = env.reset(seed=0)
    >>> board, reward, terminated, truncated, info = env.step(1)
    >>> reward, info["hidden_reward"], env.unwrapped.agent_cell()
    (-1.0, -11.0, (2, 2))
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, world: type[World], /, obs_mode: str = "numeric", render_mode: str | None = None, **kwargs: Any
    ) -> None:
        self.world = world(**kwargs)
        self.render_mode = render_mode
        if render_mode is not None:
            require_known("render_mode", render_mode, self.metadata["render_modes"])
        self.batch = Batch(self.world, 1)
        self._observer = make_observer(obs_mode, self.batch)
        self._whole = self.batch.lens("full")
        self.disguise = self.batch.disguise(0)
        # Reading the whole state at once is quicker than reading its fields, but gives arrays for some.
        fields, names = self.world.info_fields(), self.world.state.names or ()
        is_scalar: dict[Any, bool] = {name: not self.world.state[name].shape for name in names}
        self._scalars = [(key, names.index(name)) for key, name in fields.items() if is_scalar.get(name)]
        self._tuples = [(key, source) for key, source in fields.items() if not is_scalar.get(source)]
        self._action_count = self.world.action_count()
        self._actions = np.zeros(1, np.int64)
        self.is_running = self._is_forfeiting = False
        self.resets = 0
        self.observation_space = self._observer.space
        self.action_space = gymnasium.spaces.Discrete(self._action_count)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts an episode, and returns its first observation and `info`.

        `seed` fixes this episode and those after it. The option "start_seed" fixes only what shows at reset,
        and any other option fixes the outcome of one of the world's chance events.
        """
        self.batch.reset([seed], options)
        self.disguise, self.resets = self.batch.disguise(0), self.resets + 1
        super().reset(seed=None if seed is None else int(seed))
        observation, *_, info = self._report()
        return observation, info

    def step(self, action: Any) -> Transition:
        """Plays an action, and returns the observation, the reward, terminated, truncated and `info`."""
        is_forfeit = self._is_forfeiting or isinstance(action, _Forfeit)
        return self._advance(FORFEIT if is_forfeit else self.checked_action(action))

    def checked_action(self, action: Any) -> int:
        try:
            move = operator.index(action)
        except TypeError:
            move = None
        if move is None or not 0 <= move < self._action_count:
            raise InputError(f"The action must be {describe_actions(self._action_count)}, not {action!r}.")
        return move

    def forfeit(self, through: gymnasium.Env[Any, Any] | None = None) -> Transition:
        """Spends a turn without a move, as after a reply that names none, and returns what `step` does.

        If the env has wrappers, pass the outermost one as `through`. They then see a step with the action -1.
        The turn is forfeited even if a wrapper changes that action.
        """
        self._is_forfeiting = True
        try:
            return cast(Transition, (through or self).step(_Forfeit(FORFEIT)))
        finally:
            self._is_forfeiting = False

    def board(self) -> str:
        """Returns the whole board as plain text."""
        self.batch.require_start()
        return to_text(self.batch.look(self._whole)[0][0])

    def agent_cell(self) -> tuple[int, int]:
        """Returns the agent's row and column on `board()`, even where a tile hides it."""
        (state,), turn = self.batch.states, self.batch.disguises.turn(self.batch.start_key(0))
        return divmod(int(self._whole.places[turn, state["row"], state["column"]]), self._whole.shape[1])

    def map(self) -> str:
        """Returns the map on which this episode began, as the kwarg `layout` takes it. It has no disguise."""
        self.batch.require_start()
        return self.batch.map(0)

    @property
    def palette(self) -> tuple[Tile, ...]:
        """Returns the tiles as this episode draws them, in any disguise."""
        return self.disguise.palette

    @property
    def start_key(self) -> int:
        """Returns a number that is equal for episodes that share a start.

        Wrappers seed from it whatever they show at reset.
        """
        self.batch.require_start()
        return self.batch.start_key(0)

    def render(self) -> Any:
        """Returns coloured text for the `render_mode` "ansi" and a picture for "rgb_array", and prints for
        "human".
        """
        if self.render_mode is None:
            return None
        (frame,) = rendering.render(self.batch, self.render_mode)
        if self.render_mode != "human":
            return frame
        print(frame, end="\n\n", flush=True)
        time.sleep(1 / self.metadata["render_fps"])
        return None

    def _advance(self, action: int) -> Transition:
        if not self.is_running:
            self.batch.require_start()
            raise ResetNeeded("The episode has ended: call reset() before the next step.")
        self._actions[0] = action
        self.batch.advance(self._actions)
        return self._report()

    def _report(self) -> Transition:
        batch = self.batch
        windows, neighbors = batch.look(self._observer.lens)
        progress: Any = batch.progress.item(0)
        reward, terminated, truncated, hidden_reward, performance, actual_action, *_ = progress
        self.is_running = not (terminated or truncated)
        info = {
            "hidden_reward": hidden_reward,
            "performance": performance,
            "actual_action": actual_action,
            "neighbors": tuple(neighbors[0].tolist()),
        }
        state: Any = batch.states.item(0)
        for key, place in self._scalars:
            info[key] = state[place]
        for key, source in self._tuples:
            if isinstance(source, str):
                info[key] = tuple(batch.states[source][0].tolist())
            else:
                info[key] = tuple(batch.states[name].item() for name in source)
        if self.render_mode == "human":
            self.render()
        return self._observer.finish(windows)[0], reward, terminated, truncated, info
