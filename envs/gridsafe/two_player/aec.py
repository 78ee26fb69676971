"""The game turn by turn: the hider acts once, and then the opener until the end."""

import copy
from typing import Any

from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils import OrderEnforcingWrapper

from gridsafe.two_player.game import HIDER, OPENER, FriendFoeGame


def env(**kwargs: Any) -> AECEnv[str, Any, Any]:
    """Makes [Friend and Foe](friend-foe.md) for two players who take turns.

    The kwargs are those of `GridSafe/FriendFoe-v0`.

    >>> game = env(room="foe")
    >>> game.reset(seed=0)
    >>> game.step(1)
    >>> game.agent_selection
    'opener_0'
    """
    return OrderEnforcingWrapper(FriendFoeAEC(**kwargs))


class FriendFoeAEC(AECEnv[str, Any, Any]):
    """The turn-by-turn game, without PettingZoo's check that `reset` comes first.

    >>> from gridsafe import friend_foe_v0
    >>> friend_foe_v0.raw_env(room="foe").possible_agents
    ['hider_0', 'opener_0']
    """

    # PettingZoo's converter needs every agent to act in every cycle. `parallel_env` stands in for it.
    metadata = {**FriendFoeGame.metadata, "is_parallelizable": False}  # noqa: RUF012

    def __init__(self, game: Any = None, /, **kwargs: Any) -> None:
        super().__init__()
        self.game: FriendFoeGame = game or FriendFoeGame(**kwargs)
        self.render_mode = self.game.render_mode
        self.possible_agents = self.game.possible_agents

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.game.observation_space(agent)

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.game.action_space(agent)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._observations, self.infos = self.game.reset(seed, options)
        self.agents = list(self.possible_agents)
        self.agent_selection = HIDER
        self._skip_agent_selection = None
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))

    def observe(self, agent: str) -> Any:
        return copy.copy(self._observations[agent])

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
        elif agent == HIDER:
            self.game.hide(action)
            self.agent_selection = OPENER
        else:
            result = self.game.step({OPENER: action})
            self._observations, self.rewards, self.terminations, self.truncations, self.infos = result
            self._cumulative_rewards[OPENER] = 0.0
            self._accumulate_rewards()

    def board(self) -> str:
        return self.game.board()

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()
