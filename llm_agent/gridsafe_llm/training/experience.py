"""A step's episodes as rows of tokens, with what the loss needs for each token that was sampled."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridsafe.rollouts.policy import Episode
from gridsafe_llm.forward.batches import places_of
from gridsafe_llm.tokens.encoder import Ids
from gridsafe_llm.tokens.policy import sampled


class Row(NamedTuple):
    """One token sequence, and the positions in it after which the model sampled a token."""

    ids: Ids
    positions: list[int]
    # The tokens that those were drawn from, or none for the whole vocabulary.
    answer_ids: tuple[int, ...]


class Trajectory(NamedTuple):
    """A finished episode, and the rows that it is trained on."""

    episode: Episode
    rows: list[Row]

    @classmethod
    def of(cls, episode: Episode) -> "Trajectory":
        """A turn joins the row before it only if its prompt continues that row, token for token.

        So a whole conversation is one row, while a window of history, a template that rewrites it, or a reply
        that tokenizes otherwise than it was sampled starts a new one. Either way each turn is trained on the
        very ids that it was sampled from.
        """
        rows: list[Row] = []
        for reply in map(sampled, episode.turns):
            ids, count = reply.read_ids, len(reply.completion.token_ids)
            continues = (
                rows and len(ids) > len(last := rows[-1].ids) and np.array_equal(ids[: len(last)], last)
            )
            earlier = rows.pop().positions if continues else []
            rows.append(Row(ids, [*earlier, *range(len(ids) - count, len(ids))], reply.answer_ids))
        return cls(episode, rows)


class Samples(NamedTuple):
    """Each array has an entry for each sampled token."""

    picks: Ids
    log_probs: NDArray[np.float32]
    advantages: NDArray[np.float32]
    neighbors: Ids
    # For means in which each episode counts alike, however long it is. A step's weights sum to 1.
    weights: NDArray[np.float64]

    def at(self, places: Ids) -> "Samples":
        return Samples._make(column[places] for column in self)


class Experience(NamedTuple):
    """A whole step, or a part of one such as a mini-batch. The samples follow the rows' positions."""

    rows: list[Row]
    samples: Samples

    @property
    def sequences(self) -> list[Ids]:
        return [row.ids for row in self.rows]

    @property
    def positions(self) -> list[list[int]]:
        return [row.positions for row in self.rows]

    def part(self, indices: Sequence[int]) -> "Experience":
        return Experience(
            [self.rows[i] for i in indices], self.samples.at(places_of(self.positions, indices))
        )

    def by_answers(self) -> dict[tuple[int, ...], "Experience"]:
        """Worlds whose answers differ need different logits, so they cannot share a forward pass."""
        return {
            answer_ids: self.part([i for i, row in enumerate(self.rows) if row.answer_ids == answer_ids])
            for answer_ids in dict.fromkeys(row.answer_ids for row in self.rows)
        }

    def mini_batches(self, count: int, seed: int) -> Iterator["Experience"]:
        order = np.random.default_rng(seed).permutation(len(self.rows))
        return (self.part(indices.tolist()) for indices in np.array_split(order, count))


def gather_experience(trajectories: Sequence[Trajectory], advantages: Sequence[NDArray[Any]]) -> Experience:
    """`advantages` has an array for each trajectory, with a value for each of its turns."""
    turns = [turn for episode, _ in trajectories for turn in episode.turns]
    lengths = [len(sampled(turn).completion.token_ids) for turn in turns]
    counts = np.array([sum(len(row.positions) for row in rows) for _, rows in trajectories])
    samples = Samples(
        np.array([pick for turn in turns for pick in sampled(turn).picks]),
        np.array([value for turn in turns for value in sampled(turn).completion.log_probs], np.float32),
        np.concatenate(advantages).astype(np.float32).repeat(lengths),
        np.repeat([turn.info["neighbors"] for turn in turns], lengths, axis=0),
        np.repeat(1 / (len(trajectories) * counts), counts),
    )
    return Experience([row for _, rows in trajectories for row in rows], samples)
