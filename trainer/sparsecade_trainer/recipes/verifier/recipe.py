"""The default recipe from photos to a model: symmetries, cascades, two networks, and thresholds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import UNSET, structs

from sparsecade.detect.boxes import iou
from sparsecade.detect.proposals import Proposer
from sparsecade.detect.verifier.suppression import keep_apart
from sparsecade.model.schema import MAX_VIEWS, Model, Run, Sizes, View
from sparsecade.model.verifier import Look, Network, Verifier
from sparsecade_trainer.material.album import Album, fitting
from sparsecade_trainer.material.photos import Photos, count_objects
from sparsecade_trainer.material.scenes import mostly_crops
from sparsecade_trainer.progress import say
from sparsecade_trainer.recipes.checkpoint import Cascade, Checkpoint, Lesson
from sparsecade_trainer.recipes.verifier import plan
from sparsecade_trainer.recipes.verifier.finishing import CHECKED_PHOTOS, Finisher
from sparsecade_trainer.recipes.verifier.geometry import derive_sizes, derive_windows, from_width, joined_sizes
from sparsecade_trainer.recipes.verifier.network import Shape
from sparsecade_trainer.recipes.verifier.proposer import (
    ObjectWindows,
    anchors_in_a_frame,
    grow_proposer,
    shrunk_backgrounds,
)
from sparsecade_trainer.recipes.verifier.rounds import School
from sparsecade_trainer.recipes.verifier.symmetry import MAX_SHARES, with_symmetries
from sparsecade_trainer.request import Request
from sparsecade_trainer.sampling.cuts import Augmentation
from sparsecade_trainer.sampling.hard_negatives import Miner

PROPOSED = 0.35  # the overlap at which a proposal is near enough for the first network
ENOUGH_PROPOSED = 0.95  # of the objects: if a model that is continued proposes fewer, it gets another view
_ALBUMS, _CASCADES, _NETWORKS = range(3)  # streams of random numbers


@dataclass
class VerifierRecipe:
    """One run. All that it draws follows from the request's seed."""

    request: Request
    photos: Photos
    checkpoint: Checkpoint
    jobs: int

    def train(self) -> Model:
        """The finished model."""
        base, views, runs = self.request.base, *self._train_views()
        window = base.window if base else views[0].window
        assert window
        views = [structs.replace(view, window=UNSET) if view.window == window else view for view in views]
        proposer = Proposer(window, views, self._sizes)

        def model(networks: list[Network], looks: tuple[Look, ...]) -> Model:
            return Model(
                format="sparsecade",
                version=2,
                classes=self.photos.classes,
                window=window,
                min_hits=1,
                halfway=1.0,
                training=runs,
                views=views,
                sizes=self._sizes,
                verifier=self._verifier(networks, looks),
            )

        request, finisher = self.request, Finisher(self.photos, self.jobs)
        first = self._train_network(plan.SCREENING, proposer, [])
        size = request.size or ("small" if self._from_crops else None)  # made-up scenes make every object look easy
        course = plan.DECIDING[size or "large"]
        if not (size or base) and finisher.precision(model([first], plan.LOOKS_OF_ONE)) >= plan.EASY_PRECISION:
            say("The first network already finds nearly everything, so the second is small")
            course = plan.EASY
        trained = model([first, self._train_network(course, proposer, [first])], plan.LOOKS)
        if self._from_crops:  # nor can a budget be chosen on them
            return finisher.with_thresholds(trained)
        if not (request.min_size or base):
            trained = finisher.with_fewer_scales(trained)
        return finisher.with_thresholds(finisher.with_looks(trained, thrifty=request.size == "small"))

    @cached_property
    def _from_crops(self) -> bool:
        return mostly_crops(self.photos.entries)

    @cached_property
    def _school(self) -> School:
        request, base = self.request, self.request.base
        channels = base.verifier.channels if base and base.verifier else self.photos.channels
        poses = [view.pose for view in request.views(facing_is_known=False)]
        school = School(self.photos, channels, Augmentation(), self.jobs, enlarging=bool(request.min_size))
        rng = np.random.default_rng([request.seed, _ALBUMS])
        found = with_symmetries(school.augmentation, school.album(rng), rng)
        if any(pose.mirror for pose in poses):
            found = replace(found, mirrored=0.5)
        if request.turn is not None:
            found = replace(found, turn=request.turn, flipped=0.0, quarter_turned=0.0, spun=0.0)
        colourless = float(np.mean([len(photo.shape) == 2 for photo in self.photos.entries]))
        if channels == 3:  # or grey itself would mark a crop as background
            found = replace(found, grey=min(max(found.grey, colourless), plan.MAX_GREY))
        if self._from_crops:
            found = replace(found, transplanted=plan.CROP_TRANSPLANTED)
        school.augmentation = replace(found, tilts=tuple(dict.fromkeys(pose.tilt for pose in poses)))
        say(f"The examples are {school.augmentation.described()}")
        return school

    @cached_property
    def _sizes(self) -> Sizes | None:
        sizes, base = derive_sizes(self.photos.entries), self.request.base
        sizes = joined_sizes(base.sizes, sizes or base.sizes) if base else sizes
        return from_width(sizes, self.request.min_size, self.photos.entries) if self.request.min_size else sizes

    def _train_views(self) -> tuple[list[View], list[Run]]:
        """The views of the model that is built on, if any, and then a new one for each window."""
        request, school, base = self.request, self._school, self.request.base
        views, runs = (list(base.views), list(base.training)) if base else ([], [])
        if base and request.continued and (len(views) == MAX_VIEWS or self._proposed_share(base) >= ENOUGH_PROPOSED):
            return views, [*runs, self._record(0, Cascade(ending="the cascade already proposes these objects"))]

        pose, rng = request.views(facing_is_known=False)[-1].pose, np.random.default_rng([request.seed, _ALBUMS, 1])
        augmentation = replace(school.augmentation, tilts=(pose.tilt,))
        sideways = augmentation.quarter_turned > MAX_SHARES[-1] / 2
        windows = [request.window] if request.window else derive_windows(self.photos.entries, pose.tilt, sideways)
        windows = windows[: MAX_VIEWS - len(views)]
        held_out = fitting(
            [photo for photo in self.photos.side(held_out=True) if len(photo.objects)], school.channels, rng
        )
        albums = school.album(rng), Album(self.photos, held_out, school.channels)
        for index, window in enumerate(windows):
            say("A cascade for a {}x{} window".format(*window))
            cascade = self.checkpoint.cascades.setdefault(len(views), Cascade())
            training, validation = (ObjectWindows(album, windows, index, augmentation) for album in albums)
            miner = Miner(shrunk_backgrounds(self.photos, window, self._sizes), window, self.jobs)
            goals = plan.layer_goals(request.effort, anchors_in_a_frame(window, self._sizes))
            seed = (request.seed, _CASCADES, len(views))
            grow_proposer(cascade, goals, training, validation, miner, seed, self.checkpoint.save)
            runs.append(self._record(len(views), cascade))
            views.append(View(pose=pose, window=window, layers=cascade.layers))
        return views, runs

    def _train_network(self, course: plan.Course, proposer: Proposer, earlier: list[Network]) -> Network:
        """The network that follows the earlier ones. One that is built on learns the less, the more it has seen."""
        index, base, objects = len(earlier), self.request.base, count_objects(self.photos.entries)
        steps, start, pace = course.steps * self.request.effort * plan.length_for(objects), None, 1.0
        if self._from_crops:
            course = course._replace(shape=course.shape._replace(context=plan.CROP_CONTEXT))
        if base and base.verifier:
            start = base.verifier.networks[min(index, len(base.verifier.networks) - 1)]
            novelty = min(objects / max((run.objects for run in base.training), default=1), 1)
            course, steps, pace = (
                course._replace(shape=Shape.of(start)),
                steps * max(novelty, 0.15),
                max(0.7 * novelty, 0.03),
            )
        course = course._replace(steps=round(steps))
        say(f"The {course.name} learns from {course.steps * course.batch:,} crops of side {course.shape.side}")

        def verifier(network: Network) -> Verifier:
            return self._verifier([*earlier, network], plan.LOOKS[: index + 1])

        lesson, seed = self.checkpoint.lessons.setdefault(index, Lesson()), (self.request.seed, _NETWORKS, index)
        return self._school.teach(course, proposer, verifier, lesson, seed, self.checkpoint.save, start, pace)

    def _verifier(self, networks: list[Network], looks: tuple[Look, ...]) -> Verifier:
        """With thresholds that leave each confidence as it is."""
        channels, thresholds = self._school.channels, [0.5] * len(self.photos.classes)
        return Verifier(
            channels=channels, networks=networks, looks=list(looks), overlap=plan.FINAL_OVERLAP, thresholds=thresholds
        )

    def _proposed_share(self, model: Model) -> float:
        """The share of the objects that a model's cascades hand to its first network."""
        proposer, look, found = Proposer(model.window, model.views, self._sizes), plan.LOOKS[0], []
        labelled = [photo for photo in self.photos.entries if len(photo.objects)]
        for photo in labelled[:: -(-len(labelled) // CHECKED_PHOTOS)]:
            count = look.budget + look.per_object * len(photo.objects)
            boxes = keep_apart(proposer.propose(self.photos.image(photo)), look.floor, look.overlap, count)
            boxes[:, :2] -= boxes[:, 2:4] / 2
            found += list(iou(photo.objects, boxes[:, :4]).max(axis=1, initial=0) >= PROPOSED)
        return float(np.mean(found))

    def _record(self, view: int, cascade: Cascade) -> Run:
        objects, pictures = count_objects(self.photos.entries), sum(not p.picture.is_crop for p in self.photos.entries)
        return self.request.record(self.photos.names, objects, pictures, view, cascade)
