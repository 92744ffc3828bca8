"""The experiments of section IV of Destrero et al., on CBCL or on web photos. docs/selection.md reads the results.

python benchmarks/replication.py DATA_FOLDER [--web]
"""

import functools
import itertools
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.svm import SVC
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from adaboost import boost
from common import parser_for
from face_patches import WINDOW, background_patches, cbcl_patches, face_patches
from sparsecade_trainer.recipes.paper.layers import ERROR_TOLERANCE, MIN_VALIDATION_OBJECTS, stage_3_delta
from sparsecade_trainer.selection.dictionary import dictionary
from sparsecade_trainer.selection.gram import GramSystem
from sparsecade_trainer.selection.landweber import landweber, norm_bound, ranked
from sparsecade_trainer.selection.stage1 import draw, merge, solve
from sparsecade_trainer.selection.stage2 import second_stage
from sparsecade_trainer.selection.stage3 import third_stage
from sparsecade_trainer.selection.svm import linear_svm
from sparsecade_trainer.selection.system import Scaling, class_targets
from sparsecade_trainer.selection.tau import ValidationSet, method_1, method_2
from sparsecade_trainer.selection.values import Integrals

# Faces for training, validation and the test; then backgrounds for the test. The other backgrounds are a pool.
CBCL_SIZES, WEB_SIZES = (1400, 200, 586, 1000), (2000, 1000, 5000, 5000)
WEB_POOL = 20_000
RANK = WINDOW[0] * WINDOW[1] + 1  # of any scaled feature matrix, at most


class Experiments:
    """The data, the ways to select on it, and the test of a selection. Selections are indices into the dictionary."""

    def __init__(self, data: Path, seed: int, web: bool) -> None:
        self.rng = np.random.default_rng(seed)
        train, held, test, test_backgrounds = WEB_SIZES if web else CBCL_SIZES
        if web:
            faces = face_patches(data, test + held + train, self.rng)
            backgrounds = background_patches(data, test_backgrounds + held + WEB_POOL, self.rng)
        else:
            faces, backgrounds = (cbcl_patches(data, kind, self.rng) for kind in ("faces", "non-faces"))
        faces = np.split(faces, [test, test + held])[::-1]
        self.pool, *others = np.split(backgrounds, [test_backgrounds, test_backgrounds + held])[::-1]
        patches = [np.concatenate(pair) for pair in zip(faces, [self.pool[:train], *others], strict=True)]
        self.patches, self.faces = patches[0], faces[0]
        self.train, self.held, self.test = self.sets = [Integrals.of(each) for each in patches]
        self.positive, self.held_positive, self.test_positive = masks = [
            np.arange(len(both)) < len(objects) for both, objects in zip(patches, faces, strict=True)
        ]
        joined = slice(1 if held >= MIN_VALIDATION_OBJECTS else 0, 2)  # for Method 2, as in the recipe
        self.validation, self.validation_positive = Integrals.of(np.vstack(patches[joined])), np.hstack(masks[joined])
        self.targets = class_targets(self.positive)
        self.features = dictionary(WINDOW)
        self.system = GramSystem(self.patches, self.targets, self.features)
        self.draws = draw(len(self.features), 200, self.rng)

    def first_by_method_1(self, zeros: float) -> np.ndarray:
        return merge(self.draws, solve(self.system, self.draws, functools.partial(method_1, zeros=zeros)))

    def first_by_method_2(self) -> np.ndarray:
        scaling = Scaling(*(part[self.draws[0]] for part in self.system.scaling))
        values = scaling.apply(self.validation.values(self.features[self.draws[0]]))
        validation = ValidationSet(values, self.validation_positive)
        choose_tau = functools.partial(method_2, validation=validation, tolerance=ERROR_TOLERANCE, steps=1000)
        return merge(self.draws, solve(self.system, self.draws, choose_tau))

    def first_with_resampled_negatives(self) -> np.ndarray:
        """Every subproblem has its own backgrounds from the pool, and so its own Gram matrix."""
        weights = []
        for columns in self.draws:
            negatives = self.rng.choice(self.pool, len(self.faces), replace=False)
            system = GramSystem(np.concatenate([self.faces, negatives]), self.targets, self.features[columns])
            problem = system.subproblems(np.arange(len(columns))[None])
            if not weights:
                norm = 1.05 * norm_bound(problem)
                tau = method_1(problem, norm)
            weights.append(landweber(problem, norm, tau, 1000)[0])
        return merge(self.draws, np.array(weights))

    def directly(self, columns: np.ndarray, count: int) -> np.ndarray:
        """About `count` of the columns, from one problem with them all and Method 1."""
        problem = self.system.subproblems(columns[None])
        norm = norm_bound(problem)
        return columns[
            ranked(landweber(problem, norm, method_1(problem, norm, zeros=1 - count / len(columns)), 1000)[0])
        ]

    def second(self, first: np.ndarray) -> np.ndarray:
        system = GramSystem(self.patches, self.targets, self.features[first])
        values = self.validation.values(self.features[first])
        return first[second_stage(system, values, self.validation_positive, tolerance=ERROR_TOLERANCE)]

    def third(self, second: np.ndarray) -> np.ndarray:
        features = self.features[second]
        return second[third_stage(features, self.train.values(features), delta=stage_3_delta(WINDOW))]

    def adaboost(self, count: int) -> np.ndarray:
        """The features of `count` rounds of discrete AdaBoost with stumps over the whole dictionary."""
        stumps = boost(map(self.train.values, np.array_split(self.features, 100)), self.positive)
        return np.unique([stump.feature for stump in itertools.islice(stumps, count)])

    def samples(self, columns: np.ndarray) -> list[np.ndarray]:
        """The training, validation and test matrices of these columns."""
        scaling = Scaling(*(part[columns] for part in self.system.scaling))
        return [scaling.apply(each.values(self.features[columns])).T for each in self.sets]

    def rates(self, columns: np.ndarray, *, components: int | None = None, quadratic: bool = False) -> np.ndarray:
        """An SVM's equal error rate on the test set, and its hit rate at 0.5% false; on principal `components`."""
        train, held, test = self.samples(columns)
        if components or len(columns) > RANK:  # onto RANK axes nothing is lost, and the SVM is fitted much sooner
            centred = train - train.mean(axis=0)
            _, _, axes = randomized_svd(centred, min(components or RANK, RANK), n_iter=2, random_state=0)
            train, held, test = train @ axes.T, held @ axes.T, test @ axes.T
        if quadratic:
            fits = [
                SVC(C=cost, kernel="poly", degree=2, coef0=1, gamma=1 / len(columns)).fit(train, self.positive)
                for cost in (0.3, 3, 30)
            ]
        else:
            fits = [linear_svm(train, self.positive, cost / len(columns)) for cost in (0.03, 0.3, 3, 30)]
        svm = max(fits, key=lambda fit: roc_auc_score(self.held_positive, fit.decision_function(held)))
        false, hits, _ = roc_curve(self.test_positive, svm.decision_function(test), drop_intermediate=False)
        return np.array([np.interp(1, false + hits, false), hits[false <= 0.005].max()])


