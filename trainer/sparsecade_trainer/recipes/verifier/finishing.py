"""What the validation photos decide once the networks are trained: the looks, the smallest size, the thresholds."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sparsecade.model.schema import Model, Sizes
from sparsecade_trainer.evaluation.held_out import scenes_of, validation_photos
from sparsecade_trainer.evaluation.scoring import class_curves, mean_average_precision
from sparsecade_trainer.material.photos import Photos
from sparsecade_trainer.recipes.verifier import plan
from sparsecade_trainer.recipes.verifier.proposer import anchors_in_a_frame
from sparsecade_trainer.recipes.verifier.thresholds import best_thresholds

CHECKED_PHOTOS = 600
COSTLY_ANCHORS = 20_000  # in a frame; with fewer, leaving out the smallest scale saves little
NEXT_SCALE = 1.5  # times the smallest size


@dataclass(frozen=True)
class Finisher:
    """Takes the cheaper of two settings wherever it loses no more than `plan.TOLERANCE` of mean AP."""

    photos: Photos
    jobs: int

    def precision(self, model: Model) -> float:
        """The mean AP on validation photos."""
        chosen = validation_photos(self.photos)
        scenes = scenes_of(model, self.photos, chosen[:: len(chosen) // CHECKED_PHOTOS + 1], self.jobs)
        return mean_average_precision(class_curves(scenes, model.classes).values())

    def with_looks(self, model: Model, *, thrifty: bool) -> Model:
        """The model with the smallest budget that will do or, if `thrifty`, the smallest of all."""
        budgets = plan.CHOICE_OF_LOOKS[:1] if thrifty else plan.CHOICE_OF_LOOKS
        choices = [[_changed(model, looks=list(looks)) for looks in ways] for ways in budgets]
        precisions = np.array([[self.precision(choice) for choice in ways] for ways in choices])
        enough = int(np.argmax(precisions.max(axis=1) >= precisions.max() - plan.TOLERANCE))
        return choices[enough][precisions[enough].argmax()]

    def with_fewer_scales(self, model: Model) -> Model:
        """The model without its smallest scale, if the verifier finds those objects from the next."""
        if not (sizes := model.sizes) or anchors_in_a_frame(model.window, sizes) < COSTLY_ANCHORS:
            return model
        pixels, shares = ((float(f"{low * NEXT_SCALE:.3g}"), high) for low, high in (sizes.pixels, sizes.shares))
        fewer = replace(model, sizes=Sizes(pixels=pixels, shares=shares))
        return fewer if self.precision(fewer) >= self.precision(model) - plan.TOLERANCE else model

    def with_thresholds(self, model: Model) -> Model:
        """From a model whose thresholds leave each confidence as it is."""
        scenes = scenes_of(model, self.photos, validation_photos(self.photos), self.jobs)
        return _changed(model, thresholds=best_thresholds(scenes, model.classes))


def _changed(model: Model, **fields: object) -> Model:
    assert model.verifier
    return replace(model, verifier=replace(model.verifier, **fields))
