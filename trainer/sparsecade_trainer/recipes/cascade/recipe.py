"""The recipes that train a cascade alone, from material to a calibrated model."""

from dataclasses import dataclass

from msgspec.structs import replace

from sparsecade.model.schema import MAX_LAYERS, Model, View
from sparsecade_trainer.material import Material
from sparsecade_trainer.progress import say
from sparsecade_trainer.recipes.cascade.calibration import calibrate
from sparsecade_trainer.recipes.cascade.growth import grow_cascade
from sparsecade_trainer.recipes.cascade.plan import plan, plan_added, plan_continued, variation
from sparsecade_trainer.recipes.checkpoint import Cascade, Checkpoint
from sparsecade_trainer.recipes.paper.recipe import paper_cascade
from sparsecade_trainer.request import Request
from sparsecade_trainer.sampling.hard_negatives import Miner
from sparsecade_trainer.sampling.positives import Positives

MIN_HITS = {"cascade": 2, "paper": 4}


@dataclass
class CascadeRecipe:
    """One run of the recipe `cascade` or `paper`."""

    request: Request
    material: Material
    checkpoint: Checkpoint
    jobs: int

    def train(self) -> Model:
        """The finished model. The cascades that it gained are left in the checkpoint."""
        request, material, base = self.request, self.material, self.request.base
        say("A {}x{} window".format(*material.window))
        names, pictures = material.photos.names, len(material.backgrounds)
        views, runs = request.views(bool(material.facing.any())), list(base.training) if base else []
        for index in range(len(views)) if request.continued else [len(views) - 1]:
            cascade = self.checkpoint.cascades[index] = self._train_view(views[index], index)
            views[index] = replace(views[index], layers=views[index].layers + cascade.layers)
            runs.append(request.record(names, len(material.crops), pictures, index, cascade))
            say(f"Training ended because {cascade.ending}.")

        min_hits, halfway = (base.min_hits, base.halfway) if base else (MIN_HITS[request.method], 1.0)
        model = Model(
            format="sparsecade",
            version=2,
            classes=base.classes if base else material.photos.classes,
            window=material.window,
            min_hits=min_hits,
            halfway=halfway,
            training=runs,
            views=views,
        )
        say("Setting the threshold on the validation pictures")
        return calibrate(model, base, material.photos, self.jobs)

    def _train_view(self, view: View, index: int) -> Cascade:
        """The layers that are to follow those the view has."""
        material, seed, room = self.material, self.request.seed, MAX_LAYERS - len(view.layers)
        if not room:
            return Cascade(ending=f"a view holds at most {MAX_LAYERS} layers")
        if self.request.method == "paper":
            cascade = paper_cascade(view, material, seed, self.jobs)
            return replace(cascade, layers=cascade.layers[:room], rates=cascade.rates[:room])
        positives = Positives(material, view.pose, variation(len(material.crops)), self.jobs)
        miner = Miner(material.backgrounds, material.window, self.jobs)
        cascade = self.checkpoint.cascades.setdefault(index, Cascade())
        objects = len(positives.objects(held_out=False))
        goals = (plan_continued if view.layers else plan_added if index else plan)(objects)[:room]
        grow_cascade(cascade, view.layers, goals, positives, miner, (seed, index), self.checkpoint.save)
        return cascade
