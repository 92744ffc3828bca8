"""Text in any script: in OpenCV's font where that has the letters, and else in one of the system's."""

import contextlib
import functools
import os
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sparsecade.wording import printable

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

MAX_LETTERS = 120
FONT_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "$WINDIR/Fonts",
)
_FONT, _SCALE, _PIXELS = cv2.FONT_HERSHEY_SIMPLEX, 0.45, 13  # the last two are like sizes in OpenCV and in Pillow
_NO_LETTER = "\U0010ffff"


@functools.lru_cache(maxsize=512)
def ink(text: str, pen: int) -> np.ndarray:
    """How much of each pixel the text covers, from 0 to 255. A letter that no font has is shown by its code point."""
    text = unicodedata.normalize("NFC", printable(text[:MAX_LETTERS]))
    if missing := {letter for letter in text if not _is_built_in(letter)}:
        if path := _system_font(frozenset(missing)):
            return _in_system_font(text, path, pen)
        text = "".join(f"[U+{ord(letter):04X}]" if letter in missing else letter for letter in text)
    return _in_opencv(text, pen)


def _in_opencv(text: str, pen: int) -> np.ndarray:
    width = cv2.getTextSize(text, _FONT, _SCALE * pen, pen)[0][0]
    plate = np.zeros(((_PIXELS + 4) * pen, width + 4 * pen), np.uint8)
    cv2.putText(plate, text, (2 * pen, _PIXELS * pen), _FONT, _SCALE * pen, (255,), pen, cv2.LINE_AA)
    return plate


def _in_system_font(text: str, path: Path, pen: int) -> np.ndarray:
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.truetype(path, _PIXELS * pen)
    plate = Image.new("L", (round(font.getlength(text)) + 4 * pen, (_PIXELS + 4) * pen))
    ImageDraw.Draw(plate).text((2 * pen, _PIXELS * pen), text, 255, font, anchor="ls")
    return np.asarray(plate)


@functools.lru_cache(maxsize=4096)
def _is_built_in(letter: str) -> bool:
    """OpenCV 4 has ASCII alone. OpenCV 5 has more, and draws a question mark for the rest."""
    if letter.isascii() or cv2.__version__.startswith("4."):
        return letter.isascii()
    return not np.array_equal(_in_opencv(letter, 1), _in_opencv("?", 1))


@functools.lru_cache(maxsize=512)
def _system_font(letters: frozenset[str]) -> Path | None:
    """An installed font that has these letters, and the digits of a score."""
    from PIL import ImageFont

    for path in _font_files():
        with contextlib.suppress(OSError):
            font = ImageFont.truetype(path, _PIXELS, layout_engine=ImageFont.Layout.BASIC)
            if _shape(font, _NO_LETTER) not in (_shape(font, letter) for letter in (*letters, "0")):
                return path
    return None


def _shape(font: "FreeTypeFont", letter: str) -> bytes:
    return bytes(font.getmask(letter))


@functools.cache
def _font_files() -> list[Path]:
    """Plain sans-serif fonts first."""
    folders = (Path(os.path.expanduser(os.path.expandvars(folder))) for folder in FONT_FOLDERS)  # noqa: PTH111
    paths = [path for folder in folders for path in folder.rglob("*.[otOT][tT][fcFC]")]
    return sorted(
        paths, key=lambda path: ("sans" not in path.name.lower(), len(path.stem.replace("Regular", "")), path)
    )
