"""A server for one user at this machine. It needs the extra `web`.

Any page that the user visits can send requests to the loopback address, or point a name of its own
at it. So a request must have a loopback name as its host, no other origin, and the link's token.
"""

import secrets
import socket
import threading
from collections.abc import Sequence
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from tacit.core.errors import SettingError

_HOST = "127.0.0.1"
_KINDS = {"": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def static(path: str, text: str) -> Route:
    """A page, or by the path's ending its style or its script."""
    return Route(path, lambda _: Response(text, media_type=_KINDS[path.partition(".")[2]]))


class LocalServer:
    """Serves `routes` under `link`, from a thread of its own, until it is closed."""

    def __init__(self, routes: Sequence[BaseRoute], port: int = 0) -> None:
        self._token = secrets.token_urlsafe(24)
        self._app = Starlette(routes=[Mount(f"/{self._token}", routes=routes)])
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise SettingError(f"Can't listen on port {port}: {error.strerror}.") from error
        self.link = f"http://{_HOST}:{listener.getsockname()[1]}/{self._token}/"
        # The port may differ, as through a tunnel.
        app = TrustedHostMiddleware(self._guarded, [_HOST, "localhost"], www_redirect=False)
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "lifespan": "off"}
        self._server = uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=1, **quiet))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    async def _guarded(self, scope: Any, receive: Any, send: Any) -> None:
        async def with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, token = Headers(scope=scope), scope["path"][1:].partition("/")[0]
        own = f"http://{headers['host']}"
        has_token = secrets.compare_digest(token.encode(), self._token.encode())
        app: Any = self._app
        if not has_token or headers.get("origin", own) != own:
            app = PlainTextResponse("Open the link that Tacit printed.", 403)
        await app(scope, receive, with_headers)
