"""The experiments of section IV of Destrero et al., replicated on other data. docs/selection.md reads the results.

python benchmarks/replication.py DATA_FOLDER
"""

import functools
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.svm import SVC
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from common import parser_for
from face_patches import WINDOW, background_patches, face_patches
from sparsecade.jit import kernel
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

TRAIN, HELD, TEST, POOL = 2000, 1000, 5000, 20_000  # patches of each class; the pool is of backgrounds
RANK = WINDOW[0] * WINDOW[1] + 1  # of any scaled feature matrix, at most
BINS = 64  # thresholds that an AdaBoost stump chooses from


class Experiments:
    """The data, the ways to select on it, and the test of a selection. Selections are indices into the dictionary."""

    def __init__(self, data: Path, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        faces = face_patches(data, TEST + HELD + TRAIN, self.rng)
        backgrounds = background_patches(data, TEST + HELD + POOL, self.rng)
        parts = slice(TEST + HELD, TEST + HELD + TRAIN), slice(TEST, TEST + HELD), slice(TEST)
        patches = [np.concatenate([faces[part], backgrounds[part]]) for part in parts]
        self.patches, self.pool = patches[0], backgrounds[TEST + HELD :]
        self.train, self.held, self.test = self.sets = [Integrals.of(each) for each in patches]
        self.positive, self.held_positive, self.test_positive = (np.arange(2 * n) < n for n in (TRAIN, HELD, TEST))
        self.targets = class_targets(self.positive)
        self.features = dictionary(WINDOW)
        self.system = GramSystem(self.patches, self.targets, self.features)
        self.draws = draw(len(self.features), 200, self.rng)

    def first_by_method_1(self, zeros: float) -> np.ndarray:
        return merge(self.draws, solve(self.system, self.draws, functools.partial(method_1, zeros=zeros)))

    def first_by_method_2(self) -> np.ndarray:
        validation = ValidationSet(self.samples(self.draws[0])[1].T, self.held_positive)
        choose_tau = functools.partial(method_2, validation=validation, steps=1000)
        return merge(self.draws, solve(self.system, self.draws, choose_tau))

    def first_with_resampled_negatives(self) -> np.ndarray:
        """Every subproblem has its own backgrounds from the pool, and so its own Gram matrix."""
        weights = []
        for columns in self.draws:
            negatives = self.pool[self.rng.choice(POOL, TRAIN, replace=False)]
            system = GramSystem(np.concatenate([self.patches[:TRAIN], negatives]), self.targets, self.features[columns])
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
        return first[second_stage(system, self.held.values(self.features[first]), self.held_positive)]

    def third(self, second: np.ndarray) -> np.ndarray:
        return second[third_stage(self.features[second], self.train.values(self.features[second]))]

    def adaboost(self, count: int) -> np.ndarray:
        """The features of `count` rounds of discrete AdaBoost with stumps over the whole dictionary."""
        bins = np.empty((len(self.features), 2 * TRAIN), np.uint8)
        for block in np.array_split(np.arange(len(bins)), 100):
            values = self.train.values(self.features[block])
            bins[block] = np.clip((Scaling.of(values).apply(values) + 2) * BINS / 4, 0, BINS - 1)
        weights, chosen = np.full(2 * TRAIN, 1 / (2 * TRAIN)), []
        for _ in range(count):
            edges = _stump_edges(bins, weights * self.targets)
            feature, cut = np.unravel_index(np.abs(edges).argmax(), edges.shape)
            votes = np.where(bins[feature] > cut, 1, -1)
            weights *= np.exp(-np.arctanh(edges[feature, cut]) * votes * self.targets)
            weights /= weights.sum()
            chosen.append(feature)
        return np.unique(chosen)

    def samples(self, columns: np.ndarray) -> list[np.ndarray]:
        """The training, validation and test matrices of these columns."""
        scaling = Scaling(*(part[columns] for part in self.system.scaling))
        return [scaling.apply(each.values(self.features[columns])).T for each in self.sets]

    def rates(self, columns: np.ndarray, *, components: int | None = None, quadratic: bool = False) -> np.ndarray:
        """An SVM's equal error rate on the test set, and its hit rate at 0.5% false; on principal `components`."""
        train, held, test = self.samples(columns)
        if components or len(columns) > RANK:  # onto RANK axes nothing is lost, and the SVM is fitted much sooner
            axes = randomized_svd(train - train.mean(axis=0), min(components or RANK, RANK), n_iter=2, random_state=0)[
                2
            ]
            train, held, test = train @ axes.T, held @ axes.T, test @ axes.T
        if quadratic:
            fits = [
                SVC(C=cost, kernel="poly", degree=2, coef0=1, gamma=1 / len(columns)).fit(train, self.positive)
                for cost in (0.3, 3, 30)
            ]
            svm = max(fits, key=lambda fit: roc_auc_score(self.held_positive, fit.decision_function(held)))
        else:
            costs = np.array([0.03, 0.3, 3, 30]) / len(columns)
            svm = linear_svm(train, self.positive, held, self.held_positive, costs)
        false, hits, _ = roc_curve(self.test_positive, svm.decision_function(test), drop_intermediate=False)
        return np.array([np.interp(1, false + hits, false), hits[false <= 0.005].max()])


@kernel
def _stump_edges(bins: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """For each feature and cut, the weighted agreement of the labels with `bin > cut`, from -1 to 1."""
    edges = np.zeros((len(bins), BINS))
    total = signed.sum()
    for feature in range(len(bins)):
        for sample in range(len(signed)):
            edges[feature, bins[feature, sample]] += signed[sample]
        edges[feature] = total - 2 * np.cumsum(edges[feature])
    return edges


def heading(title: str) -> None:
    print(f"\n## {title}\n\n| selection | features | equal error rate | hits at 0.5% false |\n|---|---|---|---|")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    run = Experiments(arguments.data, arguments.seed)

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
    row(f"two stages, {TRAIN:,} negatives", second)
    row(f"two stages, drawn from {POOL:,}", pooled)
    row(f"three stages, {TRAIN:,} negatives", third)
    row(f"three stages, drawn from {POOL:,}", run.third(pooled))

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
