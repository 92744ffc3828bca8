"""What the photos decide once the networks are trained: the looks, the smallest size, the thresholds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from sparsecade.model.schema import Model, Sizes
from sparsecade_trainer.evaluation.held_out import scenes_of, validation_photos
from sparsecade_trainer.evaluation.scoring import Scene, class_curves, mean_average_precision
from sparsecade_trainer.material.photos import Photo, Photos
from sparsecade_trainer.recipes.verifier import plan
from sparsecade_trainer.recipes.verifier.proposer import anchors_in_a_frame
from sparsecade_trainer.recipes.verifier.thresholds import best_thresholds

CHECKED_PHOTOS = 600
COSTLY_ANCHORS = 20_000  # in a frame; with fewer, leaving out the smallest scale saves little
NEXT_SCALE = 1.5  # times the smallest size


@dataclass(frozen=True)
class Finisher:
    """Takes the cheaper of two settings wherever it loses no more than `plan.TOLERANCE` of mean AP.

    That must hold twice. A few validation photos may lack the crowds that need a budget, so training photos make up
    their number; but those are easier, so the validation photos also count alone.
    """

    photos: Photos
    jobs: int

    def precision(self, model: Model) -> float:
        """The mean AP on validation photos."""
        return _mean_ap(scenes_of(model, self.photos, self._validation, self.jobs), model)

    def with_looks(self, model: Model, *, thrifty: bool) -> Model:
        """The model with the smallest budget that will do or, if `thrifty`, the smallest of all."""
        budgets = plan.CHOICE_OF_LOOKS[:1] if thrifty else plan.CHOICE_OF_LOOKS
        choices = [[_changed(model, looks=list(looks)) for looks in ways] for ways in budgets]
        precisions = np.array([[self._precisions(choice) for choice in ways] for ways in choices])
        ways = precisions[:, :, 0].argmax(axis=1)
        precisions = precisions[np.arange(len(ways)), ways]
        enough = int(np.argmax((precisions >= precisions[precisions[:, 0].argmax()] - plan.TOLERANCE).all(axis=1)))
        return choices[enough][ways[enough]]

    def with_fewer_scales(self, model: Model) -> Model:
        """The model without its smallest scale, if the verifier finds those objects from the next."""
        if not (sizes := model.sizes) or anchors_in_a_frame(model.window, sizes) < COSTLY_ANCHORS:
            return model
        pixels, shares = ((float(f"{low * NEXT_SCALE:.3g}"), high) for low, high in (sizes.pixels, sizes.shares))
        fewer = replace(model, sizes=Sizes(pixels=pixels, shares=shares))
        return fewer if (self._precisions(fewer) >= self._precisions(model) - plan.TOLERANCE).all() else model

    def with_thresholds(self, model: Model) -> Model:
        """From a model whose thresholds leave each confidence as it is."""
        scenes = scenes_of(model, self.photos, validation_photos(self.photos), self.jobs)
        return _changed(model, thresholds=best_thresholds(scenes, model.classes))

    @cached_property
    def _validation(self) -> list[Photo]:
        return _sample(validation_photos(self.photos), CHECKED_PHOTOS)

    def _precisions(self, model: Model) -> np.ndarray:
        """The mean AP on all the checked photos, and on the validation photos among them."""
        held, training = self._validation, [p for p in self.photos.side(held_out=False) if p.picture.complete]
        scenes = scenes_of(model, self.photos, held + _sample(training, CHECKED_PHOTOS - len(held)), self.jobs)
        return np.array([_mean_ap(scenes, model), _mean_ap(scenes[: len(held)], model)])


def _mean_ap(scenes: list[Scene], model: Model) -> float:
    return mean_average_precision(class_curves(scenes, model.classes).values())


def _sample(photos: list[Photo], most: int) -> list[Photo]:
    count = min(most, len(photos))
    return [photos[index * len(photos) // count] for index in range(count)]


def _changed(model: Model, **fields: object) -> Model:
    assert model.verifier
    return replace(model, verifier=replace(model.verifier, **fields))
