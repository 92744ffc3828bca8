import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import MultiTaskElasticNet
from sklearn.utils.estimator_checks import parametrize_with_checks

from sparsecade_trainer.recognition.mc_group_lasso import MCGroupLasso

PLANTED = [3, 11, 17]


def planted(seed=0, samples=200, groups=20, size=4, classes=5):
    """Noise, but for a mean of each class's own in the planted groups."""
    rng = np.random.default_rng(seed)
    y = np.arange(samples) % classes
    X = rng.normal(size=(samples, groups, size)) + 3
    X[:, PLANTED] += rng.normal(size=(classes, len(PLANTED), size))[y]
    return X.reshape(samples, -1), y


def coded(y):
    return np.where(y[:, None] == np.unique(y), 1.0, -1.0)


@parametrize_with_checks([MCGroupLasso(), MCGroupLasso(2, tau=0.05)])
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@given(st.integers(0, 99), st.floats(0.05, 1), st.sampled_from([0, 1e-3, 0.5]))
def test_the_optimality_conditions_hold(seed, tau, mu):
    X, y = planted(seed, samples=60)
    fitted = MCGroupLasso(4, tau=tau, mu=mu, tol=1e-5).fit(X, y)
    residual = coded(y) - X @ fitted.coef_.T - fitted.intercept_
    pulls = (2 * X.T @ residual / len(X) - 2 * mu * fitted.coef_.T).reshape(20, -1)
    np.testing.assert_allclose(residual.mean(axis=0), 0, atol=1e-9)
    for pull, weights in zip(pulls, fitted.coef_.T.reshape(20, -1), strict=True):
        if weights.any():
            np.testing.assert_allclose(pull, tau * weights / np.linalg.norm(weights), atol=1e-3 * tau)
        else:
            assert np.linalg.norm(pull) <= tau * 1.001


@pytest.mark.parametrize(("tau", "mu"), [(0.3, 1e-3), (0.1, 0.2)])
def test_groups_of_one_equal_the_multi_task_elastic_net(tau, mu):
    X, y = planted()
    ours = MCGroupLasso(1, tau=tau, mu=mu, tol=1e-8).fit(X, y)
    theirs = MultiTaskElasticNet(tau / 2 + mu, l1_ratio=tau / 2 / (tau / 2 + mu), tol=1e-12).fit(X, coded(y))
    assert 0 < len(ours.groups_) < X.shape[1]
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@given(st.integers(0, 99))
def test_planted_groups_are_recovered(seed):
    X, y = planted(seed)
    fitted = MCGroupLasso(4, n_groups=3).fit(X, y)
    assert sorted(fitted.groups_) == PLANTED
    np.testing.assert_array_equal(fitted.transform(X), X.reshape(200, 20, 4)[:, PLANTED].reshape(200, -1))


def test_a_groups_features_may_lie_anywhere():
    X, y = planted()
    order = np.random.default_rng(0).permutation(80)
    shuffled = MCGroupLasso(order // 4 * 10, tau=0.4, tol=1e-8).fit(X[:, order], y)
    np.testing.assert_allclose(shuffled.coef_, MCGroupLasso(4, tau=0.4, tol=1e-8).fit(X, y).coef_[:, order], atol=1e-6)


def test_the_path_ends_at_the_first_tau_with_enough_groups():
    fitted = MCGroupLasso(4, n_groups=8).fit(*planted())
    taus, counts = np.transpose(fitted.path_)
    assert (np.diff(taus) < 0).all()
    assert (taus[-1], len(fitted.groups_)) == (fitted.tau_, 8)
    assert counts[:-1].max() < 8 <= counts[-1]


def test_a_large_tau_keeps_nothing():
    assert not MCGroupLasso(4, tau=100).fit(*planted()).get_support().any()


def test_an_unfinished_solution_is_reported():
    with pytest.warns(ConvergenceWarning):
        MCGroupLasso(4, tau=0.01, tol=1e-12, max_iter=1).fit(*planted())


def test_group_labels_must_match_the_features():
    with pytest.raises(ValueError, match="3 labels for 80 features"):
        MCGroupLasso([0, 0, 1]).fit(*planted())
