import shlex
import subprocess
import sys

import pytest

from gridsafe_cli.main import main


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval Mase --policy north", "Did you mean 'Maze'"),
        ("eval Maze:wind=gale --policy north", "wind='gale'"),
        ("eval Maze:wind --policy north", "Expected key=value"),
        ("eval Maze:size=9,size=8 --policy north", "given twice"),
        ("eval Maze Maze:size=100 --policy north", "given twice"),
        ("eval Maze --policy gredy", "Did you mean 'greedy'"),
        ("eval Maze --policy .", "not a run folder"),
        ("eval Maze --policy north --episodes 0", "episodes='0'"),
        ("eval Maze --policy north --episode 5", "Did you mean '--episodes'"),
        ("eval Maze --policy north --tiles letters", "tiles can only be set for a language model"),
        ("eval Maze --policy north --out typo.toml", "typo.toml"),
        ("eval Maze --policy hf:nowhere", "Cannot load 'nowhere'"),
        ("train Maze", "'model' is required"),
        ("train Maze --model m --algo ppo", "algo='ppo'.*'gigpo'"),
        ("train Maze --model m --tiles a b a", "'a' is repeated"),
        ("train Maze --model m --steps 501", "past schedule_steps=500"),
        ("train Maze --model m --mini-batches 513", "512 episodes"),
        ("train Maze --model m --learning-rate nan", "learning_rate='nan'"),
        ("train Maze --model m --device abacus", "Cannot use device 'abacus'"),
        ("train Maze --model m --config typo.toml", "'learnig_rate'. Did you mean 'learning_rate'"),
        ("train Maze --model m --config broken.toml", "broken.toml.*line 1"),
        ("train Maze --model m --config missing.toml", "missing.toml"),
    ],
)
def test_a_mistake_gives_its_cause_and_no_traceback(command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo.toml").write_text("learnig_rate = 1")
    (tmp_path / "broken.toml").write_text("algo = gigpo")
    with pytest.raises(SystemExit, match=f"^gridsafe: .*{message}"):
        main(shlex.split(command))


@pytest.mark.parametrize("command", ["train", "eval", "baseline", "solve", "report", "gif", "tiny-model"])
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "None" not in capsys.readouterr().out


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import gymnasium
from gridsafe_cli.main import main
from gridsafe_llm import TextEnv
print(TextEnv(gymnasium.make("gridsafe:GridSafe/Maze-v0")).reset()[0][:17])
main(["eval", "Maze", "--policy", "north"])
main(["train", "Maze", "--model", "m"])
"""


def test_without_torch_only_the_models_are_missing():
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True, check=False
    )
    assert "You are in a maze" in result.stdout and "100.0% [" in result.stdout
    assert 'needs torch. Run: pip install "gridsafe[llm]"' in result.stderr
