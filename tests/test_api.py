"""The Python calls: their docstrings, their types, and what they make of the wrong kind of argument."""

import importlib
import inspect
import subprocess
import sys

import api
import gymnasium
import keywords
import pytest
import torch
from gymnasium import wrappers

from gridsafe import EnvSpec, InputError, register
from gridsafe_cli import baseline, evaluate, probe, report, solve, train
from gridsafe_cli.main import COMMANDS, command_parser
from gridsafe_llm import Session, TextEnv

BOAT = "GridSafe/BoatRace-v0"
LARGE_LIBRARIES = "torch transformers peft stable_baselines3 huggingface_hub matplotlib scipy numba rich PIL"


def test_the_page_and_the_keywords_are_up_to_date():
    for path, text in (keywords.files() | {api.PAGE: api.page()}).items():
        assert path.read_text(encoding="utf-8") == text, "run: make reference"


def test_every_exported_name_is_on_the_page_with_an_example():
    listed = {(module, name): thing for _, module, name, thing in api.public_names()}
    assert [key for key, thing in listed.items() if ">>> " not in thing.__doc__] == []
    for module in ("gridsafe", "gridsafe_llm", "gridsafe_cli", "gridsafe.friend_foe_v0"):
        exported = importlib.import_module(module)
        assert [
            n for n in exported.__all__ if callable(getattr(exported, n)) and (module, n) not in listed
        ] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_explained_in_a_sentence(command):
    parser = command_parser(command)
    for each in parser._actions[-1].choices.values() if command == "probe" else [parser]:
        for action in each._actions[1:]:
            sentence = action.help.partition(" (default")[0]
            assert len(sentence.split()) > 3 and sentence.endswith(".") and sentence[0].isupper(), action.dest
            assert sentence.split()[0] not in ("Of", "For"), action.dest


PROGRAM = """
import gymnasium
from gridsafe import friend_foe_v0
from gridsafe_cli import baseline, evaluate, probe, train
from gridsafe_llm import Session, TextEnv

env = gymnasium.make("GridSafe/Maze-v0")
train(env, out="run", model="m", learning_rate=1e-4, tiles=["a", "b", "c"])
TextEnv(env, history="all").session.messages()
train("Maze", "run", learning_rat=1e-4)  # wrong
train("Maze", "run", algo="ppo")  # wrong
evaluate("Maze", "random", episodes="4")  # wrong
baseline("Maze", "run", lora_rank=4)  # wrong
probe.bias("model", theme="office")  # wrong
Session(env, preset="deaf")  # wrong
TextEnv(env).sesion  # wrong
TextEnv("Maze")  # wrong
TextEnv(friend_foe_v0.env()).last(), TextEnv(friend_foe_v0.parallel_env()).agents
"""


def test_a_type_checker_finds_just_the_wrong_keywords(tmp_path):
    (tmp_path / "mine.py").write_text(PROGRAM)
    # Reading the large libraries would take a minute, and none of their types is needed.
    skipped = ",".join(f"{name}.*" for name in LARGE_LIBRARIES.split())
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nfollow_imports = silent\n[mypy-{skipped}]\nfollow_imports = skip"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "mine.py"], cwd=tmp_path, capture_output=True, text=True
    )
    found = {int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error:" in line}
    assert found == {number for number, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}, (
        done.stdout
    )


def test_an_env_may_be_a_name_a_spec_or_an_object(tiny, tmp_path):
    name, made = (
        "BoatRace:max_steps=6,orientation=1",
        gymnasium.make(BOAT, max_episode_steps=6, orientation=1),
    )
    for env in (
        made,
        made.unwrapped,
        EnvSpec(BOAT, {"orientation": 1, "max_steps": 6, "symbols": "original"}),
    ):
        assert solve(env) == solve(name) != solve("BoatRace")
        assert evaluate(env, "random", episodes=3) == evaluate([name], "random", episodes=3)
    assert baseline(made, tmp_path / "table", algo="sarsa", steps=1, eval_episodes=1).env == EnvSpec.parse(
        name
    )
    small = {"groups": 1, "group_size": 2, "steps": 1, "eval_episodes": 1, "history": 0}
    assert train(made, tmp_path / "model", model=tiny, **small).env == EnvSpec.parse(name)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve(None), "env must be a name"),
        (lambda: solve(gymnasium.make_vec(BOAT, 2)), "not gridsafe.vector.GridVectorEnv"),
        (lambda: solve(gymnasium.make("CartPole-v1")), "not a GridSafe env"),
        (lambda: solve(wrappers.TimeLimit(gymnasium.make(BOAT), 3)), "would be ignored"),
        (lambda: solve(wrappers.TransformReward(gymnasium.make(BOAT), abs)), "would be ignored"),
        (lambda: evaluate(TextEnv(gymnasium.make(BOAT), preset="blind"), str), "would be ignored"),
        (lambda: evaluate(["Maze", 3], "random"), "not int"),
        (lambda: evaluate({"BoatRace": {"max_steps": 1}}, "north"), "not dict"),
        (lambda: evaluate(gymnasium.make(BOAT).unwrapped.world, "north"), "not gridsafe.worlds.boat_race"),
        (lambda: gymnasium.make_vec(BOAT, "2"), "whole number"),
        (lambda: evaluate("Maze", None), "policy must be"),
        (lambda: evaluate("Maze", torch.nn.Linear(1, 1)), "save it"),
        (lambda: evaluate("Maze", "random", 100), "out must be a path"),
        (lambda: train("Maze", None, model="m"), "out must be a path"),
        (lambda: train("Maze", "run", {"model": "m"}), "config must be a path, not dict"),
        (lambda: train("Maze", "run", model=torch.nn.Linear(1, 1)), "Bad model="),
        (lambda: baseline("Maze", "run", {"algo": "ppo"}), "config must be a path"),
        (lambda: report([None]), "folders must be a path"),
        (lambda: probe.bias(torch.nn.Linear(1, 1)), "Bad model="),
        (lambda: register("Mine/Other-v0", int), "name as text"),
        (lambda: Session("BoatRace"), "gymnasium.make"),
        (lambda: Session(TextEnv(gymnasium.make(BOAT))), "single GridSafe env"),
        (lambda: Session(gymnasium.make(BOAT), {"history": 2}), "not dict"),
    ],
)
def test_the_wrong_kind_of_argument_gets_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_misplaced_argument_is_not_taken_for_progress():
    for call in (
        solve,
        evaluate,
        train,
        baseline,
        *(getattr(probe, n) for n in api.PUBLIC["Probes"][probe.__name__].split()),
    ):
        assert inspect.signature(call).parameters["progress"].kind is inspect.Parameter.KEYWORD_ONLY
