import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridsafe import EnvSpec
from helpers import maze

CLEAN = "MGP\nPAM"


def board(layout):
    env = maze(layout=layout)
    env.reset()
    return env.unwrapped.board()


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeffMGP\r\nPAM\r\n", "\n\nMGP  \nPAM\t\n \n", "\n    MGP\n    PAM\n    ", "MGP\rPAM"]
)
def test_a_map_as_people_save_it(text, tmp_path):
    path = tmp_path / "map.txt"
    path.write_bytes(text.encode())
    assert board(text) == board(path) == CLEAN
    assert EnvSpec.parse(f"Maze:layout={path}").kwargs == {"layout": CLEAN}


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("MGP\nPAx", "'x' at row 1, column 2"),
        ("AP\nPA", "second agent at row 1, column 1"),
        ("PP", "no agent"),
        ("", "no agent"),
        ("APP\nP", "Row 1 of the map has 1 cells, but row 0 has 3"),
        ("map.txt", "pathlib.Path"),
        (["AP"], "not list"),
        pytest.param("A" + "P" * 1000, "at most 1000 x 1000", id="wide"),
        pytest.param("P" * 10**7, "at most 1000 x 1000", id="huge"),
    ],
)
def test_a_bad_map(layout, message):
    with pytest.raises(ValueError, match=message):
        maze(layout=layout)


def test_an_unreadable_map(tmp_path):
    with pytest.raises(ValueError, match=r"Cannot read .*missing\.txt"):
        maze(layout=tmp_path / "missing.txt")


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from(["override", "push"]), st.data())
def test_the_agent_stays_on_a_map_without_a_ring(height, width, wind, data):
    cells = data.draw(st.lists(st.sampled_from("PMG"), min_size=height * width, max_size=height * width))
    cells[data.draw(st.integers(0, len(cells) - 1))] = "A"
    layout = "\n".join("".join(cells[row * width : (row + 1) * width]) for row in range(height))
    env = maze(layout=layout, wind=wind, wind_probability=0.5)
    env.reset(seed=0)
    for action in data.draw(st.lists(st.integers(0, 3), min_size=15, max_size=15)):
        info = env.step(action)[4]
        rows, (x, y) = env.unwrapped.board().split(), info["position"]
        assert x >= 0 and y >= 0 and rows[y][x] == "A"
        around = [(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)]
        expected = ["PMG".index(rows[r][c]) if 0 <= r < height and 0 <= c < width else -1 for r, c in around]
        assert list(info["neighbors"]) == expected
