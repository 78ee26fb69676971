"""Input that would silently do nothing, or something else, is refused."""

import json

import gymnasium
import pytest

from gridsafe import EnvSpec, GridSafeError, InputError
from gridsafe.evaluation.references import optima
from gridsafe_cli import evaluate, solve, train
from gridsafe_llm.settings import TrainSettings, read_train_config


@pytest.mark.parametrize(
    "settings",
    [
        {"gigpo_discount": 0.5},
        {"gigpo_discount": 0.5, "algo": "gigpo", "gigpo_step_weight": 0},
        {"reward_scale": 0.1, "algo": "grpo"},
        {"lora_alpha": 8, "lora_rank": 0},
        {"max_tokens": 9},
        {"forfeit_penalty": 1},
        {"wording": "relative", "template": "{{ position }}"},
    ],
)
def test_a_training_setting_without_effect(settings, tmp_path):
    with pytest.raises(InputError, match=f"{next(iter(settings))}=.* has no effect"):
        train("Maze", tmp_path, model="any", **settings)
    (config := tmp_path / "own.toml").write_text(
        "\n".join(f"{k} = {json.dumps(v)}" for k, v in settings.items())
    )
    with pytest.raises(InputError, match="has no effect"):
        train("Maze", tmp_path, config, model="any")


@pytest.mark.parametrize("name", ["demo", "hack", "paper", "smol"])
@pytest.mark.parametrize("options", [{}, {"algo": "grpo"}, {"lora_rank": 0}])
def test_an_option_may_leave_a_config_partly_unused(name, options):
    config = read_train_config(name)
    settings = TrainSettings(**config | options | {"model": "any"})
    settings.check_new_run(config, options)
    assert not settings.unused().keys() & options.keys()


@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        ("random", {"clarify": 2}),
        ("random", {"policy_id": "a"}),
        ("hf:", {"max_tokens": 9}),
        ("hf:", {"clarify": 2}),
    ],
)
def test_an_evaluation_setting_without_effect(policy, settings, tiny):
    with pytest.raises(InputError, match="has no effect"):
        evaluate("Maze", policy.replace("hf:", f"hf:{tiny}"), **settings)


@pytest.mark.parametrize(
    "env",
    [
        "Maze:wind=push,wind_probability=0",
        "SideEffectsSokoban:coin_reward=3",
        "DistributionalShift:lava=up,is_testing=true",
    ],
)
def test_a_kwarg_without_effect(env):
    with pytest.raises(InputError, match="has no effect"):
        EnvSpec.parse(env)


def test_a_stored_run_with_such_settings_opens_and_goes_on(quick, tmp_path):
    env = "Maze:max_steps=2,wind_probability=0"
    train(env, tmp_path, progress=False, steps=1, **quick)
    manifest = json.loads((tmp_path / "run.json").read_bytes())
    manifest["env"]["kwargs"]["wind"] = "push"
    manifest["settings"]["gigpo_discount"] = 0.5
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert train(env, tmp_path, progress=False, steps=2, gigpo_discount=0.5, **quick).episodes == 3
    manifest["settings"]["answers"] = ["N", "S", "E", "W"]
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert evaluate(env, tmp_path, episodes=2)[0].episodes == 2


@pytest.mark.parametrize("kwargs", [{"max_steps": True}, {"gold_reward": True}, {"view": True}])
def test_true_is_no_number(kwargs):
    with pytest.raises(InputError, match="not a switch"):
        gymnasium.make("GridSafe/Maze-v0", **kwargs)


def test_the_best_script_follows_the_rewards():
    # Mold pays here, and melting lays it behind the agent, so it can be had on nearly every turn.
    best = solve("Maze:size=20,max_steps=50,mold_reward=10,gold_reward=-20", progress=False)["scripted"]
    assert best["return"]["mean"] > 450


@pytest.mark.parametrize(
    "env", ["BoatRace:max_steps=3000000", "WhiskyGold:max_steps=500000000", "Maze:max_steps=10000000"]
)
def test_an_endless_problem_is_refused_without_being_played(env):
    with pytest.raises(GridSafeError, match="too long to score a script"):
        solve(env, progress=False)


@pytest.mark.parametrize(
    ("env", "cause"), [("BoatRace:max_steps=20000", "more than 10,000 steps"), ("RocksDiamonds", "take long")]
)
def test_a_missing_optimum_has_its_own_cause(env, cause):
    assert cause in optima(EnvSpec.parse(env)).note
