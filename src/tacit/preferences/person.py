"""A person as the teacher, and the page on which they answer."""

import sys
import time
from typing import Any, ClassVar

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tacit.core.errors import TacitError
from tacit.core.storage import resource
from tacit.preferences.questions import ANSWERS, Questions
from tacit.preferences.teachers import Teacher
from tacit.preferences.viewing import view
from tacit.web.server import LocalServer, static

_POLL = 0.25
"""The seconds after which the page asks for news."""


class Person(Teacher):
    """The questions from `first` up to `total` are theirs. Clips play at `rate` steps a second."""

    kind: ClassVar = "person"
    thinks: ClassVar = True

    def __init__(
        self, questions: Questions, first: int, total: int, rate: float, port: int
    ) -> None:
        self._questions, self._first, self._total, self._rate = questions, first, total, rate
        self._latest: tuple[int, Any] = 0, None
        self._was_seen = False
        routes = [
            static("/", resource(__package__, "page.html")),
            static("/page.css", resource(__package__, "page.css")),
            static("/page.js", _script()),
            Route("/state", self._state),
            Route("/latest", lambda _: JSONResponse(self._latest[1])),
            Route("/questions/{number:int}", self._pair),
            Route("/questions/{number:int}/{answer}", self._answer, methods=["POST"]),
        ]
        self._server = LocalServer(routes, port)
        self.link = self._server.link
        if len(questions.answers) < total:
            print(f"Compare the clips at {self.link}", file=sys.stderr, flush=True)

    def attend(self, questions: Questions, count: int) -> None:
        questions.wait_for(count, _POLL)

    def show(self, clip: dict[str, Any]) -> None:
        self._latest = self._latest[0] + 1, clip

    def close(self) -> None:
        if self._was_seen:  # Let the page learn that it is over.
            time.sleep(2 * _POLL)
        self._server.close()

    def _state(self, request: Request) -> Response:
        self._was_seen, answered = True, len(self._questions.answers)
        return JSONResponse(
            {
                "next": answered,
                "posed": len(self._questions.pairs),
                "remaining": self._total - answered,
                "undoable": answered > self._first and not self._questions.closed,
                "latest": self._latest[0],
                "rate": self._rate,
            }
        )

    def _pair(self, request: Request) -> Response:
        if (number := request.path_params["number"]) >= len(self._questions.pairs):
            return Response(status_code=404)
        filmed: Any = self._questions.films(number) or [None, None]
        return JSONResponse(list(map(view, self._questions.pairs[number], filmed)))

    def _answer(self, request: Request) -> Response:
        number, answer = request.path_params["number"], request.path_params["answer"]
        if answer not in (*ANSWERS, "undo"):
            return Response(status_code=404)
        try:
            if answer != "undo":
                counted = self._questions.answer(number, answer)
            else:
                counted = number >= self._first and self._questions.undo(number)
        except TacitError as error:
            return Response(str(error), 507, media_type="text/plain")
        response = self._state(request)
        response.status_code = 200 if counted else 409
        return response


def _script() -> str:
    clips, page = (resource(__package__, name) for name in ("clips.js", "page.js"))
    return f"function showClips(root, data) {{\n{clips}}}\n{page}"
