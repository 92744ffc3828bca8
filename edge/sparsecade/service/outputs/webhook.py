"""Events as HTTP POSTs."""

import base64
import contextlib
import http.client
import ssl
from urllib.parse import quote, unquote, urlsplit

from sparsecade.service.config import Webhook
from sparsecade.service.events import Parcel
from sparsecade.service.logs import describe, fault_log
from sparsecade.service.outputs.base import Output
from sparsecade.service.outputs.tls import client_context


class WebhookOutput(Output):
    """Follows no redirect, which could carry the headers to another host, and never logs the URL's path."""

    name = "webhook"

    def __init__(self, settings: Webhook) -> None:
        super().__init__()
        self._settings = settings
        self._url = url = urlsplit(settings.url)
        self._target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/?&=:@+,;!$'()*")
        self._tls: ssl.SSLContext | None = client_context(settings.ca_file) if url.scheme == "https" else None
        self._headers = {"Content-Type": "application/json", "User-Agent": "sparsecade"}
        if url.username is not None:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._headers |= {key.title(): value for key, value in settings.headers.items()}

    def deliver(self, parcel: Parcel) -> None:
        for attempt in range(self._settings.retries + 1):
            if parcel.age > self._settings.max_delay:
                self.late += 1
                fault_log.warning("%s: events older than max_delay are not sent", self.name)
                return
            try:
                status = self._post(parcel.event.encode())
            except (OSError, http.client.HTTPException) as error:
                cause, passing = describe(error), True
            else:
                if 200 <= status < 300:
                    self.sent += 1
                    self._recover()
                    return
                cause, passing = f"answered with status {status}", status >= 500 or status in (408, 429)
            self._fail(ConnectionError(f"{self._url.hostname}: {cause}"))
            if not passing or attempt == self._settings.retries or self._closing.wait(0.5 * 2**attempt):
                break
        self.failed += 1

    def _post(self, body: bytes) -> int:
        address, timeout = self._url.netloc.rpartition("@")[2], self._settings.timeout
        connection = (
            http.client.HTTPSConnection(address, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(address, timeout=timeout)
        )
        with contextlib.closing(connection):
            connection.request("POST", self._target, body, self._headers)
            with connection.getresponse() as response:
                return response.status
