"""A network's training in rounds: load an album, mine it with the runtime's own code, learn from it, and again."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import cv2
import jax
import numpy as np
from msgspec.structs import replace

from sparsecade.detect.proposals import Proposer
from sparsecade.detect.verifier.looks import Judge
from sparsecade.detect.verifier.suppression import LOGIT, keep_apart
from sparsecade.model.verifier import BOX_OUTPUTS, Network, Verifier
from sparsecade.parallel import ahead
from sparsecade_trainer.material.album import Album, fitting
from sparsecade_trainer.material.photos import Photos, count_objects
from sparsecade_trainer.progress import bar
from sparsecade_trainer.recipes.checkpoint import Lesson
from sparsecade_trainer.recipes.verifier.examples import Examples, Handed
from sparsecade_trainer.recipes.verifier.learning import Learner
from sparsecade_trainer.recipes.verifier.network import fresh_weights, stored, unfolded
from sparsecade_trainer.recipes.verifier.plan import Course, decay_for
from sparsecade_trainer.sampling.cuts import Augmentation

ROUND_STEPS = 1200
MIN_ROUNDS, MAX_ROUNDS = 3, 30
MINED_PIXELS = 300_000_000  # in a round
DEPTH = 2.5  # mining looks at this many times the runtime's budget, since it has met the training photos before
ENLARGED_SHARE, MAX_ZOOM = 0.3, 10
_BATCHES = 8  # that are drawn at once
_NOTHING = np.empty((0, 5), np.float32)


def mined_part(image: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """A photo or, by four random shares, an enlarged part of it; the zoom; and the part's corner.

    A large, soft picture is full of small blurs that no training photo has.
    """
    if draws[0] >= ENLARGED_SHARE:
        return image, 1.0, np.zeros(2)
    zoom, size = 2 * (MAX_ZOOM / 2) ** draws[1], np.array(image.shape[1::-1])
    width, height = part = np.ceil(size / zoom).astype(int)
    x, y = corner = ((size - part) * draws[2:]).astype(int)
    return cv2.resize(image[y : y + height, x : x + width], None, fx=zoom, fy=zoom), zoom, corner


@dataclass
class School:
    """What the networks of one run learn from."""

    photos: Photos
    channels: Literal[1, 3]
    augmentation: Augmentation
    jobs: int
    enlarging: bool = False  # whether the last network also mines enlarged parts of the photos
    _album: Album | None = field(default=None, init=False)

    def album(self, rng: np.random.Generator) -> Album:
        """Training photos in memory: always the same if all fit, else a new choice."""
        training = self.photos.side(held_out=False)
        chosen = fitting(training, self.channels, rng)
        if self._album is None or len(self._album.photos) < len(training):
            self._album = None  # so that two never share the memory
            self._album = Album(self.photos, chosen, self.channels)
        return self._album

    def teach(
        self,
        course: Course,
        proposer: Proposer,
        verifier: Callable[[Network], Verifier],
        lesson: Lesson,
        seed: Sequence[int],
        on_round: Callable[[], None],
        start: Network | None = None,
        pace: float = 1.0,
    ) -> Network:
        """Train a network, from `start` if there is one. `verifier` puts it last in a verifier.

        A round depends only on the seed and on the state before it, which `lesson` keeps.
        """
        rounds = min(max(course.steps // ROUND_STEPS, MIN_ROUNDS), MAX_ROUNDS)
        outputs = BOX_OUTPUTS + len(self.photos.classes)
        draws = -(-course.steps // (rounds * _BATCHES))
        pixels = sum(photo.shape[0] * photo.shape[1] for photo in self.photos.side(held_out=False))
        learner = Learner(course.shape, rounds * draws * _BATCHES, pace, decay_for(count_objects(self.photos.entries)))
        state = learner.start(fresh_weights(course.shape, self.channels, outputs, np.random.default_rng(seed)))
        if lesson.rounds:
            state = jax.tree.unflatten(jax.tree.structure(state), lesson.arrays())
        with bar(course.name, (rounds - lesson.rounds) * draws) as progress:
            for number in range(lesson.rounds, rounds):
                rng = np.random.default_rng([*seed, number])
                album = self.album(rng)
                so_far = verifier(stored(course.shape, state.weights, state.moments))
                handed = self._mine(album, proposer, so_far, rng, judged=number > 0)
                examples = Examples(album, handed, course.shape, course.duty, self.augmentation, pixels)
                if start and not number:
                    state = learner.start(unfolded(start, outputs, examples.batches(1, 1024, rng).crops[0]))
                with closing(ahead(partial(examples.batches, _BATCHES, course.batch), rng.spawn(draws), 1)) as drawn:
                    for batches in drawn:
                        state = jax.block_until_ready(learner.learn(state, batches))
                        progress.update()
                del album, examples
                lesson.keep(number + 1, jax.tree.leaves(state))
                on_round()
        return stored(course.shape, state.weights, state.moments)

    def _mine(
        self, album: Album, proposer: Proposer, verifier: Verifier, rng: np.random.Generator, judged: bool
    ) -> Handed:
        """The boxes that reach the verifier's last look and, if `judged`, what it says of them."""
        judge = Judge(verifier)
        *earlier, last = (replace(look, budget=round(DEPTH * look.budget)) for look in verifier.looks)

        def mine(index: int, draws: np.ndarray) -> np.ndarray:
            image, zoom, corner = mined_part(album.image(index), draws)
            candidates, pyramid = proposer.propose(image), judge.pyramid(image)
            for look in earlier:
                candidates = judge.take_look(pyramid, candidates, look)
            count = last.budget + last.per_object * len(album.photos[index].boxes)
            candidates = keep_apart(candidates, last.floor - 2 * bool(earlier), last.overlap, count)
            if judged:
                candidates[:, LOGIT] = judge.look_at(pyramid, candidates, replace(last, carry=0.0))[:, LOGIT]
            candidates[:, :LOGIT] = candidates[:, :LOGIT] / zoom + (*corner, 0, 0)
            return candidates[:, : LOGIT + 1]

        order = rng.permutation([index for index, photo in enumerate(album.photos) if photo.picture.complete])
        costs = np.maximum(album.levels[order.astype(int), 0, 1:].prod(axis=1), 30_000)
        order = order[: np.searchsorted(np.cumsum(costs), MINED_PIXELS) + 1].astype(int)
        draws = rng.random((len(order), 4)) if self.enlarging and earlier else np.ones((len(order), 4))
        with ThreadPoolExecutor(self.jobs) as pool:
            parts = list(pool.map(mine, order, draws))
        found = np.concatenate([_NOTHING, *parts])
        return Handed(
            np.repeat(order, [len(part) for part in parts]), found[:, :LOGIT], found[:, LOGIT] if judged else None
        )
