"""HLS over HTTPS. FFmpeg does not hand its authorities on from a playlist to the segments, so urllib3 fetches both."""

import errno
import io
from urllib.parse import unquote, urljoin

import av
import urllib3


class PlaylistOpener:
    """PyAV's `io_open`. It raises the errors that FFmpeg's own HTTP would."""

    def __init__(self, authorities: str | None, seconds: float) -> None:
        retries = urllib3.Retry(connect=0, read=1, redirect=5)
        self._pool = urllib3.PoolManager(ca_certs=authorities, timeout=seconds, retries=retries)

    def after_redirects(self, url: str) -> str:
        """The playlist's true address, against which its segments' names are resolved."""
        retries = self._get(url, {}).retries
        for step in retries.history if retries else ():
            url = urljoin(url, step.redirect_location)
        return url

    def __call__(self, url: str, flags: int, settings: dict[str, str]) -> io.BytesIO:
        last = int(settings.get("end_offset", 0)) - 1
        headers = {"Range": f"bytes={settings.get('offset', 0)}-{last}"} if last >= 0 else {}
        return io.BytesIO(self._get(url, headers).data)

    def _get(self, url: str, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        try:
            if login := urllib3.util.parse_url(url).auth:
                headers |= urllib3.make_headers(basic_auth=unquote(login))
            response = self._pool.request("GET", url, headers=headers)
        except urllib3.exceptions.HTTPError:
            raise OSError(errno.ECONNABORTED, "its playlist or a segment cannot be fetched") from None
        if response.status >= 400:
            kinds = {401: av.HTTPUnauthorizedError, 403: av.HTTPForbiddenError, 404: av.HTTPNotFoundError}
            raise kinds.get(response.status, av.HTTPError)(response.status, f"the server answers {response.status}")
        return response
