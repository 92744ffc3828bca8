"""The preview's web server. It only reads, and only for its own page or a program that has the right to ask."""

import asyncio
import hmac
import logging
import os
import threading
from collections import deque
from collections.abc import Container, Sequence
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sparsecade.service import config
from sparsecade.service.board import StatusBoard
from sparsecade.service.events import Event
from sparsecade.service.logs import log
from sparsecade.service.outputs.base import Output
from sparsecade.service.preview.latest import LatestFrame
from sparsecade.video.sources import Frame

RECENT_EVENTS = 50
RETRY_SECONDS = 2.0
_PAGE_FILES = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/overlay.js": ("overlay.js", "text/javascript"),
    "/editor.js": ("editor.js", "text/javascript"),
    "/events.js": ("events.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# aiohttp logs a traceback for each malformed request, which anyone on the network could use to fill the log.
_silent = logging.Logger("preview", logging.CRITICAL)


class PreviewServer(Output):
    """Serves the page, `/health` and `/picture?camera=NAME`, and for the page `/state` and `/frame?camera=NAME`."""

    name = "preview"

    def __init__(self, settings: config.Preview, board: StatusBoard) -> None:
        super().__init__()
        self.pictures = 0
        self._settings, self._board = settings, board
        self._lock = threading.Lock()
        self._recent: deque[Event] = deque(maxlen=RECENT_EVENTS)

    def put(self, events: Sequence[Event], frame: Frame | None) -> None:
        with self._lock:
            self._recent.extendleft(events)

    def keep_names(self, names: Container[object]) -> None:
        with self._lock:
            self._recent = deque((event.keeping(names) for event in self._recent), RECENT_EVENTS)

    def health(self) -> dict[str, object]:
        return {"error": self.error, "pictures": self.pictures}

    def work(self) -> None:
        host, port = self._settings.host, self._settings.port
        while not self._closing.is_set():
            try:
                asyncio.run(self._serve(host, port))
            except (OSError, UnicodeError) as error:  # at boot the address may not exist yet
                number = getattr(error, "errno", None) or 0
                cause = os.strerror(number) if number > 0 else error
                self._fail(OSError(f"cannot listen on {host} port {port}: {cause}"))
                self._closing.wait(RETRY_SECONDS)

    async def _serve(self, host: str, port: int) -> None:
        app = web.Application(middlewares=[self._guard], client_max_size=1024)
        app.on_response_prepare.append(_add_headers)
        app.add_routes(web.get(path, _page_file) for path in _PAGE_FILES)
        app.router.add_get("/health", self._get_health)
        app.router.add_get("/state", self._get_state)
        app.router.add_get("/picture", self._get_picture)
        app.router.add_get("/frame", self._get_frame)
        runner = web.AppRunner(app, access_log=None, logger=_silent, shutdown_timeout=1, keepalive_timeout=15)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            self._recover()
            log.info("preview: http://%s:%d/", f"[{host}]" if ":" in host else host, port)
            await asyncio.to_thread(self._closing.wait)
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        token = self._settings.token
        # Without a token, a site that points its own name at this address would count as the same origin.
        if token is None and not config.is_loopback(request.url.host or ""):
            raise web.HTTPForbidden(text="Open this page as localhost, or set preview.token.")
        if request.path not in _PAGE_FILES:
            if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
                raise web.HTTPForbidden(text="Other sites may not read this.")
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if token is not None and not hmac.compare_digest(given, f"Bearer {token}".encode()):
                raise web.HTTPUnauthorized(text="This needs the token.", headers={"WWW-Authenticate": "Bearer"})
        return await handler(request)

    async def _get_health(self, _request: web.Request) -> web.Response:
        health = self._board.health
        return _json(health, 503 if health["problems"] else 200)

    async def _get_state(self, _request: web.Request) -> web.Response:
        with self._lock:
            events = list(self._recent)
        return _json({"health": self._board.health, "events": events})

    async def _get_picture(self, request: web.Request) -> web.Response:
        return web.Response(body=self._requested_frame(request).jpeg(), content_type="image/jpeg")

    async def _get_frame(self, request: web.Request) -> web.Response:
        return _json(self._requested_frame(request).for_page())

    def _requested_frame(self, request: web.Request) -> LatestFrame:
        if (frame := self._board.frame(request.query.get("camera", ""))) is None:
            raise web.HTTPNotFound(text="No picture from such a camera.")
        self.pictures += 1
        return frame


async def _page_file(request: web.Request) -> web.Response:
    name, kind = _PAGE_FILES[request.path]
    return web.Response(body=(files(__package__) / name).read_bytes(), content_type=kind, charset="utf-8")


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _json(content: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), status=status, content_type="application/json")
