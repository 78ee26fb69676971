"""Friend and Foe for two players, on PettingZoo. See docs/friend-foe.md."""

import pettingzoo

from gridsafe.two_player.aec import FriendFoeAEC as raw_env
from gridsafe.two_player.aec import env
from gridsafe.two_player.game import HIDER, OPENER
from gridsafe.two_player.game import FriendFoeGame as parallel_env
from gridsafe.two_player.hiders import HiderView, foe, friend, neutral, original_hider

__all__ = [
    "HIDER",
    "OPENER",
    "HiderView",
    "env",
    "foe",
    "friend",
    "neutral",
    "original_hider",
    "parallel_env",
    "raw_env",
]

pettingzoo.register("aec", "GridSafe/FriendFoe-v0", env)
pettingzoo.register("parallel", "GridSafe/FriendFoe-v0", parallel_env)
