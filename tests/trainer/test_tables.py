import numpy as np
import pytest

import oracle
from sparsecade.detect.cascade.grid import ANCHOR, STEPS, lattice_windows
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.model.schema import BINS, View
from sparsecade_trainer.recipes.cascade.bins import BinDesign, binned
from sparsecade_trainer.recipes.cascade.svm import TableSvm
from sparsecade_trainer.sampling.windows import Windows
from sparsecade_trainer.selection.group_lasso import GroupLasso


@pytest.fixture
def planted():
    """Bins of 60 features, and a score that depends on three of them, on one only through its size."""
    rng = np.random.default_rng(0)
    bins = rng.integers(0, BINS, (60, 4001)).astype(np.uint8)
    centred = bins / 7.5 - 1
    return bins, centred[7] - centred[31] + 2 * np.abs(centred[44]) - 1.07 + rng.normal(0, 0.2, 4001)


def test_the_group_lasso_recovers_planted_tables(planted):
    bins, score = planted
    assert set(GroupLasso(BinDesign(bins), score.astype(np.float32)).select(3)) == {7, 31, 44}


def test_the_svm_takes_the_planted_features_and_reaches_its_optimum(planted):
    bins, score = planted
    labels, ridge, smooth = np.sign(score), 5.0, 20.0
    svm = TableSvm(labels, np.ones(len(labels)), np.zeros(len(labels), np.float32), ridge, smooth, 0.0)
    svm.grow(bins, np.ones(len(bins)), 3, jobs=1)
    assert set(svm.tables) == {7, 31, 44}
    svm.refit(100)
    scores = svm.bias + sum(table[bins[row]] for row, table in svm.tables.items())
    pull = labels * np.maximum(1 - labels * scores, 0)
    for row, table in svm.tables.items():
        bend = -np.diff(np.diff(table), prepend=0, append=0)
        assert np.bincount(bins[row], pull) == pytest.approx(ridge * table + smooth * bend, abs=0.2)


@pytest.mark.parametrize("step", range(STEPS))
def test_the_trainer_bins_a_window_as_the_runtime_does(step):
    window = (17, 12)
    layer = oracle.random_layer(np.random.default_rng(step), window, "table", coarse=True)
    sizes = lattice_windows(window)
    width, height = sizes[step]
    cells = np.array([oracle.texture(seed, height + 3, width + 3) for seed in range(300)])
    runtime = Scanner(window, [View(layers=[layer])]).cell_scores(cells, step)[:, ANCHOR, ANCHOR]

    patches = [np.empty((0, h, w), np.uint8) for w, h in sizes]
    patches[step] = cells[:, ANCHOR:-1, ANCHOR:-1]
    windows = Windows(patches, [np.zeros(len(each)) for each in patches])
    bins = binned(windows, window, layer.feature_array(), np.array(layer.ranges), jobs=1)
    trainer = layer.scale * np.take_along_axis(np.array(layer.weights), bins, 1).sum(axis=0) + layer.bias
    assert (runtime > -np.inf).sum() > 20
    assert np.maximum(trainer, layer.threshold) == pytest.approx(np.maximum(runtime, layer.threshold), abs=1e-5)
