"""What the names of a set's folders and files mean, by the habits of labelling tools."""

import os
import re
import unicodedata
from pathlib import Path

from sparsecade_trainer.datasets.records import Split

IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?|image_\d|img1", re.IGNORECASE)
LABEL_FOLDER = re.compile(r"anns?|annot.*|labels?([-_].*)?|xmls?|jsons?|gt|wider_face_split", re.IGNORECASE)
DERIVED_FOLDER = re.compile(r"segmentation(class|object).*|masks|scribbles|.*visuali[sz]ations?", re.IGNORECASE)
CLASS_LIST = re.compile(
    r"_?(classes|labels|names|class_names)\.txt|.*\.names|(?!info\.|bounding_boxes\.).*\.labels", re.IGNORECASE
)

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILLER = {"data", "dataset", "set", "split", "dev", "image", "images", "img", "imgs", "labels", "annotations"}


def fold(name: str) -> str:
    """A name as systems that ignore case and accents' encoding compare it."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def is_set_folder(name: str) -> bool:
    """Whether tools give this name to a folder of images or of labels."""
    return bool(IMAGE_FOLDER.fullmatch(name) or LABEL_FOLDER.fullmatch(name))


def split_named(name: str) -> Split | None:
    """The split of which this is the name and no more, such as `val`, `Testing`, `train2017` or `test_images`."""
    words = [word for word in _words(name) if word not in _FILLER]
    return _SPLITS.get(words[0]) if len(words) == 1 else None


def split_in_name(name: str, *, anywhere: bool = True) -> Split | None:
    """The split that a longer name holds, such as `WIDER_val`. Unless `anywhere`, it must end the name."""
    words = [word for word in _words(name) if word not in _FILLER]
    found = {_SPLITS[word] for word in (words if anywhere else words[-1:]) if word in _SPLITS}
    return found.pop() if len(found) == 1 else None


def set_folder_of(folder: Path) -> Path | None:
    """For `SET/images/train`, `SET/train/labels` and the like, the absolute `SET`. None in any other layout."""
    whole = absolute(folder)
    for above in [whole, *whole.parents][:3]:
        if is_set_folder(above.name):
            return above.parent.parent if split_in_name(above.parent.name, anywhere=False) else above.parent
    return None


def absolute(path: Path) -> Path:
    """The path from the root, without `..`. Links stay as the user gave them."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _words(name: str) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{3})(?=set$)", " ", name)
    return re.findall(r"[^\W\d_]+", name.lower())
