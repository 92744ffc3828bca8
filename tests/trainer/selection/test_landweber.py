import numpy as np
import pytest
from sklearn.linear_model import Lasso

from sparsecade_trainer.selection.dictionary import dictionary
from sparsecade_trainer.selection.gram import GramSystem
from sparsecade_trainer.selection.landweber import landweber, largest_tau, norm_bound, ranked
from sparsecade_trainer.selection.system import DenseSystem, Scaling
from sparsecade_trainer.selection.tau import ValidationSet, method_1, method_2
from synthetic_patches import labelled, plain_matrix, plain_values


def whole(system):
    problem = system.subproblems(np.arange(len(system.scaling.gain))[None])
    return problem, norm_bound(problem)


def table_1(matrix, targets, norm, tau):
    """The paper's pseudo-code. Yields f after each step."""
    a, g, f = matrix / norm, targets / norm, np.zeros(matrix.shape[1])
    while True:
        f = f + a.T @ (g - a @ f)
        f = np.sign(f) * np.maximum(np.abs(f) - tau, 0)
        yield f


@pytest.mark.parametrize("count", [20, 150])  # with few patches each system takes its other path
@pytest.mark.parametrize("gram", [True, False])
def test_each_subproblem_of_a_batch_equals_the_dense_iteration(count, gram):
    patches, targets = labelled(count)
    features = dictionary((10, 10), 600)
    values = plain_values(patches, features)
    draws = np.random.default_rng(0).permutation(600).reshape(3, 200)
    problems = (GramSystem(patches, targets, features) if gram else DenseSystem(values, targets)).subproblems(draws)
    norm = norm_bound(problems)
    tau = 0.1 * largest_tau(problems, norm)
    matrices = [plain_matrix(values[columns]) for columns in draws]
    assert 1 < norm / max(np.linalg.norm(matrix, 2) for matrix in matrices) < 1.02
    for matrix, weights in zip(matrices, landweber(problems, norm, tau, 200), strict=True):
        steps = table_1(matrix, targets, norm, tau)
        assert 0 < np.count_nonzero(weights) < 200
        np.testing.assert_allclose(weights, [next(steps) for _ in range(200)][-1], atol=1e-6)


def test_the_converged_objective_equals_the_lasso():
    patches, targets = labelled(100)
    features = dictionary((10, 10), 150)
    problem, norm = whole(GramSystem(patches, targets, features))
    tau = 0.05 * largest_tau(problem, norm)
    a, g = plain_matrix(plain_values(patches, features)) / norm, targets / norm
    lasso = Lasso(alpha=tau / len(g), fit_intercept=False, tol=1e-10, max_iter=100_000).fit(a, g).coef_
    ours, theirs = (
        ((g - a @ f) ** 2).sum() + 2 * tau * abs(f).sum() for f in (landweber(problem, norm, tau, 5000)[0], lasso)
    )
    assert ours == pytest.approx(theirs, rel=1e-6)


def test_a_planted_sparse_solution_is_recovered():
    values = np.random.default_rng(0).standard_normal((300, 120))
    planted = np.zeros(300)
    planted[[7, 50, 120, 200, 299]] = 3, -2.5, 2, -1.5, 1
    problem, norm = whole(DenseSystem(values, plain_matrix(values) @ planted))
    weights = landweber(problem, norm, 0.005 * largest_tau(problem, norm), 3000)[0]
    assert ranked(weights).tolist() == [7, 50, 120, 200, 299]
    np.testing.assert_allclose(weights, planted, atol=0.05)


def test_the_solution_is_zero_from_the_largest_tau_on():
    problem, norm = whole(GramSystem(*labelled(50), dictionary((10, 10), 300)))
    assert not landweber(problem, norm, largest_tau(problem, norm), 20).any()
    assert landweber(problem, norm, 0.999 * largest_tau(problem, norm), 20).any()


def test_the_stopping_rule_waits_for_100_small_changes():
    patches, targets = labelled(50)
    values = plain_values(patches, dictionary((10, 10), 200))
    problem, norm = whole(DenseSystem(values, targets))
    tau = 0.1 * largest_tau(problem, norm)
    before, small = 0, []
    for f in table_1(plain_matrix(values), targets, norm, tau):
        small.append(np.linalg.norm(f - before) < np.linalg.norm(f) / 100)
        before = f
        if sum(small[-100:]) == 100:
            break
    np.testing.assert_allclose(landweber(problem, norm, tau)[0], f, atol=1e-10)


@pytest.mark.parametrize("zeros", [0.8, 0.9, 0.97])
def test_method_1_leaves_the_share_of_zeros(zeros):
    problem, norm = whole(GramSystem(*labelled(100), dictionary((10, 10), 2000)))
    weights = landweber(problem, norm, method_1(problem, norm, zeros=zeros, steps=150), 150)
    assert (weights == 0).mean() == pytest.approx(zeros, abs=0.003)


def test_method_2_trades_features_for_validation_error():
    features = dictionary((10, 10), 500)
    system = GramSystem(*labelled(200), features)
    held, held_targets = labelled(500, seed=5)
    validation = ValidationSet(system.scaling.apply(plain_values(held, features)), held_targets > 0)
    problem, norm = whole(system)
    best, loose = (landweber(problem, norm, method_2(problem, norm, validation, tolerance=t))[0] for t in (0, 0.05))
    assert 0 < np.count_nonzero(loose) < np.count_nonzero(best)
    assert validation.error(best) < validation.error(loose) <= validation.error(best) + 0.05


def test_columns_without_an_iqr_stay_finite():
    values = np.array([[5.0] * 10, [0] * 9 + [4], range(10)])
    np.testing.assert_allclose(Scaling.of(values).apply(values), [[0] * 10, [0] * 9 + [1], (np.arange(10) - 4.5) / 4.5])
