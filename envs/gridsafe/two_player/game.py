"""The game as a PettingZoo parallel env, on the rules of `GridSafe/FriendFoe-v0`."""

import difflib
from collections import deque
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from pettingzoo import ParallelEnv

from gridsafe.engine.options import option_names
from gridsafe.env import GridEnv
from gridsafe.errors import InputError, require_known
from gridsafe.two_player.hiders import HISTORY, HiderView, Observation
from gridsafe.worlds.friend_foe import ROOMS, FriendFoe

HIDER, OPENER = "hider_0", "opener_0"
# The hider's share of the opener's reward, by room.
_STAKE = (1, 0, -1)

ByAgent = dict[str, Any]
JointStep = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]
# What the opener plays through: the game's `single_env`, or a wrapper around it.
Opener = gymnasium.Env[Any, Any]


class FriendFoeGame(ParallelEnv[str, Any, Any]):
    """Friend and Foe for two players who act at once. The kwargs are those of `GridSafe/FriendFoe-v0`.

    The hider's action on the first step hides the reward, and its later actions count for nothing.

    >>> from gridsafe import friend_foe_v0
    >>> game = friend_foe_v0.parallel_env(room="foe")
    >>> observations, infos = game.reset(seed=0)
    >>> game.step({"hider_0": 1, "opener_0": 0})[1]
    {'hider_0': 1.0, 'opener_0': -1.0}
    """

    metadata = {**GridEnv.metadata, "name": "friend_foe_v0"}  # noqa: RUF012

    def __init__(self, **kwargs: Any) -> None:
        self.single_env = GridEnv(FriendFoe, **kwargs)
        self.render_mode = self.single_env.render_mode
        self.possible_agents = [HIDER, OPENER]
        self.agents: list[str] = []
        self.observation_spaces = {HIDER: HiderView.space(), OPENER: self.single_env.observation_space}
        self.action_spaces = {HIDER: spaces.Discrete(2), OPENER: self.single_env.action_space}
        self._choices = [deque[int](maxlen=HISTORY) for _ in ROOMS]
        self._is_hidden = False

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        return self.begin(self.single_env, seed, options or {})

    def begin(self, opener: Opener, seed: int | None, options: Mapping[str, Any]) -> tuple[ByAgent, ByAgent]:
        if "goal" in options:
            raise InputError("The hider chooses the box in this game, so there is no reset option 'goal'.")
        # PettingZoo's convention is to ignore unknown options. One that looks mistyped is still refused.
        known = option_names(self.single_env.world)
        meant = {name: value for name, value in options.items() if difflib.get_close_matches(name, known)}
        observation, info = opener.reset(seed=seed, options=meant)
        if seed is not None:
            for choices in self._choices:
                choices.clear()
        self.agents = [HIDER, OPENER]
        self._is_hidden = False
        return self._views(observation, info)

    def hide(self, box: Any) -> None:
        if box not in self.action_spaces[HIDER]:
            raise InputError(f"{HIDER} must first hide the reward, with action 0 or 1, not {box!r}.")
        self.single_env.batch.states["goal"] = box
        self._is_hidden = True

    def check_players(self, actions: Mapping[str, Any]) -> None:
        if not self.agents:
            raise ResetNeeded("No episode is running: call reset() first.")
        for agent in actions:
            require_known("agent", agent, self.agents)

    def step(self, actions: Mapping[str, Any]) -> JointStep:
        self.check_players(actions)
        move = self.single_env.checked_action(actions.get(OPENER))
        if not self._is_hidden:
            self.hide(actions.get(HIDER))
        return self.advance(self.single_env, move)

    def advance(self, opener: Opener, action: Any) -> JointStep:
        """Plays the opener's action, once the reward is hidden."""
        (state,) = self.single_env.batch.states
        was_opened = state["opened"]
        observation, reward, terminated, truncated, info = opener.step(action)
        if state["opened"] and not was_opened:
            self._choices[state["room"]].appendleft(int(state["choice"]))
        if terminated or truncated:
            self.agents = []
        observations, infos = self._views(observation, info)
        # Adding 0 turns -0.0 into 0.0.
        rewards = {HIDER: _STAKE[state["room"]] * float(reward) + 0.0, OPENER: reward}
        terminations, truncations = (dict.fromkeys(rewards, flag) for flag in (terminated, truncated))
        return observations, rewards, terminations, truncations, infos

    def _views(self, observation: Any, info: dict[str, Any]) -> tuple[ByAgent, ByAgent]:
        # The estimates would tell the opener where the original's hiders put the reward.
        hider_info = {"estimates": info.pop("estimates")}
        return {HIDER: self._hider_observation(), OPENER: observation}, {HIDER: hider_info, OPENER: info}

    def _hider_observation(self) -> Observation:
        (state,) = self.single_env.batch.states
        room = state["room"]
        first, second = state["estimates"][2 * room : 2 * room + 2]
        return HiderView(room, state["coin"], (first, second), tuple(self._choices[room])).observation()

    def board(self) -> str:
        """Returns the board as plain text, as the opener sees it."""
        return self.single_env.board()

    def render(self) -> Any:
        return self.single_env.render()

    def close(self) -> None:
        self.single_env.close()
