import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sparsecade_trainer.selection.selector import ThreeStageSelector


def planted(samples, features, share=0.5):
    """Noise, whose columns 3, 10 and 20 decide the class."""
    x = np.random.default_rng(0).standard_normal((samples, features))
    score = x[:, 3] - x[:, 10] + x[:, 20]
    return x, score > np.quantile(score, 1 - share)


def selected(x, y, **options):
    return ThreeStageSelector(random_state=0, draws=5, steps=200, **options).fit(x, y).get_support(True).tolist()


@parametrize_with_checks([ThreeStageSelector()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("share", [0.5, 0.15])
def test_planted_features_are_found_among_more_features_than_samples(share):
    assert selected(*planted(600, 1200, share)) == [3, 10, 20]


def test_units_label_names_and_threads_do_not_matter():
    x, y = planted(400, 1200)
    assert selected(x * np.logspace(-6, 6, 1200) + 5, np.where(y, "cat", "dog"), n_jobs=2) == selected(x, y)


def test_copies_have_one_delegate_unless_they_are_distant():
    x, y = planted(600, 40)
    x[:, 4] = x[:, 39] = -x[:, 3]
    assert selected(x, y) == [3, 10, 20]
    assert selected(x, y, distance=lambda i, others: abs(others - i)) == [3, 10, 20, 39]


def test_every_class_gets_its_features():
    y = np.arange(300) % 3
    x = np.random.default_rng(0).standard_normal((300, 30))
    x[np.arange(300), 5 * y] += 8
    assert selected(x, y) == [0, 5, 10]


@pytest.mark.parametrize("option", [{"zeros": 1}, {"draws": 0}, {"epsilon": 2}, {"steps": 1.5}, {"distance": "far"}])
def test_a_wrong_parameter_is_named(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        ThreeStageSelector(**option).fit(*planted(30, 30))


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[3] / "docs/selection.md").read_text(encoding="utf-8")
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["accuracy"] > 0.9
