"""Events as JSON lines on standard output."""

import os
import select

from sparsecade.service.events import Event
from sparsecade.service.outputs.base import SerialOutput
from sparsecade.service.state.outbox import Outbox

MAX_DELAY = 10.0


class StandardOutput(SerialOutput):
    """Names are left out unless `names` is set, since standard output often ends up in a system log."""

    name = "stdout"
    paces_recordings = True

    def __init__(self, outbox: Outbox, descriptor: int = 1) -> None:
        super().__init__(outbox, MAX_DELAY)
        self.names = False
        self.reader_left = False
        self._descriptor = descriptor
        self._torn = False  # a full disk has cut the last line short

    def deliver(self, event: Event, late: bool, attempt: int) -> None:
        line = b"\n" * self._torn + (event if self.names else event.keeping(())).encode(late) + b"\n"
        while line:  # not through sys.stdout, whose lock would hold up the exit behind a stalled reader
            try:
                line = line[os.write(self._descriptor, line) :]
                self._torn = bool(line)
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except (BrokenPipeError, ConnectionResetError) as error:
                self.reader_left = True
                self.close()
                raise OSError("its reader has gone") from error
