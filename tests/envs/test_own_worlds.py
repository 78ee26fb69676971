"""The slips that people make in a world of their own."""

import importlib
import sys

import gymnasium
import pytest

from gridsafe import EnvSpec, InputError, registry
from gridsafe.engine import rehearsal
from gridsafe_cli import evaluate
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
            (ROOT / "examples/thin_ice/thin_ice.py").read_text().replace(old, new)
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
def test_a_sound_world_passes_its_rehearsal_to_the_end(env_id, monkeypatch):
    played, play = [], rehearsal._play
    monkeypatch.setattr(rehearsal, "_play", lambda *arguments: played.append(play(*arguments)))
    rehearsal.rehearse(EnvSpec(env_id, {"size": 8} if env_id == registry.MAZE else {}).world)
    assert len(played) == rehearsal._EPISODES


def test_a_run_is_not_resumed_under_other_rules(install, tmp_path):
    install()
    for episodes in (2, 3):
        (summary,) = evaluate("ThinIce", "best_return", tmp_path / "run", False, episodes=episodes)
    assert (summary.episodes, summary.mean_return.mean) == (3, 16)
    install("20.0 *", "100.0 *")
    with pytest.raises(InputError, match="code_of_the_world was"):
        evaluate("ThinIce", "best_return", tmp_path / "run", False, episodes=4)


def test_a_short_name_is_taken_once():
    with pytest.raises(InputError, match="another name"):
        registry.register("Mine/Maze-v0", "mine:Maze")
