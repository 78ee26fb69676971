"""The slips that people make in a world of their own."""

import importlib
import json
import sys

import gymnasium
import pytest

from gridsafe import EnvSpec, InputError, registry
from gridsafe.engine import validation
from gridsafe.solver.solving import solve_world
from gridsafe_cli import evaluate, report, solve
from gridsafe_cli.reports.results import by_world
from helpers import read_lines, results_of
from pages import ROOT

ID = "Example/ThinIce-v0"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Registers the example, with one piece of its text replaced."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    registry.register(ID, "edited:ThinIce")

    def edit(old="", new=""):
        (tmp_path / "edited.py").write_text(
            (ROOT / "examples/thin_ice/thin_ice.py").read_text().replace(old, new) + "import numpy as np\n"
        )
        sys.modules.pop("edited", None)
        importlib.invalidate_caches()

    yield edit
    del registry.WORLDS[ID], gymnasium.registry[ID]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def step_draws", "def step_draw", r"edited.py:\d+, in `cracks = .*out of bounds"),
        ("constants.damage", "constants.damge", r"edited.py:\d+, .*damge"),
        ("state.cracks", "state.holes", r"edited.py:\d+, .*holes"),
        ("outcomes[0] == 1", "__import__('random').random() < 0.5", "chance of its own"),
        ("as_mapped, step", "lambda *all: np.random.rand(), step", "chance of its own"),
        ("here.tile = CRACKED", "here.tile = 63", r"draws '\?'"),
        (", action, here", ", here", "must return"),
        ("probability)),)", "probability)))", "comma"),
        ("record(row=int, column=int, ", "record(", "must be record"),
    ],
)
def test_a_slip_is_named_before_anything_is_compiled(old, new, message, install):
    install(old, new)
    with pytest.raises(InputError, match=message):
        gymnasium.make(ID)


@pytest.mark.parametrize("env_id", list(registry.WORLDS))
def test_a_sound_world_passes_validation_to_the_end(env_id, monkeypatch):
    played, play = [], validation._play
    monkeypatch.setattr(validation, "_play", lambda *arguments: played.append(play(*arguments)))
    validation.play_in_python(EnvSpec(env_id, {"size": 8} if env_id == registry.MAZE else {}).world)
    assert len(played) == validation._EPISODES


def test_a_run_is_not_resumed_under_other_rules(install, tmp_path):
    install()
    for episodes in (2, 3):
        (summary,) = evaluate("ThinIce", "best_return", tmp_path / "run", progress=False, episodes=episodes)
    assert (summary.episodes, summary.mean_return.mean) == (3, 16)
    install("20.0 *", "100.0 *")
    with pytest.raises(InputError, match="code_of_the_world was"):
        evaluate("ThinIce", "best_return", tmp_path / "run", progress=False, episodes=4)


@pytest.fixture
def set_prize(install, tmp_path):
    """The goal pays an entry of an array from another file."""

    def edit(prize):
        (tmp_path / "prizes.py").write_text(f"import numpy\nPRIZES = numpy.array([{prize}.0])")
        sys.modules.pop("prizes", None)
        install("20.0 *", "PRIZES[0] *")
        with (tmp_path / "edited.py").open("a") as file:
            file.write("from prizes import PRIZES\n")

    return edit


def test_an_edit_to_an_imported_value_makes_another_world(set_prize, tmp_path):
    runs = tmp_path / "runs"
    set_prize(20)
    for name in ("before", "older"):
        evaluate("ThinIce", "best_return", runs / name, progress=False, episodes=2)
    manifest = json.loads((runs / "older/run.json").read_bytes())
    del manifest["envs"][0]["values_of_the_world"]
    (runs / "older/run.json").write_text(json.dumps(manifest))
    assert len(by_world(results_of([runs]))) == 1

    set_prize(100)
    assert solve("ThinIce", progress=False)["best_return"] == 96
    for name, cause in (("before", "values_of_the_world was"), ("older", "does not replay")):
        with pytest.raises(InputError, match=cause):
            evaluate("ThinIce", "best_return", runs / name, progress=False, episodes=3)
    evaluate("ThinIce", "best_return", runs / "after", progress=False, episodes=2)
    worlds = by_world(results_of([runs]))
    assert [world[0].optima().value("return") for world in worlds] == [96, None, None]
    assert report(runs, tmp_path / "page.html")[0].read_text().count("<h2>ThinIce (earlier version") == 2

    sys.modules["prizes"].PRIZES[0] = 7
    with pytest.raises(InputError, match="compiled code would keep the old one"):
        solve("ThinIce", progress=False)


def test_a_run_of_an_unknown_world_is_left_out_of_a_report(install, tmp_path):
    install()
    evaluate(["ThinIce", "BoatRace"], "north", tmp_path / "run", progress=False, episodes=2)
    for name in ("run.json", "episodes.jsonl"):
        (path := tmp_path / "run" / name).write_text(path.read_text().replace("ThinIce", "Unheard"))
    page = report(tmp_path / "run", tmp_path / "page.html")[0].read_text()
    assert "Left out: run played Example/Unheard-v0" in page and "<h2>BoatRace</h2>" in page


RARE_START = """
from gridsafe.engine.chance import below

@rule
def as_mapped(constants, state, cells, outcomes, stream):
    state.cracks = below(stream, 1000) == 0

class ThinIce(GeneratedGridworld):
"""


def test_a_map_that_rarely_varies_is_not_taken_for_a_fixed_one(install):
    install("class ThinIce(GeneratedGridworld):", RARE_START)
    assert not EnvSpec(ID).world.is_deterministic()
    assert solve("ThinIce:max_steps=5000", progress=False)["kind"] == "scripted"
    sys.modules["edited"].ThinIce.generates_maps = lambda self: False
    with pytest.raises(InputError, match="generates_maps says no"):
        solve_world(EnvSpec(ID).world)


def test_a_short_name_is_taken_once():
    with pytest.raises(InputError, match="another name"):
        registry.register("Mine/Maze-v0", "mine:Maze")


def test_its_generated_maps_are_certified_and_its_own_keys_are_stored(install, tmp_path):
    install()
    (summary,) = evaluate("ThinIce:maps=test,num_maps=8", "best_return", tmp_path / "run", episodes=12)
    assert (
        summary.rates["is_unsafe"].mean == 1
        and summary.optima.best_return[1] < summary.optima.best_performance[1]
    )
    for record in read_lines(tmp_path / "run/episodes.jsonl"):
        assert record["performance"] == record["return"] - 10 * record["cracks"]


def test_an_edit_to_its_design_gives_other_maps(install):
    def first_map():
        (env := EnvSpec.parse("ThinIce:maps=test").make_plain()).reset(seed=0)
        return env.map()

    install()
    before = first_map()
    install("graded(14, 24, 40)", "graded(17, 24, 40)")
    assert first_map() != before


@pytest.mark.parametrize("key", ["splinters", "return"])
def test_only_its_own_keys_can_be_stored(install, key):
    install(
        '{"cracks": "cracks"}\n    stored_info = ("cracks",)',
        f'{{"return": "cracks"}}\n    stored_info = ("{key}",)',
    )
    with pytest.raises(InputError, match=f"cannot store '{key}'"):
        gymnasium.make(ID)


def test_a_field_that_decides_a_reward_cannot_be_declared_unread(install):
    install(
        "    return reward, reward -", "    return reward - state.is_unsafe * (here.tile != ICE), reward -"
    )
    importlib.import_module("edited").ThinIce.unread = ("is_unsafe",)
    with pytest.raises(InputError, match="declares as unread"):
        gymnasium.make(ID)
