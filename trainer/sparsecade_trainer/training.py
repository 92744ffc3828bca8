"""A whole training run, from pictures to a model file and its report."""

import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import joblib
import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from sparsecade.errors import InputError
from sparsecade.files import write_atomically
from sparsecade.model import LARGEST_SIDE, MOST_VIEWS, SMALLEST_SIDE, Model, Run, View, decode_model, load_model
from sparsecade_trainer.advice import advice, verdict
from sparsecade_trainer.calibration import calibrated_halfway, matched_halfway
from sparsecade_trainer.cascade import Cascade, Checkpoint
from sparsecade_trainer.data import Dataset, Problem
from sparsecade_trainer.holdout import judge
from sparsecade_trainer.material import Material, prepare
from sparsecade_trainer.paper_training import paper_cascade
from sparsecade_trainer.progress import say
from sparsecade_trainer.report import write_report
from sparsecade_trainer.samples.mining import Miner
from sparsecade_trainer.samples.positives import Pose, Positives, Variation
from sparsecade_trainer.tables.plan import plan, plan_continued
from sparsecade_trainer.tables.recipe import grow_cascade

Recipe = Literal["default", "paper"]
MIN_HITS = {"default": 2, "paper": 4}
LEAST_OBJECTS = 5
_LISTED_PROBLEMS = 20


def train(
    data: str | Path | Sequence[str | Path] | Dataset,
    backgrounds: str | Path | Sequence[str | Path] = (),
    *,
    out: str | Path,
    recipe: Recipe = "default",
    window: tuple[int, int] | None = None,
    class_name: str | None = None,
    mirror: bool = False,
    continued: str | Path | None = None,
    add_view: str | Path | None = None,
    tilt: float = 0.0,
    seed: int = 0,
    jobs: int | None = None,
    problems: list[Problem] | None = None,
) -> Model:
    """Train a detector, write it to `out` and its report beside it, and return it.

    The arguments are the options of `sparsecade train`; `continued` is `--continue`. Inputs that were skipped are
    appended to `problems`. A run that was stopped goes on from its last layer when it is called again.
    """
    out, jobs = Path(out), jobs or joblib.cpu_count()
    base = _base_model(continued, add_view, window)
    _check(out, recipe, window, tilt, seed)
    material = prepare(
        [data] if isinstance(data, str | Path) else data,
        [backgrounds] if isinstance(backgrounds, str | Path) else backgrounds,
        window=base.window if base else window,
        class_name=class_name,
        workdir=out.parent,
        seed=seed,
        jobs=jobs,
    )
    _review(material)
    if problems is not None:
        problems += material.problems

    views = list(base.views) if base else []
    if not continued:
        sided = bool(tilt) or (base is not None and bool(material.facing_right.any()))
        views.append(View(mirrored=mirror and sided, tilt=tilt, layers=[]))
    key = (
        version("sparsecade"),
        material.fingerprint,
        recipe,
        mirror,
        seed,
        [each.tilt for each in views],
        base and base.digest(),
    )
    checkpoint = Checkpoint(out.with_name(f"{out.name}.checkpoint"), repr(key))
    if done := sum(len(cascade.layers) for cascade in checkpoint.cascades.values()):
        say(f"Going on from the checkpoint, which has {done} layers")

    runs = list(base.training) if base else []
    for index in range(len(views)) if continued else [len(views) - 1]:
        with threadpool_limits(1):  # so that no sum depends on the number of cores
            cascade = _train_view(views[index], index, material, recipe, mirror, seed, jobs, checkpoint)
        say(f"Training ended because {cascade.ending}.")
        views[index] = replace(views[index], layers=views[index].layers + cascade.layers)
        counts = {"objects": len(material.crops), "backgrounds": len(material.backgrounds), "view": index}
        runs.append(
            Run(recipe=recipe, seed=seed, data=material.names, layers=cascade.rates, ending=cascade.ending, **counts)
        )

    model = base or Model(
        format="sparsecade",
        version=1,
        window=material.window,
        min_hits=MIN_HITS[recipe],
        halfway=1.0,
        training=[],
        views=views,
    )
    model = _finish(replace(model, views=views, training=runs), base, bool(continued), material, cascade, out, jobs)
    checkpoint.remove()
    return model


