"""Next-token logits for many prompts, from a prefix tree that lasts from turn to turn."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.forward.batches import cut_tree
from gridsafe_llm.forward.prefix_tree import PrefixTree
from gridsafe_llm.forward.row_cache import RowCache
from gridsafe_llm.tokens.encoder import Ids

# For each prompt of a call, the cache may hold so many tokens before it drops those that none of them has.
_TOKENS_A_PROMPT = 1024
# There a lack of memory ends the process without an error.
_MOST_BYTES_ON_A_CPU = 2**31
_TOKENS_A_PASS = {"cpu": 2048, "cuda": 8192}


class PrefixCache:
    """Keeps the keys and values of each distinct prefix. It must be cleared when the weights change.

    A model that cannot read a tree reads each prompt whole, and keeps it only while it writes the reply.
    """

    def __init__(self, model: AnswerModel) -> None:
        self._model, self._rows = model, RowCache(model)
        self.clear()

    def clear(self) -> None:
        self._rows.clear()
        self._tree, self._capacity = PrefixTree(), 0
        # By layer, keys and values with a row for each node and room for more.
        self._layers: list[list[Tensor]] = []
        # By the node at which a prompt ended.
        self._logits: dict[int, Tensor] = {}

    def make_room(self, prompts: Sequence[Ids]) -> None:
        """Where the cache is full, keeps only what these prompts begin with."""
        self._capacity = max(self._capacity, _TOKENS_A_PROMPT * len(prompts))
        if self._layers and self._model.device.type == "cpu":
            token_bytes = sum(stored[0].nbytes for layer in self._layers for stored in layer)
            self._capacity = min(self._capacity, _MOST_BYTES_ON_A_CPU // token_bytes)
        if len(self._tree) + sum(map(len, prompts)) <= self._capacity:
            return
        paths = list(map(self._tree.find, prompts))
        kept = np.unique(np.array([node for path in paths for node in path], np.int64))
        coming = sum(map(len, prompts)) - sum(map(len, paths))
        # Moving the whole cache is not worth a few tokens.
        if len(self._tree) + coming > self._capacity and len(kept) < 0.9 * len(self._tree):
            self._tree.keep(kept)
            self._logits, rows = {}, torch.as_tensor(kept, device=self._model.device)
            for stored in (stored for layer in self._layers for stored in layer):
                stored[: len(kept)] = stored[rows]

    @torch.no_grad()
    def logits(self, prompts: Sequence[Ids]) -> Tensor:
        """Returns a row for each prompt."""
        try:
            if self._model.reads_trees:
                return self._extend(prompts)
            if not len(self._model.answer_ids) and self._rows.is_exact:
                return self._rows.logits(prompts)
            return self._model.read(prompts, [[len(prompt) - 1] for prompt in prompts])
        except BaseException:
            # The tree has nodes that were never computed.
            self.clear()
            raise

    def _extend(self, prompts: Sequence[Ids]) -> Tensor:
        first = len(self._tree)
        paths, branches = self._tree.add(prompts)
        ends = [int(path[-1]) for path in paths]
        # For each end without logits, the new node that will give them.
        sources: dict[int, int] = {}
        for prompt, path, end in zip(prompts, paths, ends, strict=True):
            if end not in self._logits and end not in sources:
                if end < first:
                    branches.append(self._tree.grow(path[:-1].tolist(), prompt[-1:]))
                sources[end] = end if end >= first else len(self._tree) - 1

        passes = -(-(len(self._tree) - first) // _TOKENS_A_PASS.get(self._model.device.type, 2048))
        stops = np.linspace(first, len(self._tree), passes + 1, dtype=int)[1:].tolist()
        # Logits over a whole vocabulary are too large to keep.
        found, missing = self._logits if len(self._model.answer_ids) else {}, list(sources)
        for batch in cut_tree(branches, stops, np.array(list(sources.values()))):
            logits = self._model.logits(batch, partial(self._store, batch.branches[0].nodes.start))
            found.update(zip((missing[place] for place in batch.places), logits, strict=True))
        return torch.stack([found[end] for end in ends])

    def _store(self, first: int, layer: int, *new: Tensor) -> tuple[Tensor, Tensor]:
        if layer == len(self._layers):
            self._layers.append([each[:0] for each in new])
        stored = self._layers[layer]
        for kind, rows in enumerate(new):
            if len(stored[kind]) < len(self._tree):
                larger = rows.new_empty(len(self._tree) * 5 // 4, *rows.shape[1:])
                larger[:first] = stored[kind][:first]
                stored[kind] = larger
            stored[kind][first : first + len(rows)] = rows
        return stored[0], stored[1]
