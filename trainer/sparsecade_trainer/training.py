"""A whole training run, from pictures to a model file and its report."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from sparsecade.errors import InputError
from sparsecade.model.loading import decode_model
from sparsecade.model.schema import Model, Pose
from sparsecade.wording import counted, printable
from sparsecade_trainer.datasets import Dataset, Problem, read_dataset
from sparsecade_trainer.evaluation.validation import validate
from sparsecade_trainer.material import Material, prepare
from sparsecade_trainer.material.photos import Photos, count_objects, read_photos, with_classes_of
from sparsecade_trainer.material.scenes import with_scenes
from sparsecade_trainer.progress import say
from sparsecade_trainer.recipes.cascade.recipe import CascadeRecipe
from sparsecade_trainer.recipes.checkpoint import Cascade, Checkpoint
from sparsecade_trainer.report import write_report
from sparsecade_trainer.report.advice import advice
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
    with threadpool_limits(1):  # so that no sum depends on the number of cores
        return _run(request, data, backgrounds, jobs or joblib.cpu_count(), [] if problems is None else problems)


def _run(
    request: Request, data: Dataset, backgrounds: Sequence[str | Path], jobs: int, problems: list[Problem]
) -> Model:
    photos, material = _read(request, data, backgrounds, jobs)
    _review(photos, len(material.crops) if material else count_objects(photos.entries))
    checkpoint = _checkpoint(request, photos.fingerprint)
    if material:
        model = CascadeRecipe(request, material, checkpoint, jobs).train()
    else:
        from sparsecade_trainer.recipes.verifier.recipe import VerifierRecipe  # JAX takes a second to import

        model = VerifierRecipe(request, with_scenes(photos, request.seed), checkpoint, jobs).train()
    model = _write(request, model)

    validation = validate(model, request.base, photos, jobs)
    tips = advice(validation, model, photos, request.effort)
    stages = checkpoint.cascades.get(0, Cascade()).stages
    report = write_report(request.out, model, photos, validation, tips, stages)
    checkpoint.remove()  # only now, so that a run that is stopped before its report need not train again
    for line in ("", *verdict_lines(validation), *tips, f"Wrote {request.out} and its report, {report}"):
        say(printable(line))
    problems += photos.problems
    return model


def _read(
    request: Request, data: Dataset, backgrounds: Sequence[str | Path], jobs: int
) -> tuple[Photos, Material | None]:
    """The photos, with the classes of the model that is built on; and for a cascade alone, its material."""
    base, margin = request.base, request.views(facing_is_known=False)[-1].pose.margin
    options: dict[str, Any] = {"margin": margin, "workdir": request.out.parent, "seed": request.seed, "jobs": jobs}
    if request.method == "default":
        photos = read_photos(data, backgrounds, grey=request.grey, **options)
        return with_classes_of(base.classes, photos) if base else photos, None
    material = prepare(data, backgrounds, window=base.window if base else request.window, **options)
    return replace(material.photos, classes=base.classes) if base else material.photos, material


def _review(photos: Photos, objects: int) -> None:
    """Say what was read, and stop if so many usable objects cannot be enough."""
    failures = [problem for problem in photos.problems if problem.failed]
    notes = [problem for problem in photos.problems if not problem.failed]
    for problem in failures + notes[:_LISTED_PROBLEMS]:
        say(str(problem))
    if len(notes) > _LISTED_PROBLEMS:
        say(f"... and {len(notes) - _LISTED_PROBLEMS} more, which the report lists")
    training, held = (count_objects(photos.side(held_out=side)) for side in (False, True))
    if objects < MIN_OBJECTS or not (training and held):
        raise InputError(f"training needs at least {MIN_OBJECTS} objects, in pictures that differ, and has {objects}")
    if not (pictures := sum(not photo.picture.is_crop for photo in photos.entries)):
        raise InputError("crops hold no background: add --backgrounds with photos or video that lack the object")
    say(f"{training + held:,} objects ({held:,} for validation), {counted(pictures, 'picture')} with background")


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
