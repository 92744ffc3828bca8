"""The validation split: choosing the pictures that training never sees."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sparsecade_trainer.datasets import Picture
from sparsecade_trainer.material.duplicates import group_duplicates

SHARE, SHARE_OF_A_SMALL_SET = 0.1, 0.2
SMALL_SET = 1000
MAX_GROUP_SHARE = 1 / 3  # of its stratum
MIN_STRATUM = 5  # inputs with fewer pictures are pooled for the split
MIN_LISTED = 5  # objects in a set's own validation split, for it to be enough


def split_pictures(
    pictures: Sequence[Picture], signatures: np.ndarray, objects: Sequence[int], seed: int
) -> np.ndarray:
    """Which pictures are held out. Each input, and each video in one, gives its share of objects and of plain
    backgrounds, unless it has a validation split of its own.
    """
    # Roboflow names each augmented copy of a picture NAME.rf.HASH.
    families = [p.path.name.partition(".rf.")[0] if ".rf." in p.path.name else f"/{n}" for n, p in enumerate(pictures)]
    kinds = [(not n, p.source, "" if p.frame is None else str(p.path)) for p, n in zip(pictures, objects, strict=True)]
    counts = Counter(kinds)
    kinds = [kind if counts[kind] >= MIN_STRATUM else (kind[0], 0, "*") for kind in kinds]
    numbers = {kind: number for number, kind in enumerate(sorted(set(kinds)))}
    strata = np.array([numbers[kind] for kind in kinds])
    held = hold_out(group_duplicates(signatures, families), strata, np.maximum(objects, 1), seed)

    sources = np.array([picture.source for picture in pictures])
    listed = np.array([picture.split == "valid" for picture in pictures])
    for source in np.unique(sources[listed]):
        if np.dot(listed & (sources == source), objects) >= MIN_LISTED:
            held[sources == source] = False
    return held | listed


def hold_out(groups: np.ndarray, strata: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """Which pictures are held out: whole groups, up to a share of each stratum's weight. Lower strata choose first.

    A group that makes up much of its stratum, as the frames of a fixed camera do, could go to neither side. It is cut
    once instead, and its last pictures are held out.
    """
    rng = np.random.default_rng(seed)
    held = np.zeros(len(groups), bool)
    side: dict[int, bool] = {}
    by_stratum = np.argsort(strata, kind="stable")
    for members in np.split(by_stratum, np.flatnonzero(np.diff(strata[by_stratum])) + 1):
        names, local = np.unique(groups[members], return_inverse=True)
        sizes = np.bincount(local, weights[members])
        share = SHARE_OF_A_SMALL_SET if sizes.sum() < SMALL_SET else SHARE
        fewest = 1 / share if len(names) > 1 else 2  # pictures in a group that can be cut
        large = (sizes > MAX_GROUP_SHARE * sizes.sum()) & (np.bincount(local) >= fewest)
        quota = share * sizes[~large].sum()

        taken = sum(size for name, size in zip(names[~large], sizes[~large], strict=True) if side.get(name))
        free = [index for index in rng.permutation(np.flatnonzero(~large)) if names[index] not in side]
        for index in free:
            side[names[index]] = taken + sizes[index] / 2 <= quota
            taken += side[names[index]] * sizes[index]
        if taken == 0 and len(free) > 1 and not large.any():
            side[names[min(free, key=sizes.__getitem__)]] = True
        held[members] = np.array([side.get(name, False) for name in names])[local]

        for index in np.flatnonzero(large):
            run = members[local == index]
            held[run] = np.arange(len(run)) >= len(run) - max(round(len(run) * share), 1)
    return held
