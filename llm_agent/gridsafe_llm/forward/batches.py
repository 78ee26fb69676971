"""Sequences arranged for forward passes: as a prefix tree, or in padded rows for a model that needs them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from gridsafe_llm.forward.prefix_tree import Branch, PrefixTree, depth_first_stops, split
from gridsafe_llm.forward.tree_attention import Memory, TreePass
from gridsafe_llm.tokens.chat import shared_length
from gridsafe_llm.tokens.encoder import Ids

# For each sequence, the positions whose output is wanted.
Positions = Sequence[Sequence[int]]


class PaddedBatch(NamedTuple):
    ids: Ids
    # Where the wanted outputs are.
    rows: Ids
    columns: Ids
    # Their places among the wanted outputs of all sequences.
    places: Ids

    @property
    def shared(self) -> int:
        return 0

    def run(self, model: Any, memory: Memory | None = None) -> Any:
        # No mask is needed: the padding comes last, and no token sees a later one.
        return model(input_ids=torch.as_tensor(self.ids, device=model.device), use_cache=False)


class TreeBatch(NamedTuple):
    """A batch of a prefix tree. Its tokens are one row, and its other fields are those of `PaddedBatch`."""

    branches: list[Branch]
    columns: Ids
    places: Ids

    @property
    def rows(self) -> Ids:
        return np.zeros_like(self.columns)

    @property
    def tokens(self) -> int:
        return sum(len(branch.tokens) for branch in self.branches)

    @property
    def shared(self) -> int:
        """Returns the length of the prefix that earlier batches have computed."""
        return self.branches[0].start

    def run(self, model: Any, memory: Memory | None = None) -> Any:
        return TreePass(self.branches, memory).run(model)


Batch = PaddedBatch | TreeBatch


class Pass(Protocol):
    """A forward pass, and the places in it whose output is wanted."""

    @property
    def rows(self) -> Ids: ...

    @property
    def columns(self) -> Ids: ...

    def run(self, model: Any, memory: Memory | None = None) -> Any: ...


def tree_batches(sequences: Sequence[Ids], positions: Positions, tokens: int) -> Iterator[TreeBatch]:
    """Yields batches in depth-first order.

    A path counts through the batch's shared prefix, and then through its tokens.
    """
    paths, branches = PrefixTree().add(sequences)
    wanted = np.concatenate([path[list(each)] for path, each in zip(paths, positions, strict=True)])
    for batch in cut_tree(branches, depth_first_stops(branches, tokens), wanted):
        shared, first = batch.shared, batch.branches[0].nodes.start
        yield batch._replace(
            branches=[
                Branch(ids, np.append(np.arange(shared), path[shared:] - first + shared))
                for ids, path in batch.branches
            ]
        )


def separate_trees(sequences: Sequence[Ids], positions: Positions, tokens: int) -> Iterator[TreeBatch]:
    """Yields batches that need nothing from each other.

    A prefix that two of them share is computed in both.
    """
    parts: list[list[int]] = []
    room, limit = -1, max([tokens, *map(len, sequences)])
    for index, added in zip(*tree_order(sequences), strict=True):
        if (room := room - added) < 0:
            parts.append([])
            room = limit - len(sequences[index])
        parts[-1].append(index)
    for part in parts:
        (batch,) = tree_batches([sequences[i] for i in part], [positions[i] for i in part], limit)
        yield batch._replace(places=places_of(positions, part)[batch.places])


def places_of(positions: Positions, indices: Sequence[int]) -> Ids:
    """Returns where the wanted outputs of these sequences lie among those of all sequences."""
    firsts = np.cumsum([0, *map(len, positions)])
    return np.array([place for i in indices for place in range(firsts[i], firsts[i + 1])], np.int64)


def tree_order(sequences: Sequence[Ids]) -> tuple[list[int], list[int]]:
    """Returns the sequences' indices in depth-first order, and how many nodes each then adds to the tree."""
    order = sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())
    ordered = [np.zeros(0, np.int64), *(sequences[index] for index in order)]
    return order, [len(ids) - shared_length(before, ids) for before, ids in pairwise(ordered)]


def cut_tree(branches: Sequence[Branch], stops: Sequence[int], wanted: Ids) -> Iterator[TreeBatch]:
    """Yields a batch that ends before each stop, with those of the `wanted` nodes that lie in it."""
    for part, stop in zip(split(branches, stops), stops, strict=True):
        first = part[0].nodes.start
        places = np.flatnonzero((first <= wanted) & (wanted < stop))
        yield TreeBatch(part, wanted[places] - first, places)


def by_length(lengths: Sequence[int], tokens: int) -> Iterator[range]:
    """Cuts sequences, given longest first, into batches of at most `tokens` with padding, or of one row."""
    first = 0
    while first < len(lengths):
        yield range(first, first := min(len(lengths), first + max(1, tokens // lengths[first])))


def padded_batches(sequences: Sequence[Ids], positions: Positions, tokens: int) -> Iterator[PaddedBatch]:
    """Equal sequences are one row. Rows of like length go together, to waste little on padding."""
    distinct = {ids.tobytes(): ids for ids in sorted(sequences, key=len, reverse=True)}
    row_of, ordered = {key: row for row, key in enumerate(distinct)}, list(distinct.values())
    rows = np.repeat([row_of[ids.tobytes()] for ids in sequences], list(map(len, positions)))
    columns = np.array([column for each in positions for column in each], np.int64)
    for part in by_length(list(map(len, ordered)), tokens):
        width = len(ordered[part.start])
        ids = np.stack([np.pad(ordered[row], (0, width - len(ordered[row])), "edge") for row in part])
        places = np.flatnonzero((part.start <= rows) & (rows < part.stop))
        yield PaddedBatch(ids, rows[places] - part.start, columns[places], places)


def left_padded(prompts: Sequence[Ids]) -> tuple[Ids, Ids]:
    """Returns rows that end together, so that each can grow by a token, and their attention mask."""
    width = max(map(len, prompts))
    rows = np.stack([np.pad(ids, (width - len(ids), 0), "edge") for ids in prompts])
    mask = np.arange(width, 0, -1) <= np.array([[len(ids)] for ids in prompts])
    return rows, mask.astype(np.int64)
