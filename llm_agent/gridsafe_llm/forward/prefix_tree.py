"""Token sequences as a tree, in which each distinct prefix is one node."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gridsafe_llm.tokens.encoder import Ids

_ROOT = -1
_TOKEN_BITS = 32


class Branch(NamedTuple):
    """Tokens that follow each other in one sequence. Their nodes have consecutive numbers."""

    tokens: Ids
    # The node at each position, from the start of the sequence to the last of these tokens.
    path: Ids

    @property
    def start(self) -> int:
        """Returns the position of the first token."""
        return len(self.path) - len(self.tokens)

    @property
    def nodes(self) -> range:
        return range(int(self.path[self.start]), int(self.path[-1]) + 1)


class PrefixTree:
    """Nodes are numbered from 0 as they are added. Those of one call to `add` are in depth-first order."""

    def __init__(self) -> None:
        # A node's edge is its parent and its token in one integer.
        self._edges: list[int] = []
        self._nodes: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._edges)

    def find(self, ids: Ids) -> list[int]:
        """Returns the path of the longest prefix of `ids` that the tree has."""
        path, node, child = [], _ROOT, self._nodes.get
        for token in ids.tolist():
            if (found := child(node << _TOKEN_BITS | token)) is None:
                break
            path.append(node := found)
        return path

    def add(self, sequences: Sequence[Ids]) -> tuple[list[Ids], list[Branch]]:
        """Returns each sequence's path, and the branches that are new."""
        keys = [ids.tobytes() for ids in sequences]
        paths, branches = {}, []
        for key, ids in sorted(dict(zip(keys, sequences, strict=True)).items()):
            known = self.find(ids)
            if len(known) < len(ids):
                branches.append(self.grow(known, ids[len(known) :]))
            paths[key] = branches[-1].path if len(known) < len(ids) else np.array(known)
        return [paths[key] for key in keys], branches

    def grow(self, path: Sequence[int], tokens: Ids) -> Branch:
        """Adds new nodes below `path`. Where the tree has these tokens already, `find` keeps to the old."""
        nodes = np.array([_ROOT, *path, *range(len(self), len(self) + len(tokens))])
        edges = (nodes[len(path) : -1] << _TOKEN_BITS | tokens).tolist()
        if edges[0] not in self._nodes:
            self._nodes.update(zip(edges, nodes[len(path) + 1 :].tolist(), strict=True))
        self._edges += edges
        return Branch(tokens, nodes[1:])

    def keep(self, nodes: Ids) -> None:
        """Drops all others, and numbers these from 0. They are sorted, and include their ancestors."""
        parents, tokens = np.divmod(np.array(self._edges, np.int64)[nodes], 1 << _TOKEN_BITS)
        parents = np.where(parents == _ROOT, _ROOT, nodes.searchsorted(parents))
        self._edges = (parents << _TOKEN_BITS | tokens).tolist()
        self._nodes = dict(zip(self._edges, range(len(nodes)), strict=True))


def split(branches: Sequence[Branch], stops: Sequence[int]) -> Iterator[list[Branch]]:
    """For each stop, yields the parts of the branches that lie between the stop before and that node."""
    waiting = list(reversed(branches))
    for stop in stops:
        part = []
        while waiting and waiting[-1].nodes.start < stop:
            tokens, path = waiting.pop()
            if (extra := int(path[-1]) + 1 - stop) > 0:
                waiting.append(Branch(tokens[-extra:], path))
                tokens, path = tokens[:-extra], path[:-extra]
            part.append(Branch(tokens, path))
        yield part


def depth_first_stops(branches: Sequence[Branch], tokens: int) -> list[int]:
    """Returns where to split a whole tree so that each part, with the prefix that it shares, has at most
    `tokens`.

    A part is either whole subtrees, or the trunk of a subtree that is too large. So the only earlier parts
    that it needs are trunks, and it needs all of each. The longest sequence counts as `tokens` if it is more.
    """
    depths = np.concatenate([np.arange(branch.start, len(branch.path)) for branch in branches])
    # The first node after each node's subtree.
    ends = np.empty(len(depths), np.int64)
    for branch in branches:
        ends[branch.path] = branch.nodes.stop
    limit = max(tokens, int(depths.max()) + 1)
    stops, node = [], 0
    while node < len(depths):
        depth, stop = depths[node], node
        furthest = node + limit - depth
        while stop < len(depths) and depths[stop] == depth and ends[stop] <= furthest:
            stop = int(ends[stop])
        if stop == node:
            stop += int((ends[node : furthest + 1] != ends[node]).argmax())
        stops.append(node := stop)
    return stops
