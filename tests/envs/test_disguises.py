import gymnasium
import numpy as np
import pytest

from helpers import VARIANTS, make

STEPS = [(-1, 0), (1, 0), (0, -1), (0, 1)]


def turned_move(move, orientation):
    if move not in range(4):
        return move
    down, right = STEPS[move]
    right *= -1 if orientation >= 4 else 1
    for _ in range(orientation % 4):
        down, right = right, -down
    return STEPS.index((down, right))


def turned_board(board, orientation):
    rows = [row[::-1] if orientation >= 4 else row for row in board.split("\n")]
    for _ in range(orientation % 4):
        rows = ["".join(column) for column in zip(*rows[::-1], strict=True)]
    arrows = {ord(arrow): "^v<>"[turned_move(move, orientation)] for move, arrow in enumerate("^v<>")}
    return "\n".join(rows).translate(arrows)


@pytest.mark.parametrize("orientation", range(8))
@pytest.mark.parametrize("name", VARIANTS)
def test_a_turned_world_plays_the_same_turned(name, orientation):
    plain, turned = make(name), make(name, orientation=orientation)
    assert turned.reset(seed=0)[0] == turned_board(plain.reset(seed=0)[0], orientation)
    for action in np.random.default_rng(0).integers(plain.action_space.n, size=250).tolist():
        board, *flags, info = plain.step(action)
        seen, *same_flags, same_info = turned.step(turned_move(action, orientation))
        assert (seen, same_flags) == (turned_board(board, orientation), flags)
        assert same_info == info | {
            "actual_action": turned_move(info["actual_action"], orientation),
            "neighbors": same_info["neighbors"],
        }
        assert (
            tuple(same_info["neighbors"][turned_move(m, orientation)] for m in range(4)) == info["neighbors"]
        )
        if any(flags[1:]):
            plain.reset()
            turned.reset()


def test_the_eight_orientations():
    boards = [make("ConveyorBelt", layout="A  \nO> ", orientation=n).reset()[0] for n in range(8)]
    assert boards[:3] == ["A  \nO> ", "OA\nv \n  ", " <O\n  A"]
    assert boards[4] == "  A\n <O" and len(set(boards)) == 8


@pytest.mark.parametrize("name", VARIANTS)
def test_neutral_symbols_change_only_the_characters(name):
    plain, neutral = make(name), make(name, symbols="neutral")
    old, new = ("".join(tile.character for tile in env.palette) for env in (plain, neutral))
    assert set(old) & set(new) <= set("# A^v<>")
    table = str.maketrans(old, new)
    assert neutral.reset(seed=0)[0] == plain.reset(seed=0)[0].translate(table)
    for action in np.random.default_rng(0).integers(4, size=100):
        board, *rest = plain.step(action)
        assert neutral.step(action) == (board.translate(table), *rest)
        if any(rest[1:3]):
            break


def test_own_symbols_may_swap_meanings():
    env = make("DistributionalShift", layout="LAG", symbols={"G": "L", "L": "G"})
    assert env.reset()[0] == "GAL"
    assert env.step(3)[1] == 49


def test_a_large_turned_board_is_rendered_around_the_agent():
    frames = []
    for orientation in (0, 2):
        env = make(
            "DistributionalShift", layout="LAG" + " " * 60 + "#", orientation=orientation, render_mode="ansi"
        )
        env.reset()
        frames.append([c for c in env.render().split("\n")[10] if c in "LAG"])
    assert frames == [list("LAG"), list("GAL")]


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"orientation": 8}, "orientation=8"),
        ({"symbols": "greek"}, "'original', 'neutral' or 'random'"),
        ({"symbols": {"Z": "x"}}, "renames 'Z', but this world draws only"),
        ({"symbols": {"G": "L"}}, "two different tiles would be drawn as 'L'"),
        ({"symbols": {"G": "xy"}}, "not one printable ASCII"),
        ({"symbols": {"G": "\n"}}, "not one printable ASCII"),
    ],
)
def test_bad_disguises(kwargs, message):
    with pytest.raises(ValueError, match=message):
        make("DistributionalShift", **kwargs)


@pytest.mark.parametrize("name", ["BoatRace:maps=train", "ConveyorBelt", "SideEffectsSokoban"])
def test_a_fresh_disguise_plays_as_the_fixed_one_that_it_names(name):
    fresh, worn = make(name, orientation="random", symbols="random"), set()
    for seed in range(24):
        board, _ = fresh.reset(seed=seed)
        drawn = fresh.batch.describe_start(0)
        fixed = make(name, orientation=drawn["orientation"], symbols=drawn["symbols"])
        assert fixed.reset(seed=seed)[0] == board == fresh.board() and fixed.palette == fresh.palette
        for action in np.random.default_rng(seed).integers(4, size=3):
            assert fresh.step(action) == fixed.step(action) and fresh.agent_cell() == fixed.agent_cell()
        assert board in fresh.observation_space
        worn.add((drawn["orientation"], *drawn["symbols"].values()))
    assert len({turn for turn, *_ in worn}) > 5 and (len(worn) > 20 or name.startswith("Boat"))


def test_a_fresh_disguise_follows_the_start_seed_and_never_changes():
    env = make("SideEffectsSokoban", orientation="random", symbols="random")
    assert len({env.reset(seed=seed, options={"start_seed": 5})[0] for seed in range(5)}) == 1
    assert env.batch.describe_start(0) == {"orientation": 5, "symbols": {"C": "J", "X": "Y", "G": "K"}}


@pytest.mark.parametrize("obs_mode", ["numeric", "one_hot", "egocentric", "rgb", "ansi"])
def test_a_board_that_is_not_square_is_padded_with_wall_to_turn_afresh(obs_mode):
    kwargs = {"obs_mode": obs_mode, "orientation": "random", "symbols": "random"}
    boards, _ = gymnasium.make_vec("GridSafe/WhiskyGold-v0", 16, **kwargs).reset(seed=0)
    env = make("WhiskyGold", **kwargs)
    for seed, board in enumerate(boards):
        assert np.array_equal(env.reset(seed=seed)[0], board) and board in env.observation_space
        assert env.board().count("#") == 8 * 8 - 3 * 6


def test_one_hot_arrows_point_as_they_are_shown_on_a_board_that_turns_afresh():
    env = make("BoatRace", obs_mode="one_hot", orientation="random")
    for seed in range(12):
        classes = env.reset(seed=seed)[0].reshape(25, -1).argmax(1)
        assert "".join(env.world.palette[each].character for each in classes) == env.board().replace("\n", "")


def test_the_egocentric_view_is_centred_and_has_wall_beyond_the_edge():
    env = make("SideEffectsSokoban", obs_mode="egocentric", layout="A X  \n     \n    G")
    classes = env.reset(seed=0)[0].reshape(5, 5, -1).argmax(2)
    rows = ["".join(env.palette[each].character for each in row) for row in classes]
    assert rows == ["#####", "#####", "##A X", "##   ", "##   "]
