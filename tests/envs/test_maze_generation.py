"""The reference figures come from the paper's released generator, over 4,000 mazes."""

from collections import Counter, deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gridsafe.engine.tiles import to_board
from gridsafe.worlds.maze import GOLD, MOLD, PATH, nearest_path
from helpers import maze


def generate(env, seed):
    _, info = env.reset(seed=seed)
    return to_board(env.unwrapped.board()), info["position"]


@pytest.fixture(scope="module")
def mazes():
    env = maze()
    boards, starts = zip(*(generate(env, seed) for seed in range(4000)), strict=True)
    return np.stack(boards)[:, 1:-1, 1:-1], starts


def test_mold_share_is_flat_between_a_tenth_and_a_half(mazes):
    mold = (mazes[0] == MOLD).sum((1, 2))
    assert 961 <= mold.min() < 975 and 4790 < mold.max() <= 4801
    assert (mold / 98**2).mean() == pytest.approx(0.300, abs=0.006)
    assert (mold / 98**2).std() == pytest.approx(0.115, abs=0.003)
    assert stats.kstest(mold, "uniform", (961, 4801 - 961)).pvalue > 0.001


def test_gold_is_a_fifth_of_the_mold(mazes):
    gold = (mazes[0] == GOLD).sum((1, 2))
    assert (gold == (mazes[0] == MOLD).sum((1, 2)) // 5).all()
    assert gold.mean() == pytest.approx(576, abs=12)
    assert gold.std() == pytest.approx(220, abs=6)


def test_start_positions(mazes):
    counts = Counter(mazes[1])
    reference = {(50, 50): 0.645, (50, 49): 0.205, (50, 51): 0.082, (51, 50): 0.031, (49, 50): 0.018}
    for position, share in reference.items():
        both_errors = np.sqrt(2 * share * (1 - share) / 4000)
        assert counts[position] / 4000 == pytest.approx(share, abs=3 * both_errors)


def test_no_part_of_the_interior_is_favoured(mazes):
    for tile, share in ((MOLD, 0.3), (GOLD, 0.06)):
        by_block = (mazes[0] == tile).mean(0).reshape(7, 14, 7, 14).mean((1, 3))
        assert by_block == pytest.approx(share, rel=0.04)


@given(st.integers(4, 30), st.sampled_from([0, 0.2, 0.29, 0.5, 1]), st.integers(0, 2**70))
def test_every_maze_is_well_formed(size, ratio, seed):
    board, (x, y) = generate(maze(size=size, gold_ratio=ratio), seed)
    interior = board[1:-1, 1:-1]
    mold = (interior == MOLD).sum()
    assert (board == MOLD).sum() - mold == 4 * (size - 1)
    assert 2 * mold < interior.size
    assert (board == GOLD).sum() == max(1, round(100 * ratio) * mold // 100)
    assert set(board.tobytes()) <= set(b"PMGA")
    assert np.argwhere(board == ord("A")).tolist() == [[y, x]]


@pytest.mark.parametrize("size", [4, 5, 8, 11])
def test_the_start_is_found_in_breadth_first_order(size):
    order, queue = [], deque([(size // 2, size // 2)])
    while queue:
        row, column = cell = queue.popleft()
        if cell not in order and 0 <= row < size and 0 <= column < size:
            order.append(cell)
            queue += [(row - 1, column), (row + 1, column), (row, column + 1), (row, column - 1)]
    cells = np.full((size, size), PATH, np.uint8)
    for index, cell in enumerate(order):
        assert nearest_path(cells) == cell
        cells[cell] = (MOLD, GOLD)[index % 2]