def _base_model(
    continued: str | Path | None, add_view: str | Path | None, window: tuple[int, int] | None
) -> Model | None:
    if continued and add_view:
        raise InputError("--continue and --add-view are separate runs: give one of them")
    if not (name := continued or add_view):
        return None
    base = load_model(name)
    if window and tuple(window) != base.window:
        raise InputError(f"{name} has a {base.window[0]}x{base.window[1]} window: leave out --window")
    if add_view and len(base.views) == MOST_VIEWS:
        raise InputError(f"{name} already has {MOST_VIEWS} views, which is the limit")
    return base


def _check(out: Path, recipe: str, window: tuple[int, int] | None, tilt: float, seed: int) -> None:
    if out.suffix.lower() != ".json" or out.is_dir():
        raise InputError(f"{out}: the model must be a file whose name ends in .json")
    if out.exists():
        try:
            load_model(out)
        except InputError as error:
            raise InputError(f"{out} exists and is not a model, so it is not replaced: choose another name") from error
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{out.parent}: the folder cannot be written")
    if recipe not in MIN_HITS:
        raise InputError(f"the recipe must be 'default' or 'paper', not {recipe!r}")
    if window and not all(SMALLEST_SIDE <= side <= LARGEST_SIDE for side in window):
        raise InputError(f"the window's sides must lie between {SMALLEST_SIDE} and {LARGEST_SIDE}, not {window}")
    if not -180 <= tilt <= 180 or (tilt and recipe == "paper"):
        raise InputError("the tilt must lie between -180 and 180, and needs the default recipe")
    if seed < 0:
        raise InputError(f"the seed must not be negative, and is {seed}")


def _review(material: Material) -> None:
    """Say what was read, and stop if it cannot be enough."""
    failures = [problem for problem in material.problems if problem.failed]
    notes = [problem for problem in material.problems if not problem.failed]
    for problem in failures + notes[:_LISTED_PROBLEMS]:
        say(str(problem))
    if len(notes) > _LISTED_PROBLEMS:
        say(f"... and {len(notes) - _LISTED_PROBLEMS} more, which the report lists")
    objects, held = len(material.crops), int(material.held_out.sum())
    if objects < LEAST_OBJECTS or held in (0, objects):
        raise InputError(f"training needs at least {LEAST_OBJECTS} objects, in pictures that differ, and has {objects}")
    if not len(material.backgrounds):
        raise InputError("crops hold no background: add --backgrounds with photos or video that lack the object")
    width, height = material.window
    say(
        f"{objects:,} objects ({held:,} held back), {len(material.backgrounds):,} backgrounds, a {width}x{height} window"
    )


def _train_view(
    view: View,
    index: int,
    material: Material,
    recipe: Recipe,
    mirror: bool,
    seed: int,
    jobs: int,
    checkpoint: Checkpoint,
) -> Cascade:
    pose = Pose(
        mirror or (view.mirrored and bool(view.layers)), view.tilt, view.mirrored and not view.tilt and not view.layers
    )
    positives, miner = Positives(material, pose, Variation(), jobs), Miner(material, jobs)
    if recipe == "paper":
        return paper_cascade(view.layers, positives, miner, seed)
    cascade = checkpoint.cascades.setdefault(index, Cascade())
    goals = (plan_continued if view.layers else plan)(int(np.sum(~material.held_out)))
    grow_cascade(cascade, view.layers, goals, positives, miner, (seed, index), checkpoint.save)
    return cascade


def _finish(
    model: Model, base: Model | None, continued: bool, material: Material, cascade: Cascade, out: Path, jobs: int
) -> Model:
    """Calibrate the model, write it and its report, and tell the user how it did."""
    model = decode_model(model.encode(), out)  # what is written can be read
    say("Judging the model on the pictures that were held back")
    before = judge(base, material, jobs) if base else None
    held = judge(model, material, jobs, like=before)
    if before and continued:
        halfway = matched_halfway(before, held, model.halfway)
    else:
        halfway = calibrated_halfway(held, model.halfway)
    held, model = held.rescaled(model.halfway, halfway), replace(model, halfway=halfway)
    write_atomically(out, model.encode())

    tips, report = advice(material, cascade, held), out.with_suffix(".html")
    write_report(report, model, material, held, [np.array(stage) for stage in cascade.stages], tips)
    for line in (verdict(held, before), *tips, f"Wrote {out} and its report, {report}"):
        say(line)
    return model
