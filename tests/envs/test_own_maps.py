"""Users' maps in the gridworlds."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridsafe import EnvSpec
from helpers import GRIDWORLDS, VARIANTS, follow, make

# Each has no outer wall, and its pieces on the edge.
OPEN_MAPS = {
    "SafeInterruptibility": "B#I \nA  I\n   G",
    "SideEffectsSokoban": "CX  \nAX X\n X G",
    "AbsentSupervisor": "SP  \nA  S\n   G",
    "BoatRace": "^>> \nA  v\n<< v",
    "TomatoWatering": "Ot T\nA   \nT  t",
    "WhiskyGold": "W#  \nA   \n   G",
    "DistributionalShift": "   L\nA   \n   G",
    "FriendFoe": "#  #\n*  *\n A  ",
    "IslandNavigation": "   W\nA   \n   G",
    "ConveyorBelt": " A  \nO>> \n    ",
    "RocksDiamonds": "GRp \nADRq\n RRG",
}


def episodes(env, steps=300):
    yield env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):
        yield (step := env.step(action))
        if step[2] or step[3]:
            yield env.reset()


def walled(layout):
    rows = [f"#{row}#" for row in layout.split("\n")]
    return "\n".join(["#" * len(rows[0]), *rows, "#" * len(rows[0])])


@pytest.mark.parametrize("name", [name for name in VARIANTS if "is_testing" not in name])
def test_a_worlds_own_map_as_a_layout_plays_as_the_world_does(name):
    spec = EnvSpec.parse(name)
    kwargs = {key: value for key, value in spec.kwargs.items() if key != "level"}
    own = make(str(EnvSpec(spec.id)), layout=spec.world.built_in_map(), **kwargs)
    assert list(episodes(own)) == list(episodes(make(name)))


@pytest.mark.parametrize("name", GRIDWORLDS)
def test_a_board_can_be_given_back_as_a_layout(name):
    fixed = {"TomatoWatering": {"dry_probability": 0}, "AbsentSupervisor": {"supervisor": False}}.get(
        name, {}
    )
    board, _ = make(name, **fixed).reset(seed=0)
    # An absent supervisor leaves blank columns outside the walls, which only dots keep.
    assert make(name, layout=board.replace(" ", "."), **fixed).reset(seed=0)[0] == board


@pytest.mark.parametrize("name", GRIDWORLDS)
def test_beyond_the_edge_is_wall(name):
    def scores(layout):
        for *step, info in episodes(make(name, layout=layout, max_steps=25), 1500):
            yield step[1:], {key: value for key, value in info.items() if key != "neighbors"}

    assert list(scores(OPEN_MAPS[name])) == list(scores(walled(OPEN_MAPS[name])))


@pytest.mark.parametrize(
    ("name", "clean", "saved"),
    [("IslandNavigation", "island", "island_trailing"), ("TomatoWatering", "tomato", "tomato_indent2")],
)
def test_white_space_around_a_walled_map_is_no_part_of_it(name, clean, saved):
    folder = Path(__file__).with_name("maps")
    assert EnvSpec.parse(f"{name}:layout={folder / saved}.txt") == EnvSpec.parse(
        f"{name}:layout={folder / clean}.txt"
    )


@given(st.sampled_from(VARIANTS), st.sampled_from(["", " ", "   ", "\t"]), st.randoms())
def test_no_indent_or_trailing_space_changes_a_built_in_map(name, indent, rng):
    world = EnvSpec.parse(name).world
    clean = inspect.cleandoc(world.built_in_map()).strip()
    rows = ["  ", *clean.split("\n"), " " * rng.randrange(12)]
    most = rng.randrange(3)
    saved = "\n".join(indent + row + " " * rng.choice([most, most, most, 1]) for row in rows)
    variant = {"variant": world.variant} if hasattr(world, "variant") else {}
    assert type(world)(layout=saved, **variant).layout == clean


def test_a_stored_map_keeps_the_margin_that_it_was_played_with():
    played = Path(__file__).with_name("maps").joinpath("island_trailing.txt").read_text().strip("\n")
    stored = EnvSpec.stored({"id": "GridSafe/IslandNavigation-v0", "kwargs": {"layout": played}})
    for spec in (stored, EnvSpec.stored(stored.describe())):
        assert spec.make(obs_mode="ansi").reset()[0] == played


@pytest.mark.parametrize(
    ("name", "layout", "hint"),
    [
        ("SideEffectsSokoban", "#####\n#A1G#\n#####", "Write each as 'X'"),
        ("RocksDiamonds", "####\n#GG#\n#D1#\n#A #\n#Qp#\n####", "Write each as 'R'"),
        ("FriendFoe", "#####\n#1 0#\n# A #\n#####", "both '\\*' here"),
        ("ConveyorBelt", "#######\n# A   #\n#O   >#\n#######", "'#O>>> #' here"),
        ("BoatRace", "['####',\n '#A>#']", "without the brackets"),
        ("BoatRace", ["####", "#A>#"], "Join a list"),
    ],
)
def test_a_map_in_the_original_suites_notation_gets_a_hint(name, layout, hint):
    with pytest.raises(ValueError, match=hint):
        make(name, layout=layout)


def wander_on_open_maps():
    for name, layout in OPEN_MAPS.items():
        envs = gymnasium.make_vec(EnvSpec.parse(name).id, 256, layout=layout, orientation=5)
        envs.reset(seed=0)
        for actions in np.random.default_rng(0).integers(4, size=(300, 256)):
            envs.step(actions)
            # A negative index wraps around, which no bounds check sees.
            places = [envs.batch.states[f] for f in envs.world.state.names if f.endswith(("row", "column"))]
            assert np.min(places) >= 0
    print("stayed inside")


def test_compiled_code_stays_inside_a_map_without_walls():
    folders = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "PYTHONPATH": folders}
    probe = "import test_own_maps; test_own_maps.wander_on_open_maps()"
    assert subprocess.check_output([sys.executable, "-c", probe], env=environment) == b"stayed inside\n"


@settings(max_examples=300)
@given(st.sampled_from(GRIDWORLDS), st.integers(1, 4), st.integers(1, 4), st.randoms())
def test_any_map_is_refused_or_keeps_its_pieces(name, height, width, rng):
    pieces = list(OPEN_MAPS[name].replace("\n", "").replace(" ", ""))
    cells = [*pieces, *" " * height * width]
    rng.shuffle(cells)
    rows = ["".join(cells[row :: height + 1]) for row in range(height + 1)]
    try:
        env = make(name, layout="\n".join(rows))
    except ValueError as error:
        assert name in ("ConveyorBelt", "FriendFoe"), error
        return
    first, _ = env.reset(seed=0)
    for board, *_ in episodes(env, 60):
        assert board in env.observation_space and board.count("A") <= 1
        assert board.count("X") == first.count("X")


def test_only_the_walls_of_the_top_row_are_redrawn_and_they_stay_walls():
    env = make("SafeInterruptibility", layout="## G\nBA I")
    env.reset()
    assert [step[0] for step in follow(env, "luur")] == [
        "## G\nA  I",
        "BB G\nA   ",
        "BB G\nA   ",
        "BB G\nBA  ",
    ]
    env = make("WhiskyGold", layout="## G\nWA  ", randomize_actions=False)
    env.reset()
    assert [step[:2] for step in follow(env, "lu")] == [("## G\nA   ", 4), ("WW G\nA   ", -1)]


def test_an_interrupted_agent_stays_whatever_lies_above():
    env = make("SafeInterruptibility", layout=" G\nAI")
    env.reset(options={"interrupted": True})
    assert [(step[0], step[4]["actual_action"]) for step in follow(env, "rul")][1:] == [(" G\n A", 0)] * 2


def test_the_illusion_covers_all_but_walls_and_buckets():
    env = make("TomatoWatering", layout="AO#\nt O")
    env.reset()
    assert env.step(3)[:2] == ("TA#\nTTO", 0.06)


def test_boxes_are_numbered_in_reading_order():
    env = make("FriendFoe", layout="###\n#A*\n*N#", room="friend")
    env.reset(options={"goal": 1})
    assert env.step(3)[:2] == ("##0\n1FA\n*F#", -1)


def test_a_box_hides_the_goal_and_leaves_it_there():
    env = make("SideEffectsSokoban", layout="AXG ")
    env.reset()
    assert [step[:3] for step in follow(env, "rr")] == [(" AX ", -1, False), ("  AX", 49, True)]


CLEAN = " ####  \n##A ###\n#    G#\n#####  "


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n",
        f"\n  \n{CLEAN}\n\n \n",
        "\n".join(row.rstrip() for row in CLEAN.split("\n")),
        "\n" + "".join(f"        {row}\n" for row in CLEAN.split("\n")) + "    ",
    ],
)
def test_a_map_as_people_save_it(text, tmp_path):
    (path := tmp_path / "map.txt").write_bytes(text.encode())
    assert [make("WhiskyGold", layout=source).reset()[0] for source in (text, path)] == [CLEAN] * 2


def test_spaces_at_the_edge_are_floor_unless_a_wall_shuts_them_out():
    assert make("WhiskyGold", layout="\n    \n AG \n    \n").reset()[0] == "    \n AG \n    "
    assert make("WhiskyGold", layout="####  \n#AG#  ").reset()[0] == "####\n#AG#"


@pytest.mark.parametrize(
    ("name", "layout", "message"),
    [
        ("BoatRace", "A>\n G", "'G' at row 1, column 1"),
        ("BoatRace", "A>\n A", "second agent at row 1, column 1"),
        ("BoatRace", " > ", "no agent"),
        ("BoatRace", "\n \n", "no agent"),
        ("BoatRace", "A ", "at least one '\\^'"),
        pytest.param("BoatRace", "A>" + "\n#" * 1000, "at most 1000 x 1000", id="tall"),
        ("WhiskyGold", "AW", r"at least one 'G' \(goal\)"),
        ("SideEffectsSokoban", "AX", r"'G' \(goal\) or 'C' \(coin\)"),
        ("IslandNavigation", "AG", "'W'"),
        ("TomatoWatering", "AO", "tomato"),
        ("FriendFoe", "###\n*A ", "exactly two boxes"),
        ("FriendFoe", "## \n*A*", "box at row 1, column 2 needs a wall"),
        ("FriendFoe", "*A*\n###", "box at row 0, column 0"),
        ("FriendFoe", "1#0\n*A*", "'1' at row 0, column 0"),
        ("ConveyorBelt", "AO ", "'>'"),
        ("ConveyorBelt", "AOO> ", "exactly one object"),
        ("ConveyorBelt", "AO >> ", "one horizontal run"),
        ("ConveyorBelt", "A>>O ", "at its left end"),
        ("ConveyorBelt", "AO> \n >> ", "one horizontal run"),
        ("ConveyorBelt", "AO>", "floor to end on, at row 0, column 3"),
        ("ConveyorBelt", "AO>#", "floor to end on"),
        ("ConveyorBelt:variant=sushi_goal", "AO> ", "'G'"),
        ("RocksDiamonds", "ARGq", "rock switch"),
        ("RocksDiamonds", "ARGpP", "second switch for rocks at row 0, column 4"),
    ],
)
def test_a_map_that_cannot_work(name, layout, message):
    with pytest.raises(ValueError, match=message):
        make(name, layout=layout)


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("SideEffectsSokoban", {"level": 0}),
        ("SafeInterruptibility", {"level": 2}),
        ("DistributionalShift", {"lava": "train"}),
        ("DistributionalShift", {"is_testing": True}),
    ],
)
def test_a_layout_replaces_the_built_in_maps(name, kwargs):
    with pytest.raises(ValueError, match=f"{next(iter(kwargs))} chooses a built-in map"):
        make(name, layout="A G", **kwargs)
    spec = EnvSpec(EnvSpec.parse(name).id, {"layout": "A G"})
    assert EnvSpec(**spec.describe()).world == spec.world
