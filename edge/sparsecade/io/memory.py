"""A lack of memory as the failure of one input, so that the others are still processed."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from sparsecade.errors import InputError


@contextmanager
def enough_memory(name: object) -> Iterator[None]:
    """Raise an InputError that names the input, if Python or OpenCV runs out of memory in the block."""
    try:
        yield
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem and "bad_alloc" not in str(error):
            raise
        raise InputError(f"{name}: there is not enough memory for a picture of this size") from None
