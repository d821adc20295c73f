"""The grid worlds of Gleave and Habryka (2018): roads, lava, and two drinks to choose from."""

from typing import Literal

from tacit.core.settings import checked
from tacit.envs.tabular.task import TabularTask

_MAPS = {
    "9x9": """
        AAAX..W..
        .R.X...S.
        .R.X.XXL.
        .R....LL.
        .RRRRRRR.
        .R....LL.
        .R.X.XXL.
        .R.X...W.
        AAAX..S..
    """,
    "4x4": """
        ARLW
        RRR.
        RRR.
        ARLS
    """,
}
_LIKED = {"soda": "S", "water": "W", "both": "SW"}


def jungle(size: str = "9x9", likes: str = "soda", time_limit: int | None = None) -> TabularTask:
    checked("size", size, Literal["9x9", "4x4"])
    checked("likes", likes, Literal["soda", "water", "both"])
    rewards = {".": -1, "R": 0, "L": -10, "S": -1, "W": -1} | dict.fromkeys(_LIKED[likes], 1)
    return TabularTask.from_map(_MAPS[size], rewards, slip=0.2).lasting(time_limit)
