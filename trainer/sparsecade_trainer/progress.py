"""What training tells the user while it works, on standard error."""

import sys

from tqdm import tqdm

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"


def bar(title: str, total: float) -> tqdm:
    """A progress bar with the time left. It shows on a terminal only, and goes when it is done."""
    return tqdm(desc=title, total=total, bar_format=_FORMAT, disable=None, leave=False)


def say(line: str) -> None:
    """A line that stays."""
    tqdm.write(line, sys.stderr)
