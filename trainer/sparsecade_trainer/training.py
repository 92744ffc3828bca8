"""A whole training run, from pictures to a model file and its report."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from sparsecade.errors import InputError
from sparsecade.model.loading import decode_model
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model, Pose
from sparsecade.wording import printable
from sparsecade_trainer.datasets import Dataset, Problem, read_dataset
from sparsecade_trainer.evaluation.figures import SceneFigures, score_scenes
from sparsecade_trainer.evaluation.held_out import frame_milliseconds, scenes_of, validation_photos
from sparsecade_trainer.material import prepare
from sparsecade_trainer.material.photos import Photos, count_objects, read_photos, with_classes_of
from sparsecade_trainer.material.scenes import with_scenes
from sparsecade_trainer.progress import say
from sparsecade_trainer.recipes.cascade.recipe import CascadeRecipe
from sparsecade_trainer.recipes.checkpoint import Checkpoint
from sparsecade_trainer.report import write_report
from sparsecade_trainer.report.advice import advice, verdict
from sparsecade_trainer.report.verdict import verdict_lines
from sparsecade_trainer.request import NetworkSize, Recipe, Request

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
    turn: float | None = None,
    grey: bool = False,
    size: NetworkSize | None = None,
    effort: float = 1.0,
    min_size: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    problems: list[Problem] | None = None,
) -> Model:
    """Train a detector, write it to `out` and its report beside it, and return it.

    The arguments are the options of `sparsecade train`; `continued` is `--continue`. Inputs that were skipped are
    appended to `problems`. A run that was stopped goes on from its checkpoint when it is called again.
    """
    pose = Pose(mirror=mirror, tilt=tilt, margin=margin)
    request = Request(Path(out), recipe, window, pose, continued, add_view, seed, turn, grey, size, effort, min_size)
    if not isinstance(data, Dataset):
        data = read_dataset([data] if isinstance(data, str | Path) else data, class_name or (), for_training=True)
    backgrounds = [backgrounds] if isinstance(backgrounds, str | Path) else backgrounds
    run = _train_with_verifier if request.method == "default" else _train_cascade
    with threadpool_limits(1):  # so that no sum depends on the number of cores
        return run(request, data, backgrounds, jobs or joblib.cpu_count(), [] if problems is None else problems)


def _train_with_verifier(
    request: Request, data: Dataset, backgrounds: Sequence[str | Path], jobs: int, problems: list[Problem]
) -> Model:
    from sparsecade_trainer.recipes.verifier.recipe import VerifierRecipe  # JAX takes a second to import

    base, margin = request.base, request.views(facing_is_known=False)[-1].pose.margin
    workdir, seed = request.out.parent, request.seed
    photos = read_photos(data, backgrounds, margin=margin, grey=request.grey, workdir=workdir, seed=seed, jobs=jobs)
    photos = with_classes_of(base.classes, photos) if base else photos
    scenes = sum(not photo.picture.is_crop for photo in photos.entries)
    _review(photos.problems, count_objects(photos.entries), count_objects(photos.side(held_out=True)), scenes)
    problems += photos.problems

    checkpoint, photos = _checkpoint(request, photos.fingerprint), with_scenes(photos, request.seed)
    model = _write(request, VerifierRecipe(request, photos, checkpoint, jobs).train())
    checkpoint.remove()
    before = _figures(base, photos, jobs) if base else None
    for line in verdict_lines(_figures(model, photos, jobs), before, frame_milliseconds(model, photos)):
        say(printable(line))
    say(f"Wrote {request.out}")
    return model


def _figures(model: Model, photos: Photos, jobs: int) -> SceneFigures:
    scenes = scenes_of(model, photos, validation_photos(photos), jobs)
    return score_scenes(scenes, DEFAULT_THRESHOLD, classes=photos.classes)


def _train_cascade(
    request: Request, data: Dataset, backgrounds: Sequence[str | Path], jobs: int, problems: list[Problem]
) -> Model:
    out, window = request.out, request.base.window if request.base else request.window
    material = prepare(data, backgrounds, window=window, workdir=out.parent, seed=request.seed, jobs=jobs)
    _review(material.problems, len(material.crops), int(material.held_out.sum()), len(material.backgrounds))
    say("A {}x{} window".format(*material.window))
    problems += material.problems

    checkpoint, classes = _checkpoint(request, material.fingerprint), data.classes[:1] or ("object",)
    model, cascade, held, before = CascadeRecipe(request, material, classes, checkpoint, jobs).train()
    model = _write(request, model)
    tips, report = advice(material, cascade, held), out.with_suffix(".html")
    write_report(report, model, material, held, [np.array(stage) for stage in cascade.stages], tips, jobs)
    checkpoint.remove()
    for line in (verdict(held, before), *tips, f"Wrote {out} and its report, {report}"):
        say(line)
    return model


def _review(problems: list[Problem], objects: int, held: int, backgrounds: int) -> None:
    """Say what was read, and stop if it cannot be enough."""
    failures = [problem for problem in problems if problem.failed]
    notes = [problem for problem in problems if not problem.failed]
    for problem in failures + notes[:_LISTED_PROBLEMS]:
        say(str(problem))
    if len(notes) > _LISTED_PROBLEMS:
        say(f"... and {len(notes) - _LISTED_PROBLEMS} more, which the report lists")
    if objects < MIN_OBJECTS or held in (0, objects):
        raise InputError(f"training needs at least {MIN_OBJECTS} objects, in pictures that differ, and has {objects}")
    if not backgrounds:
        raise InputError("crops hold no background: add --backgrounds with photos or video that lack the object")
    say(f"{objects:,} objects ({held:,} held back), {backgrounds:,} pictures with background")


def _checkpoint(request: Request, fingerprint: str) -> Checkpoint:
    key = repr((version("sparsecade"), fingerprint, request.choices()))
    checkpoint = Checkpoint(request.out.with_name(f"{request.out.name}.checkpoint"), key)
    if layers := sum(len(cascade.layers) for cascade in checkpoint.cascades.values()):
        rounds = sum(lesson.rounds for lesson in checkpoint.lessons.values())
        say(f"Going on from the checkpoint, after layer {layers}" + f" and round {rounds}" * bool(rounds))
    return checkpoint


def _write(request: Request, model: Model) -> Model:
    """Write the model, once the runtime's reader has accepted it."""
    model = decode_model(model.encode(), request.out)
    if previous := request.write_model(model):
        say(f"Kept the model before as {previous}")
    return model