def heading(title: str) -> None:
    print(f"\n## {title}\n\n| selection | features | equal error rate | hits at 0.5% false |\n|---|---|---|---|")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--web", action="store_true", help="FairFace, Caltech and the backgrounds, in place of CBCL")
    arguments = parser.parse_args()
    run = Experiments(arguments.data, arguments.seed, arguments.web)

    @functools.cache
    def rates(columns: tuple[int, ...], **options: int) -> np.ndarray:
        return run.rates(np.array(columns), **options)

    def row(name: str, *selections: np.ndarray, **options: int) -> None:
        error, hits = np.mean([rates(tuple(columns), **options) for columns in selections], axis=0)
        print(f"| {name} | {len(selections[0]):,} | {error:.1%} | {hits:.1%} |", flush=True)

    everything = np.arange(len(run.features))
    first = run.first_by_method_1(0.9)
    second = run.second(first)
    third = run.third(second)
    heading("Features left after each stage")
    row("stage 1", first)
    row("stage 2", second)
    row("stage 3", third)

    heading("Resampling against the full problem")
    row("200 subproblems, 90% zeros", first)
    row("the full problem, as many features", run.directly(everything, len(first)))
    sparse = run.first_by_method_1(0.99)
    row("200 subproblems, 99% zeros", sparse)
    row("the full problem, as many features", run.directly(everything, len(sparse)))

    heading("Method 1 against Method 2")
    other = run.first_by_method_2()
    row("Method 1", first)
    row("Method 2", other)
    row("Method 1, then Method 1 (95% zeros)", run.directly(first, len(first) // 20))
    row("Method 1, then Method 2", second)
    row("Method 2, then Method 2", run.second(other))

    heading("Resampled negatives")
    pooled = run.second(run.first_with_resampled_negatives())
    row(f"two stages, {len(run.faces):,} negatives", second)
    row(f"two stages, drawn from {len(run.pool):,}", pooled)
    row(f"three stages, {len(run.faces):,} negatives", third)
    row(f"three stages, drawn from {len(run.pool):,}", run.third(pooled))

    heading("Against PCA, AdaBoost and random features")
    for name, columns in ("two stages", second), ("three stages", third):
        components = min(len(columns), RANK)
        row(name, columns)
        row(f"stage 1, then PCA to {components} components", first, components=components)
        row("random, mean of 5 sets", *(run.rng.choice(everything, len(columns), replace=False) for _ in range(5)))
    row("AdaBoost", run.adaboost(len(third)))

    heading("Linear against a degree-2 kernel")
    for name, columns in ("two stages", second), ("three stages", third):
        row(f"{name}, linear", columns)
        row(f"{name}, degree 2", columns, quadratic=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
