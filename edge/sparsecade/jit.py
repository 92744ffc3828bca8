"""How kernels are compiled and cached.

numba's own cache misses an edit to a function in another file, fails at every start once a power loss has cut a
file short, and refuses to run where no folder is writable. The cache here does none of these.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _source_hash(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()


class _Cache(FunctionCache):
    """Keyed on the source of the kernel's folder. A file that cannot be read or written is a miss."""

    def _index_key(self, sig: object, codegen: object) -> tuple:
        return (*super()._index_key(sig, codegen), _source_hash(Path(inspect.getfile(self._py_func)).parent))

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


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, and free of the GIL.

    What it calls must stand in its own folder, since the cache watches no other.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile at every start
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a part of a kernel into its callers. It cannot allocate, and so counts no references."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **options)(function))
