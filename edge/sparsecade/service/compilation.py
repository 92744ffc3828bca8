"""Compiling kernels in child processes, since numba never gives back the memory that it compiles in.

A child does the same work as the service, and so fills the kernels' cache. It ends once it has grown by a set amount,
and the next one goes on from there.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from sparsecade.service.logs import log

MAX_GROWTH = 70  # megabytes, after which a child starts on no further kernel

Result = TypeVar("Result")


class _NotCached(Exception):
    """Its arguments are a kernel and the types that it was called with."""


def compiling_apart(work: Callable[[], Result]) -> Result:
    """The result of `work`, which can be pickled and repeated. What children cannot cache is compiled here."""
    missed = None
    while True:
        try:
            return _from_cache(work)
        except _NotCached as miss:
            if miss.args == missed:
                break
            if missed is None:
                log.info("Compiling the kernels, which takes minutes on a small device. This happens once.")
            missed = miss.args
        _run_child(work)
    log.warning("The kernels' cache cannot be written, so each start compiles. Set NUMBA_CACHE_DIR to another folder.")
    return work()


def _from_cache(work: Callable[[], Result]) -> Result:
    thread = threading.current_thread()

    def refuse(*kernel: object) -> None:
        if threading.current_thread() is thread:
            raise _NotCached(*kernel)

    with _before_each_kernel(refuse):
        return work()


def _before_each_kernel(call: Callable[..., None]) -> contextlib.AbstractContextManager:
    """Call with each kernel and its types, before it is compiled. Its inlined parts do not count."""
    from numba.core import event  # only now, so that a child can keep scipy out

    class KernelListener(event.Listener):
        depth = 0  # numba compiles under one lock

        def on_start(self, start: event.Event) -> None:
            self.depth += 1
            if self.depth == 1:
                call(start.data["dispatcher"], start.data["args"])

        def on_end(self, _end: event.Event) -> None:
            self.depth -= 1

    return event.install_listener("numba:compile", KernelListener())


def _run_child(work: Callable[[], object]) -> None:
    command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    with (
        contextlib.suppress(OSError),
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere) as child,
    ):
        assert child.stdin
        pickle.dump(work, child.stdin)
        child.stdin.flush()
        child.wait()


def _work_as_child() -> None:
    sys.modules["scipy"] = None  # type: ignore[assignment]  # no kernel needs it, and numba would load it
    from sparsecade.bench.device import peak_megabytes

    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    limit = (peak_megabytes() or 0) + MAX_GROWTH

    def end_if_large(*_kernel: object) -> None:
        if (peak_megabytes() or 0) > limit:
            os._exit(0)

    with _before_each_kernel(end_if_large):
        work()
    os._exit(0)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    _work_as_child()
