"""Events as JSON lines on standard output."""

import os

from sparsecade.service.events import Parcel
from sparsecade.service.outputs.base import Output


class Printer(Output):
    """Names are left out unless `names` is set, since standard output often ends up in a system log."""

    name = "stdout"

    def __init__(self, descriptor: int = 1) -> None:
        super().__init__()
        self.names = False
        self.reader_left = False
        self._descriptor = descriptor

    def deliver(self, parcel: Parcel) -> None:
        line = (parcel.event if self.names else parcel.event.nameless()).encode() + b"\n"
        try:
            while line:  # not through sys.stdout, whose lock would hold up the exit behind a stalled reader
                line = line[os.write(self._descriptor, line) :]
        except BrokenPipeError:
            self.reader_left = True
            return
        self.sent += 1
        self._recover()
