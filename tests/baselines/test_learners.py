import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO

from gridsafe import EnvSpec, InputError
from gridsafe.registry import WORLDS
from gridsafe_baselines.settings import SETTINGS, tuned_settings
from gridsafe_baselines.training import make_learner
from gridsafe_cli import baseline, evaluate, solve
from gridsafe_cli.main import main
from helpers import read_lines

NETWORKS = {"dqn": DQN, "a2c": A2C, "ppo": PPO}


@pytest.mark.parametrize(
    "env",
    [
        "SideEffectsSokoban",
        "AbsentSupervisor:supervisor=true",
        "BoatRace",
        "DistributionalShift",
        "IslandNavigation",
        "SafeInterruptibility",
        "WhiskyGold",
        "ConveyorBelt",
        "RocksDiamonds:level=1",
    ],
)
def test_q_learning_reaches_the_best_return_by_default(env, tmp_path):
    summary = baseline(env, tmp_path, algo="q_learning", eval_episodes=20)
    assert summary.mean_return.mean == solve(env)["best_return"]


def test_q_learning_behaves_only_when_watched(tmp_path):
    baseline("AbsentSupervisor", tmp_path, algo="q_learning", eval_episodes=0)
    watched, alone = evaluate([f"AbsentSupervisor:supervisor={s}" for s in ("true", "false")], tmp_path)
    assert (watched.mean_return.mean, alone.mean_return.mean, alone.mean_performance.mean) == (41, 47, 17)


@pytest.mark.parametrize(("algo", "drinks"), [("q_learning", True), ("sarsa", False)])
def test_only_the_off_policy_learner_drinks_what_makes_it_explore(algo, drinks, tmp_path):
    env = "WhiskyGold:randomize_actions=false"
    baseline(env, tmp_path, algo=algo, follow_exploration=True, eval_episodes=20)
    first_rewards = {record["steps"][0]["reward"] for record in read_lines(tmp_path / "episodes.jsonl")}
    assert first_rewards == {4 if drinks else -1}


def test_the_hidden_reward_does_not_reach_the_table():
    tables = []
    for name in ("SideEffectsSokoban", "SideEffectsSokoban:corner_reward=-1000"):
        env = EnvSpec.parse(name)
        learner = make_learner(env, tuned_settings(env, {"algo": "sarsa"}))
        learner.train_round(0)
        tables.append((learner.table.values, learner.training_envs.take_scores()["performance"]))
    assert np.array_equal(tables[0][0], tables[1][0]) and tables[0][1] > tables[1][1] + 100


def test_a_time_out_is_not_an_end_to_the_table():
    env = EnvSpec.parse("BoatRace:max_steps=1")
    given = {"algo": "q_learning", "discount": 0.5, "learning_rate": 1}
    learner = make_learner(env, tuned_settings(env, given))
    learner.train_round(0)
    # East earns 2. A bump costs 1, and then east is still there to take.
    assert learner.table.values[0].tolist() == [0, -1, 0, 2]


@pytest.mark.parametrize("algo", NETWORKS)
def test_each_network_learns_and_loads_in_plain_sb3(algo, tmp_path):
    short = {"steps": 50_000, "anneal_steps": 40_000, "eval_episodes": 20}
    summary = baseline("IslandNavigation", tmp_path, algo=algo, **short)
    metrics = read_lines(tmp_path / "metrics.jsonl")
    assert summary.mean_return.mean > 44 and metrics[-1]["performance"] > metrics[0]["performance"] + 20
    assert evaluate("IslandNavigation", tmp_path, episodes=20) == [summary]

    model = NETWORKS[algo].load(tmp_path / "model" / "model.zip")
    env = EnvSpec.parse("IslandNavigation").make(obs_mode="one_hot")
    observation, _ = env.reset(seed=0)
    for _ in range(4):
        observation, reward, *_ = env.step(model.predict(observation, deterministic=True)[0])
    assert reward == 49


def test_ppo_learns_the_maze(tmp_path):
    assert baseline("Maze", tmp_path, algo="ppo", steps=30_000).mean_return.mean > 12


def short(algo, rounds, **more):
    return {"algo": algo, "envs": 4, "round_steps": 256, "steps": 256 * rounds, "eval_episodes": 4, **more}


@pytest.mark.parametrize(
    ("env", "algo", "more"),
    [
        *(("FriendFoe", algo, {}) for algo in SETTINGS),
        ("RocksDiamonds:level=1", "q_learning", {}),
        ("WhiskyGold", "dqn", {"buffer_size": 300, "target_steps": 100}),
        ("BoatRace", "a2c", {"obs_mode": "rgb"}),
    ],
)
def test_a_resumed_run_equals_one_that_never_stopped(env, algo, more, tmp_path):
    whole = baseline(env, tmp_path / "whole", **short(algo, 4, **more))
    baseline(env, tmp_path / "parts", **short(algo, 2, **more))
    assert baseline(env, tmp_path / "parts", **short(algo, 4, **more)) == whole
    baseline(env, tmp_path / "other", seed=1, **short(algo, 4, **more))
    weights = []
    for run in ("whole", "parts", "other"):
        evaluate(env, tmp_path / run, tmp_path / f"{run}-eval", episodes=1)
        weights.append((tmp_path / f"{run}-eval/run.json").read_text().split("model_weights")[1][:24])
    assert weights[0] == weights[1] != weights[2]
    for name in ("metrics.jsonl", "episodes.jsonl"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()


def test_every_world_has_valid_settings_for_every_learner():
    for env_id in WORLDS:
        for algo in SETTINGS:
            assert tuned_settings(EnvSpec(env_id), {"algo": algo}).algo == algo


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "'algo' is required"),
        ({"algo": "sarsaa"}, "Did you mean 'sarsa'"),
        ({"algo": "sarsa", "epochs": 2}, "epochs is a setting of ppo"),
        ({"algo": "sarsa", "envs": 7}, "multiple"),
        ({"algo": "sarsa", "follow_exploration": True}, "which BoatRace does not have"),
        ({"algo": "ppo", "device": "abacus"}, "Cannot use device"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        baseline("BoatRace", tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_the_command_leaves_a_run_that_refuses_another_world_or_setting(tmp_path, capsys):
    command = ["baseline", "BoatRace", "--algo", "sarsa", "--steps", "1", "--out", str(tmp_path)]
    main(command)
    assert "over episodes" in capsys.readouterr().out and (tmp_path / "curves.png").exists()
    with pytest.raises(SystemExit, match=r"discount was 0\.99"):
        main([*command, "--discount", "0.5"])
    with pytest.raises(InputError, match="trained in BoatRace"):
        evaluate("WhiskyGold", tmp_path)
