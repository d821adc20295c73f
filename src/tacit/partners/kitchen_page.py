"""A person who cooks in real time, at a page in their browser."""

import sys
import threading
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tacit.core.storage import resource
from tacit.envs.builtin.overcooked import cooking
from tacit.web.server import LocalServer, static

_PATIENCE = 0.5
"""The seconds after which a wait lets Ctrl-C through."""


class KitchenPage:
    """The page keeps the time. It sends a move for each tick, and gets the next frame in reply.

    `env` is the person's environment, which keeps count of its episode's steps and rewards.
    """

    def __init__(self, env: Any, cook: int, ticks: int | None, port: int) -> None:
        self._env, self._match, self._changed = env, env.unwrapped.match, threading.Condition()
        self._frame: dict[str, Any] = {"number": 0, "cook": cook, "ticks": ticks, "over": False}
        self._move: str | None = None
        self._scores: list[float] = []
        env.reset(seed=0)
        env.step(cooking.STAY)  # Compiles now, and not at the first key.
        routes = [
            static("/", resource(__package__, "kitchen.html")),
            static("/kitchen.css", resource(__package__, "kitchen.css")),
            static("/kitchen.js", resource(__package__, "kitchen.js")),
            Route("/frame", self._latest),
            Route("/frames/{number:int}/{move}", self._take, methods=["POST"]),
        ]
        self._server = LocalServer(routes, port)
        print(f"Cook at {self._server.link}", file=sys.stderr, flush=True)

    def choose(self, view: Any) -> int:
        """If the person stops, that is the end of the input."""
        with self._changed:
            self._publish()
            while self._move is None:
                self._changed.wait(_PATIENCE)
            if self._move == "quit":
                raise EOFError
            return cooking.MOVES.index(self._move)

    def begin(self, number: int) -> None:
        return

    def end(self, score: float) -> None:
        self._scores.append(score)

    def close(self) -> None:
        self._publish(over=True)
        self._server.close()

    def _publish(self, over: bool = False) -> None:
        kitchen, world = self._match.game.kitchen, self._match.state.world
        with self._changed:
            self._move = None
            self._frame = self._frame | {
                "number": self._frame["number"] + 1,
                "tick": self._env.episode_lengths,
                "score": self._env.episode_returns,
                "scores": list(self._scores),
                "over": over,
                **cooking.scene(kitchen, world),
            }
            self._changed.notify_all()

    def _latest(self, request: Request) -> Response:
        with self._changed:
            self._changed.wait_for(lambda: self._frame["number"])
            return JSONResponse(self._frame)

    def _take(self, request: Request) -> Response:
        """Only the first move for the latest frame counts, however many tabs are open."""
        number, move = request.path_params["number"], request.path_params["move"]
        if move not in (*cooking.MOVES, "quit"):
            return Response(status_code=404)
        with self._changed:
            if number != self._frame["number"] or self._move or self._frame["over"]:
                return JSONResponse(self._frame, 409)
            self._move = move
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._frame["number"] > number)
            return JSONResponse(self._frame)
