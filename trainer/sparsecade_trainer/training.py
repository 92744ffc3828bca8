"""A whole training run, from pictures to a model file and its report."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from sparsecade.errors import InputError
from sparsecade.io.files import write_atomically
from sparsecade.model.loading import decode_model
from sparsecade.model.schema import MAX_LAYERS, Model, Pose, Run, View
from sparsecade_trainer.datasets import Dataset, Problem
from sparsecade_trainer.material import Material, prepare
from sparsecade_trainer.progress import say
from sparsecade_trainer.recipes.cascade.calibration import calibrate
from sparsecade_trainer.recipes.cascade.growth import grow_cascade
from sparsecade_trainer.recipes.cascade.plan import plan, plan_added, plan_continued, variation
from sparsecade_trainer.recipes.checkpoint import Cascade, Checkpoint
from sparsecade_trainer.recipes.paper.recipe import paper_cascade
from sparsecade_trainer.report import write_report
from sparsecade_trainer.report.advice import advice, verdict
from sparsecade_trainer.request import Recipe, Request
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.sampling.positives import Positives

MIN_HITS = {"default": 2, "paper": 4}
MIN_OBJECTS = 5
_LISTED_PROBLEMS = 20


def train(
    data: str | Path | Sequence[str | Path] | Dataset,
    backgrounds: str | Path | Sequence[str | Path] = (),
    *,
    out: str | Path,
    recipe: Recipe = "default",
    window: tuple[int, int] | None = None,
    class_name: str | Sequence[str] | None = None,
    mirror: bool = False,
    continued: str | Path | None = None,
    add_view: str | Path | None = None,
    tilt: float = 0.0,
    margin: float = 0.0,
    seed: int = 0,
    jobs: int | None = None,
    problems: list[Problem] | None = None,
) -> Model:
    """Train a detector, write it to `out` and its report beside it, and return it.

    The arguments are the options of `sparsecade train`; `continued` is `--continue`. Inputs that were skipped are
    appended to `problems`. A run that was stopped goes on from its last layer when it is called again.
    """
    request = Request(
        Path(out), recipe, window, Pose(mirror=mirror, tilt=tilt, margin=margin), continued, add_view, seed
    )
    out, base, jobs = request.out, request.base, jobs or joblib.cpu_count()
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

    views = request.views(bool(material.facing.any()))
    key = repr((version("sparsecade"), material.fingerprint, recipe, seed, views))
    checkpoint = Checkpoint(out.with_name(f"{out.name}.checkpoint"), key)
    if done := sum(len(cascade.layers) for cascade in checkpoint.cascades.values()):
        say(f"Going on from the checkpoint, after layer {done}")

    runs = list(base.training) if base else []
    for index in range(len(views)) if continued else [len(views) - 1]:
        cascade = _train_view(request, views[index], index, material, checkpoint, jobs)
        views[index] = replace(views[index], layers=views[index].layers + cascade.layers)
        runs.append(_record(request, index, material, cascade))
        say(f"Training ended because {cascade.ending}.")

    min_hits, halfway = (base.min_hits, base.halfway) if base else (MIN_HITS[recipe], 1.0)
    model = Model(
        format="sparsecade",
        version=1,
        window=material.window,
        min_hits=min_hits,
        halfway=halfway,
        training=runs,
        views=views,
    )
    say("Judging the model on the pictures that were held back")
    model, held, before = calibrate(decode_model(model.encode(), out), base, material, jobs)
    write_atomically(out, model.encode())

    tips, report = advice(material, cascade, held), out.with_suffix(".html")
    write_report(report, model, material, held, [np.array(stage) for stage in cascade.stages], tips, jobs)
    checkpoint.remove()
    for line in (verdict(held, before), *tips, f"Wrote {out} and its report, {report}"):
        say(line)
    return model


def _review(material: Material) -> None:
    """Say what was read, and stop if it cannot be enough."""
    failures = [problem for problem in material.problems if problem.failed]
    notes = [problem for problem in material.problems if not problem.failed]
    for problem in failures + notes[:_LISTED_PROBLEMS]:
        say(str(problem))
    if len(notes) > _LISTED_PROBLEMS:
        say(f"... and {len(notes) - _LISTED_PROBLEMS} more, which the report lists")
    objects, held = len(material.crops), int(material.held_out.sum())
    if objects < MIN_OBJECTS or held in (0, objects):
        raise InputError(f"training needs at least {MIN_OBJECTS} objects, in pictures that differ, and has {objects}")
    if not len(material.backgrounds):
        raise InputError("crops hold no background: add --backgrounds with photos or video that lack the object")
    width, height = material.window
    backgrounds = len(material.backgrounds)
    say(f"{objects:,} objects ({held:,} held back), {backgrounds:,} backgrounds, a {width}x{height} window")


def _train_view(
    request: Request, view: View, index: int, material: Material, checkpoint: Checkpoint, jobs: int
) -> Cascade:
    """The layers that are to follow those the view has."""
    room = MAX_LAYERS - len(view.layers)
    if not room:
        return Cascade(ending=f"a view holds at most {MAX_LAYERS} layers")
    with threadpool_limits(1):  # so that no sum depends on the number of cores
        if request.recipe == "paper":
            cascade = paper_cascade(view, material, request.seed, jobs)
            return replace(cascade, layers=cascade.layers[:room], rates=cascade.rates[:room])
        positives, miner = (
            Positives(material, view.pose, variation(len(material.crops)), jobs),
            Miner(material.backgrounds, material.window, jobs),
        )
        cascade = checkpoint.cascades.setdefault(index, Cascade())
        objects = len(positives.objects(held_out=False))
        goals = (plan_continued if view.layers else plan_added if index else plan)(objects)[:room]
        grow_cascade(cascade, view.layers, goals, positives, miner, (request.seed, index), checkpoint.save)
        return cascade


def _record(request: Request, view: int, material: Material, cascade: Cascade) -> Run:
    return Run(
        recipe=request.recipe,
        seed=request.seed,
        data=material.names,
        objects=len(material.crops),
        backgrounds=len(material.backgrounds),
        view=view,
        layers=cascade.rates,
        ending=cascade.ending,
    )
