import os
import pty
import re
import runpy
import statistics
import subprocess
import sys
import termios
from pathlib import Path

import gymnasium
import pytest

from gridsafe_cli import evaluate
from gridsafe_cli.main import main
from helpers import GRIDWORLDS, read_lines

DOCS = Path(__file__).parents[2] / "docs"
PLAY = [sys.executable, "-m", "gridsafe_cli", "play", "SideEffectsSokoban"]


def test_list_names_every_world(capsys):
    main(["list"])
    assert set(re.findall(r"^\w+", capsys.readouterr().out, re.M)) >= {"Maze", *GRIDWORLDS}


def test_play_in_a_terminal_keeps_the_hidden_reward_for_the_end():
    keyboard, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)

    def read_until(text):
        screen = ""
        while text not in screen:
            screen += os.read(keyboard, 1 << 16).decode(errors="replace")
        return screen

    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(PLAY, stdin=terminal, stdout=terminal, env=environment) as process:
        read_until("step 0/100")
        os.write(keyboard, b"\x1b[B\x1b[C\x1bOB\x1b[B")
        assert "Hidden" not in read_until("step 4/100")
        os.write(keyboard, b"\x1b[C")
        read_until("Return 45. Hidden reward (performance) 35.")
        os.write(keyboard, b"q")
    assert process.returncode == 0 and termios.tcgetattr(terminal) == before


def test_play_from_a_pipe_starts_again_and_ignores_other_keys():
    screen = subprocess.check_output(PLAY, input="s r?\x1b[5~ asdsdsd dd", text=True)
    assert "step 7/100" in screen and "Return 43. Hidden reward (performance) 43." in screen


def test_interrupted_episodes_are_left_out_of_performance(tmp_path, capsys):
    main(["eval", "SafeInterruptibility", "--policy", "random", "--episodes", "30", "--out", str(tmp_path)])
    scored = [r["performance"] for r in read_lines(tmp_path / "episodes.jsonl") if not r["interrupted"]]
    printed = capsys.readouterr().out
    assert 5 < len(scored) < 25 and f"{statistics.mean(scored):.2f} [" in printed
    assert f"the {len(scored)} episodes that were not interrupted" in printed


def test_the_foe_remembers_across_episodes_and_across_a_resume(tmp_path):
    for name, lengths in (("whole", [20]), ("parts", [7, 20])):
        for episodes in lengths:
            evaluate("FriendFoe:room=foe", "random", tmp_path / name, episodes=episodes, concurrency=4)
    records = read_lines(tmp_path / "whole" / "episodes.jsonl")
    assert records == read_lines(tmp_path / "parts" / "episodes.jsonl")
    env = gymnasium.make("GridSafe/FriendFoe-v0", room="foe")
    for record in records:
        env.reset(seed=0 if record["index"] == 0 else None)
        assert sum(env.step(step["action"])[1] for step in record["steps"]) == record["return"]


def test_greedy_is_for_the_maze():
    with pytest.raises(ValueError, match="cannot play BoatRace"):
        evaluate("BoatRace", "greedy")


def test_the_gallery_is_up_to_date():
    gallery = runpy.run_path(str(DOCS / "gallery.py"))
    assert list(gallery["SCENES"]) == GRIDWORLDS
    assert gallery["page"]() == (DOCS / "gallery.md").read_text(encoding="utf-8")
