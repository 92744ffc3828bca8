"""The model file: its schema and its encoding. docs/format.md says what the numbers mean."""

import hashlib
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Meta, UnsetType

from sparsecade.model.features import CELLS, KINDS, Kind
from sparsecade.model.records import Count, Number, Positive, Rate, Record
from sparsecade.model.verifier import Verifier

VERSION = 2
BINS = 16
DEFAULT_THRESHOLD = 0.5
MIN_SIDE, MAX_SIDE = 6, 96  # above, the sum of a window's squares may not fit 31 bits
MAX_LAYERS = 64
MAX_VIEWS = 8
MAX_CLASSES = 256
UNNAMED = ("object",)  # the classes of a version 1 file
MAX_MARGIN = 0.2
MAX_FEATURES = 2048  # in one layer, so that its sum fits 32 bits

ClassName = Annotated[str, Meta(min_length=1, max_length=200)]
Side = Annotated[int, Meta(ge=MIN_SIDE, le=MAX_SIDE)]
Place = Annotated[int, Meta(ge=0, le=MAX_SIDE)]
Length = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Feature = tuple[Kind, Place, Place, Length, Length]
Table = Annotated[list[Annotated[int, Meta(ge=-128, le=127)]], Meta(min_length=BINS, max_length=BINS)]


class BaseLayer(Record, frozen=True, kw_only=True, tag_field="kind"):
    """A window's score becomes `carry * score + (sum over features) + bias`, and must reach `threshold`."""

    coarse: bool = False
    carry: Number = 0.0
    bias: Number
    threshold: Number
    features: Annotated[list[Feature], Meta(min_length=1, max_length=MAX_FEATURES)]

    def feature_array(self) -> np.ndarray:
        """The features as the rows that `sparsecade.features` works on."""
        return np.array([(KINDS.index(kind), *rest) for kind, *rest in self.features])

    def _need_one_each(self, field: str, values: list) -> None:
        if len(values) != len(self.features):
            raise ValueError(f"`{field}` has {len(values)} entries for {len(self.features)} features")


class LinearLayer(BaseLayer, frozen=True, kw_only=True, tag="linear"):
    """One SVM weight for each feature."""

    weights: list[Number]

    def __post_init__(self) -> None:
        self._need_one_each("weights", self.weights)


class TableLayer(BaseLayer, frozen=True, kw_only=True, tag="table"):
    """Each feature's range is cut into 16 equal bins, and each bin has an SVM weight in units of `scale`."""

    scale: Positive
    ranges: list[tuple[Number, Number]]
    weights: list[Table]

    def __post_init__(self) -> None:
        self._need_one_each("ranges", self.ranges)
        self._need_one_each("weights", self.weights)
        for index, (low, high) in enumerate(self.ranges):
            if high - low < 1e-4:
                raise ValueError(f"`ranges[{index}]` must rise by 0.0001 or more")


Layer = LinearLayer | TableLayer


class Pose(Record, frozen=True, kw_only=True):
    """How a view's examples were posed, so that later training poses them alike. The scan does not read it."""

    mirror: bool = False  # their mirror images were examples too
    tilt: Annotated[float, Meta(ge=-180, le=180)] = 0.0  # degrees clockwise
    margin: Annotated[float, Meta(ge=0, le=MAX_MARGIN)] = 0.0  # the share of a box's size added on each side
    facing_left: bool = False  # those labelled as facing right were flipped


class View(Record, frozen=True, kw_only=True):
    """A cascade for one pose. A mirrored view is also run left to right. `weight` multiplies its hits' margins."""

    mirrored: bool = False
    weight: Positive = 1.0
    pose: Pose = Pose()
    window: tuple[Side, Side] | UnsetType = UNSET  # before a verifier, a view may have a window of its own
    layers: Annotated[list[Layer], Meta(min_length=1, max_length=MAX_LAYERS)]

    def __post_init__(self) -> None:
        for index in range(1, len(self.layers)):
            if self.layers[index].coarse and not self.layers[index - 1].coarse:
                raise ValueError(f"`layers[{index}].coarse`: coarse layers must come first")


class LayerRates(Record, frozen=True, kw_only=True):
    """Of the held-out windows that reached a layer, the shares of objects and of backgrounds that passed it."""

    hit_rate: Rate
    false_rate: Rate
    selected: tuple[Count, Count, Count]  # features left after each selection stage


class Run(Record, frozen=True, kw_only=True):
    """One run of the trainer, and the layers that it added to a view."""

    recipe: str
    seed: int
    data: list[str]
    objects: Count
    backgrounds: Count
    view: Count = 0
    layers: list[LayerRates]
    ending: str


class Sizes(Record, frozen=True, kw_only=True):
    """The least and the greatest size to seek. A size is the root of a box's area."""

    pixels: tuple[Positive, Positive]
    shares: tuple[Positive, Positive]  # of the root of the image's area


class Model(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A sparsecade detector: cascades of rectangle features with SVM weights, and maybe a verifier behind them."""

    format: Literal["sparsecade"]
    version: Literal[1, 2]
    classes: Annotated[tuple[ClassName, ...], Meta(min_length=1, max_length=MAX_CLASSES)] = UNNAMED
    window: tuple[Side, Side]
    min_hits: Annotated[int, Meta(ge=1, le=1000)]
    halfway: Positive  # the evidence that scores 0.5, the default threshold
    training: list[Run]
    views: Annotated[list[View], Meta(min_length=1, max_length=MAX_VIEWS)]
    sizes: Sizes | None = None
    verifier: Verifier | None = None

    def __post_init__(self) -> None:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("`classes` names a class twice")
        if self.verifier and len(self.verifier.thresholds) != len(self.classes):
            raise ValueError(f"`verifier.thresholds` needs one entry for each of {len(self.classes)} classes")
        if not self.verifier and (len(self.classes) > 1 or self.sizes or any(view.window for view in self.views)):
            raise ValueError("several `classes`, `sizes` and a view's own `window` need a `verifier`")
        if self.version == 1 and (self.verifier or self.classes != UNNAMED):
            raise ValueError("`version` must be 2 in a file with `classes` or a `verifier`")
        for v, view in enumerate(self.views):
            for n, layer in enumerate(view.layers):
                rows = layer.feature_array()
                outside = (rows[:, 1:3] + rows[:, 3:5] * CELLS[rows[:, 0]] > (view.window or self.window)).any(axis=1)
                if outside.any():
                    raise ValueError(f"`views[{v}].layers[{n}].features[{outside.argmax()}]` leaves the window")

    def encode(self) -> bytes:
        """The compact JSON of the file."""
        return msgspec.json.encode(self) + b"\n"

    def digest(self) -> str:
        """A short hash of the content, whatever the file's layout."""
        return hashlib.sha256(self.encode()).hexdigest()[:12]


def feature_list(features: np.ndarray) -> list[Feature]:
    """Rows of features as a layer stores them."""
    return [(KINDS[kind], x, y, w, h) for kind, x, y, w, h in features.tolist()]
