"""How kernels are compiled and cached.

numba's own cache misses an edit to a function in another file, fails at every start once a power loss has cut a
file short, and refuses to run where no folder is writable. The cache here does none of these. It builds on
parts of numba that are not public. Where a release has changed them, kernels are compiled at every start.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, and free of the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError, ImportError, AttributeError, TypeError):  # read-only, or another numba
        from sparsecade.jit.cache import Cache

        compiled._cache = Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a part of a kernel into its callers. It cannot allocate, and so counts no references."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **_BARE)(function))


def _known_options(**options: bool) -> dict[str, bool]:
    """Those of numba's undocumented options that this release has. They save time and change no result."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


_BARE = _known_options(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
