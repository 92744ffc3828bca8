"""Events as HTTP POSTs."""

from urllib.parse import unquote, urlsplit

import urllib3

from sparsecade.errors import InputError
from sparsecade.service.config import Webhook
from sparsecade.service.events import Event
from sparsecade.service.logs import describe
from sparsecade.service.outputs.base import EventRefused, SerialOutput
from sparsecade.service.outputs.tls import client_context
from sparsecade.service.state.outbox import Outbox

OBJECTIONS = (400, 409, 413, 422)  # statuses that are about one event, and not about the address or the receiver
MAX_ANSWER_BYTES = 65536  # read, so that the connection can be used again


class WebhookOutput(SerialOutput):
    """Follows no redirect, which could carry the headers to another host, and never logs the URL's path."""

    name = "webhook"

    def __init__(self, settings: Webhook, outbox: Outbox) -> None:
        super().__init__(outbox, settings.max_delay)
        self._retries, url = settings.retries, urlsplit(settings.url)
        self._host, self._target = url.hostname, (url.path or "/") + (f"?{url.query}" if url.query else "")
        login = None if url.username is None else f"{unquote(url.username)}:{unquote(url.password or '')}"
        self._headers = urllib3.HTTPHeaderDict({"Content-Type": "application/json", "User-Agent": "sparsecade"})
        self._headers.update(urllib3.make_headers(basic_auth=login, basic_auth_encoding="utf-8"))
        self._headers.update(settings.headers)
        tls = {"ssl_context": client_context(settings.ca_file)} if url.scheme == "https" else {}
        try:
            address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
            self._pool = urllib3.connection_from_url(address, timeout=settings.timeout, retries=False, **tls)
        except urllib3.exceptions.LocationValueError as error:
            raise InputError("url: its host is not a valid name or address") from error

    def work(self) -> None:
        super().work()
        self._pool.close()

    def deliver(self, event: Event, late: bool, attempt: int) -> None:
        try:
            status = self._post(event.encode(late))
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{self._host}: {describe(_root_cause(error))}") from error
        if not 200 <= status < 300:
            final = status in OBJECTIONS and attempt >= self._retries
            raise (EventRefused if final else ConnectionError)(f"{self._host}: answered with status {status}")

    def _post(self, body: bytes) -> int:
        answer = self._pool.urlopen("POST", self._target, body, self._headers, redirect=False, preload_content=False)
        if answer.length_remaining is not None and answer.length_remaining <= MAX_ANSWER_BYTES:
            answer.drain_conn()
        else:
            answer.close()
        answer.release_conn()
        return answer.status


def _root_cause(error: BaseException) -> BaseException:
    """urllib3's own messages quote the URL and its objects."""
    while isinstance(error, urllib3.exceptions.HTTPError) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error
