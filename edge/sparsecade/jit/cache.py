"""The cache of compiled kernels on disk."""

import contextlib
import functools
import hashlib
import inspect
import sys
from pathlib import Path

from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys


@functools.cache
def _source_hash(module: str) -> str:
    """Of this folder, and of the folders of the compiled functions that a module defines or imports."""
    compiled = [each.py_func for each in vars(sys.modules[module]).values() if isinstance(each, Dispatcher)]
    folders = {Path(__file__).parent, *(Path(inspect.getfile(function)).parent for function in compiled)}
    paths = sorted(path for folder in folders for path in folder.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


class Cache(FunctionCache):
    """Keyed on the source that the kernel can call. A file that cannot be read or written is a miss."""

    def _index_key(self, sig: object, codegen: object) -> tuple:
        return (*super()._index_key(sig, codegen), _source_hash(self._py_func.__module__))

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            rtsys.initialize(target_context)  # all that a hit needs; numba's own way imports its whole compiler
            return self._load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)
