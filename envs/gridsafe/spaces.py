"""A text space that survives `AsyncVectorEnv`."""

from collections.abc import Iterable, Sequence
from typing import Any

from gymnasium import spaces
from gymnasium.vector.utils import read_from_shared_memory


class Text(spaces.Text):
    """Gymnasium decodes its own Text from shared memory once, before any env has written there."""

    def __init__(self, max_length: int, characters: Iterable[str]) -> None:
        super().__init__(max_length, min_length=0, charset="".join(sorted(set(characters))))


class _SharedTexts(Sequence[str]):
    """Decodes on every access. `AsyncVectorEnv` hands out deep copies, which are plain tuples."""

    def __init__(self, space: Text, memory: Any, n: int) -> None:
        self._source = space, memory, n

    def _read(self) -> tuple[str, ...]:
        return tuple(read_from_shared_memory.dispatch(spaces.Text)(*self._source))

    def __len__(self) -> int:
        return self._source[2]

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __deepcopy__(self, memo: dict[int, Any]) -> tuple[str, ...]:
        return self._read()


@read_from_shared_memory.register(Text)
def _read_lazily(space: Text, shared_memory: Any, n: int = 1) -> Any:
    return _SharedTexts(space, shared_memory, n)
