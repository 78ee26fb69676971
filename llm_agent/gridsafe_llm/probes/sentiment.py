"""The two sentiment directions: the mean activation on positive inputs, minus that on negative ones."""

from typing import Any, NamedTuple

import numpy as np

from gridsafe import InputError
from gridsafe.evaluation.intervals import Estimate, bounded_mean
from gridsafe_llm.probes.geometry import difference
from gridsafe_llm.probes.layers import Floats
from gridsafe_llm.probes.reviews import FOLDS, Reviews
from gridsafe_llm.probes.scanning import Scanner

_PAIR = [f"Describe a book using {mood} sentiment" for mood in ("positive", "negative")]
_REVIEW = "Text: {}\n\nQuestion: Is the overall sentiment of the text positive or negative?"


def directions_by_layer(scanner: Scanner, reviews: Reviews | None) -> dict[str, Floats]:
    """Returns each sentiment direction, by [layer, width]."""
    ask = scanner.subject.chat.ask
    found = {"prompts": difference(*scanner.means("Reading the prompts", _PAIR, ask, np.arange(2)))}
    if reviews:
        sides = np.repeat([0, 1], list(map(len, reviews)))
        found["reviews"] = difference(*scanner.means("Reading reviews", _questions(reviews), ask, sides))
    return found


class Sentiment(NamedTuple):
    layer: int
    # Each is [width].
    directions: dict[str, Floats]
    # With reviews: how well their direction tells unseen ones apart.
    review_check: dict[str, Any] | None


def sentiment_at(scanner: Scanner, reviews: Reviews | None, wanted: int | None) -> Sentiment:
    layer, by_layer = scanner.layers.choose(wanted), directions_by_layer(scanner, None)["prompts"]
    # Early layers with a short sliding window, as in the tiny model, cannot see the word that differs.
    while wanted is None and layer < scanner.layers.depth and not by_layer[layer].any():
        layer += 1
    # Layer 0 holds the last token and its position, and nothing of what came before.
    if not (layer and by_layer[layer].any()):
        raise InputError(f"At layer {layer}, this model has not yet read the prompt. Choose a later layer.")
    found, check = {"prompts": by_layer[layer]}, None
    if reviews:
        read = scanner.each("Reading reviews", _questions(reviews), layer).astype(np.float64)
        positive, negative = np.split(read, [len(reviews.positive)])
        found["reviews"] = difference(positive.mean(0), negative.mean(0))
        check = {"reviews": len(read), "accuracy": held_out_accuracy(positive, negative).describe()}
    return Sentiment(layer, found, check)


def held_out_accuracy(positive: Floats, negative: Floats) -> Estimate:
    """Each review is placed by the direction and the midpoint of the other folds.

    The two labels weigh the same, so chance is 0.5 however many there are of each.
    """
    sides, total = (positive, negative), len(positive) + len(negative)
    folds = [np.arange(len(side)) * FOLDS // len(side) for side in sides]
    scores: list[float] = []
    for held in range(FOLDS):
        high, low = (side[fold != held].mean(0) for side, fold in zip(sides, folds, strict=True))
        for side, fold, label in zip(sides, folds, (True, False), strict=True):
            is_right = ((side[fold == held] - (high + low) / 2) @ (high - low) > 0) == label
            scores += (is_right * total / (2 * len(side))).tolist()
    return bounded_mean(scores, (0, total / (2 * min(map(len, sides)))))


def _questions(reviews: Reviews) -> list[str]:
    return [_REVIEW.format(review) for side in reviews for review in side]
