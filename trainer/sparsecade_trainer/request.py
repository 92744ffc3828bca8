"""What a training run was asked for, checked before any picture is read."""

import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from sparsecade.errors import InputError, OptionError
from sparsecade.io.files import make_folder, write_atomically
from sparsecade.model.loading import load_model
from sparsecade.model.schema import MAX_MARGIN, MAX_SIDE, MAX_VIEWS, MIN_SIDE, Model, Pose, Run, View
from sparsecade_trainer.recipes.checkpoint import Cascade
from sparsecade_trainer.report import is_report

Recipe = Literal["default", "cascade", "paper"]
NetworkSize = Literal["small", "large"]
MIN_EFFORT, MAX_EFFORT = 0.01, 100


@dataclass(frozen=True)
class Request:
    """The options of `train` that shape the model."""

    out: Path
    recipe: Recipe
    window: tuple[int, int] | None
    pose: Pose
    continued: str | Path | None
    add_view: str | Path | None
    seed: int
    turn: float | None = None
    grey: bool = False
    size: NetworkSize | None = None
    effort: float = 1.0
    min_size: int | None = None

    def __post_init__(self) -> None:
        if self.recipe not in get_args(Recipe):
            raise OptionError(f"the recipe must be 'default', 'cascade' or 'paper', not {self.recipe!r}")
        if self.size not in (None, *get_args(NetworkSize)):
            raise OptionError(f"the size must be 'small' or 'large', not {self.size!r}")
        if not (0 <= (self.turn or 0) <= 180 and MIN_EFFORT <= self.effort <= MAX_EFFORT):
            raise OptionError(f"the turn must lie in 0 to 180, and the effort in {MIN_EFFORT} to {MAX_EFFORT}")
        if self.min_size is not None and self.min_size < 1:
            raise OptionError(f"min_size must be positive, not {self.min_size}")
        if self.window and not all(MIN_SIDE <= side <= MAX_SIDE for side in self.window):
            raise OptionError(f"the window's sides must lie between {MIN_SIDE} and {MAX_SIDE}: {self.window}")
        if not (-180 <= self.pose.tilt <= 180 and 0 <= self.pose.margin <= MAX_MARGIN and self.seed >= 0):
            raise OptionError(
                f"the tilt must lie in -180 to 180, the margin in 0 to {MAX_MARGIN}, the seed in 0 and up"
            )
        self._check_base()
        self._check_out()

    @cached_property
    def base(self) -> Model | None:
        """The model that this run builds on."""
        name = self.continued or self.add_view
        return load_model(name) if name else None

    @property
    def method(self) -> Recipe:
        """The recipe that runs: a model that has no verifier is built on as a cascade."""
        return "cascade" if self.recipe == "default" and self.base and not self.base.verifier else self.recipe

    def choices(self) -> tuple:
        """All that shapes the model, but for the pictures."""
        origin = self.base and (self.base.digest(), bool(self.continued))
        return self.method, self.window, self.pose, origin, self.seed, self.turn, self.size, self.effort, self.min_size

    def record(self, data: list[str], objects: int, backgrounds: int, view: int, cascade: Cascade) -> Run:
        """What the model file keeps of this run."""
        return Run(
            recipe=self.method,
            seed=self.seed,
            data=data,
            objects=objects,
            backgrounds=backgrounds,
            view=view,
            layers=cascade.rates,
            ending=cascade.ending,
        )

    def views(self, facing_is_known: bool) -> list[View]:
        """The model's views before training. A new one has no layers, and comes last.

        A new view is one-sided if it is tilted, or is added from examples that say which way they face. With
        `mirror`, the runtime then runs it mirrored too.
        """
        if self.base and self.continued:
            return list(self.base.views)
        facing_left = self.base is not None and facing_is_known and self.pose.mirror
        margin = self.pose.margin or (self.base.views[0].pose.margin if self.base else 0.0)
        pose = Pose(mirror=self.pose.mirror, tilt=self.pose.tilt, margin=margin, facing_left=facing_left)
        view = View(mirrored=pose.mirror and (facing_left or bool(pose.tilt)), pose=pose, layers=[])
        return [*(self.base.views if self.base else []), view]

    @property
    def previous(self) -> Path:
        """Where the model that this run replaces is kept."""
        return self.out.with_suffix(f".previous{self.out.suffix}")

    def write_model(self, model: Model) -> Path | None:
        """Write `out`. A different model that was there may be better: keep it and its report, and return its path."""
        data = model.encode()
        replaces = self.out.exists() and self.out.read_bytes() != data
        if replaces:
            self.previous.with_suffix(".html").unlink(missing_ok=True)
            for suffix in (self.out.suffix, ".html"):
                if (earlier := self.out.with_suffix(suffix)).exists():
                    write_atomically(self.previous.with_suffix(suffix), earlier.read_bytes(), private=True)
                    shutil.copymode(earlier, self.previous.with_suffix(suffix))
        write_atomically(self.out, data)
        return self.previous if replaces else None

    def _check_base(self) -> None:
        if self.continued and self.add_view:
            raise OptionError("--continue and --add-view are separate runs: give one of them")
        if self.continued and (self.pose.tilt or self.pose.margin):
            raise OptionError("--continue keeps the model's own tilt and margin: leave them out")
        if self.method != "default" and (self.turn is not None or self.size or self.effort != 1 or self.min_size):
            raise OptionError("--turn, --size, --min-size and --effort shape the verifier, which a cascade alone lacks")
        if self.base and self.base.verifier and (self.method != "default" or self.size or self.grey):
            raise OptionError(
                "a model with a verifier keeps its recipe and its networks: leave out --recipe, --size and --grey"
            )
        if self.base and self.window and tuple(self.window) != self.base.window:
            raise InputError("the model has a {}x{} window: leave out --window".format(*self.base.window))
        if self.base and self.add_view and len(self.base.views) == MAX_VIEWS:
            raise InputError(f"{self.add_view} already has {MAX_VIEWS} views, which is the limit")

    def _check_out(self) -> None:
        if self.out.suffix.lower() != ".json" or self.out.is_dir():
            raise OptionError(f"{self.out}: the model must be a file whose name ends in .json")
        for model in (self.out, self.previous):
            if model.exists():
                try:
                    load_model(model)
                except InputError as error:
                    raise InputError(f"{model} exists and is not a model: choose another name") from error
            if (report := model.with_suffix(".html")).exists() and not is_report(report):
                raise InputError(f"{report} exists and is not a training report: choose another name for the model")
        make_folder(self.out.parent)
        if not os.access(self.out.parent, os.W_OK):
            raise InputError(f"{self.out.parent}: the folder cannot be written")
