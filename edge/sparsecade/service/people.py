"""The people file, followed while the service runs."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from sparsecade.errors import InputError
from sparsecade.service.compilation import compiling_apart
from sparsecade.service.config import Recognition
from sparsecade.service.logs import fault_log, log

if TYPE_CHECKING:
    from sparsecade.recognition import Recogniser


class PeopleFile:
    """Holds the recogniser of the file as it is now. While the file is gone or damaged, nobody is named."""

    def __init__(self, settings: Recognition) -> None:
        self.settings = settings
        self.error: str | None = None
        self._stamp = self._read_stamp()
        self.recogniser: Recogniser | None = self._load()

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self.recogniser.names if self.recogniser else ())

    def refresh(self) -> bool:
        """Read the file again if it has changed, and say whether it had."""
        if (stamp := self._read_stamp()) == self._stamp:
            return False
        self._stamp = stamp
        try:
            self.recogniser, self.error = self._load(), None
            log.info("recognition: read the people file again; %d enrolled", len(self.names))
        except InputError as error:
            self.recogniser, self.error = None, str(error)
            fault_log.warning("%s: nobody is named until the file can be read: %s", "recognition", error)
        return True

    def _load(self) -> "Recogniser":
        return compiling_apart(functools.partial(_warm_recogniser, self.settings))

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            status = Path(self.settings.people).stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns


def _warm_recogniser(settings: Recognition) -> "Recogniser":
    from sparsecade.recognition import Recogniser

    recogniser = Recogniser.load(Path(settings.people), threshold=settings.threshold)
    recogniser.warm_up()
    return recogniser
