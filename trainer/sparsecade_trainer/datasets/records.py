"""What every reader of labels hands back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Rectangle = tuple[float, float, float, float]
Split = Literal["train", "valid", "test"]


@dataclass(frozen=True, slots=True)
class Problem:
    """One line for the user that starts with the file. `failed` means that an input was lost: exit status 1."""

    text: str
    failed: bool = True
    split: Split | None = None  # that it concerns alone, where the names of files say so

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Label:
    """A box as x, y, width, height. A box to `ignore` is neither an object nor a place for negatives."""

    box: Rectangle
    ignore: bool = False
    points: tuple[tuple[float, float], ...] | None = None  # COCO keypoints; NaN where one is not labelled
    facing: str | None = None
    name: str | None = None  # of the class. A box to ignore that has none holds for every class.
    where: str = ""  # file and line


@dataclass(frozen=True, slots=True)
class Picture:
    """An image or a video's frame. Without labels it is a background; a crop's one label covers it whole."""

    path: Path
    labels: tuple[Label, ...] = ()
    is_crop: bool = False
    size: tuple[int, int] | None = None  # that the labelling tool saw, if it says so
    frame: int | None = None  # None for an image, or for a video that is a background as a whole
    complete: bool = True  # False if a label was unreadable, so that the picture may hide an object
    relative: bool = False  # boxes are fractions of the image's size, until `make_upright` has seen it
    source: int = 0  # which of the inputs it came from
    split: Split | None = None  # where the set itself puts it. A "valid" picture is for validation only.


@dataclass(slots=True)
class Dataset:
    """Pictures, and what went wrong in reading their labels. `names` are those of the inputs."""

    pictures: list[Picture] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    classes: tuple[str, ...] = ()  # every object's `Label.name` is one of these
    withheld: list[Path] = field(default_factory=list)  # a test split's files, which are no backgrounds either

    def report(self, where: object, cause: object) -> None:
        """Tell the user of an input that was lost."""
        self.problems.append(Problem(f"{where}: {cause}"))

    def note(self, where: object, text: str) -> None:
        """Tell the user of a choice that was made for them."""
        self.problems.append(Problem(f"{where}: {text}", failed=False))
