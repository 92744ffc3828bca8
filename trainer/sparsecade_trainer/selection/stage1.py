"""Stage 1: solve many random subproblems, and keep the features that all of theirs select (section IV-A)."""

import functools
from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from sparsecade_trainer.selection.gram import GramSystem
from sparsecade_trainer.selection.landweber import landweber, norm_bound
from sparsecade_trainer.selection.system import Subproblems, System
from sparsecade_trainer.selection.tau import method_1

SHARE = 0.1  # of the features, in each subproblem
_BATCH = 10  # subproblems that share each dense product; fixed, so that rounding does not depend on `jobs`


def first_stage(
    patches: np.ndarray,
    targets: np.ndarray,
    features: np.ndarray,
    *,
    subproblems: int = 200,
    steps: int = 1000,
    seed: int = 0,
    jobs: int | None = 1,
    measured: int | None = None,
) -> np.ndarray:
    """Indices into `features`, ranked, for uint8 `patches` (n, height, width) and `targets` (n,).

    Each subproblem has a tenth of the features, and tau leaves 90% zeros in the first. `measured` is the number of
    patches that the medians and IQRs come from (default: all). `jobs=None` uses every core.
    """
    with threadpool_limits(1, "blas"):
        system = GramSystem(patches, np.asarray(targets, np.float64), features, measured)
        draws = draw(len(features), subproblems, np.random.default_rng(seed))
        return merge(draws, solve(system, draws, functools.partial(method_1, steps=steps), steps=steps, jobs=jobs))


def draw(size: int, subproblems: int, rng: np.random.Generator, share: float = SHARE) -> np.ndarray:
    """The columns (subproblems, m) of each subproblem: a random `share` of `size`."""
    count = max(round(share * size), 1)
    return np.sort([rng.choice(size, count, replace=False, shuffle=False) for _ in range(subproblems)], axis=1)


def solve(
    system: System,
    draws: np.ndarray,
    choose_tau: Callable[[Subproblems, float], float],
    *,
    steps: int = 1000,
    jobs: int | None = 1,
) -> np.ndarray:
    """The weights of every subproblem, shaped as `draws`, with the tau that `choose_tau` finds for the first.

    All are divided by one norm, the largest, so that the one tau is the same penalty in each.
    """
    batches = [draws[start : start + _BATCH] for start in range(0, len(draws), _BATCH)]
    with Parallel(jobs or -1, require="sharedmem") as parallel:

        def each(work: Callable[[Subproblems], object]) -> list:
            return parallel(delayed(lambda batch: work(system.subproblems(batch)))(batch) for batch in batches)

        norm = max(each(norm_bound))
        tau = choose_tau(system.subproblems(draws[:1]), norm)
        return np.concatenate(each(lambda problems: landweber(problems, norm, tau, steps)))


def merge(draws: np.ndarray, weights: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    """The columns selected in the share `alpha` of their draws, ranked by mean weight.

    If none reaches `alpha`, those that come nearest. If nothing was selected at all, the first subproblem's columns.
    """
    if not weights.any():
        return draws[0]
    drawn = np.maximum(np.bincount(draws.ravel()), 1)
    share = np.bincount(draws.ravel(), weights.ravel() != 0) / drawn
    mean = np.bincount(draws.ravel(), weights.ravel()) / drawn
    kept = np.flatnonzero((share > 0) & (share >= min(alpha, share.max())))
    return kept[np.argsort(-np.abs(mean[kept]), kind="stable")]
