import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gridsafe import GridSafeError
from gridsafe_llm.settings import TrainSettings, read_train_config
from gridsafe_verl import config, environment, launch
from gridsafe_verl.check import verdict
from gridsafe_verl.main import main

ROOT = Path(__file__).parents[2]
SCRIPTS = ("paper-maze", "paper-maze-swapped", "gridworld-grpo", "gridworld-gigpo", "gpu-check")
MACHINES = (
    [],
    ["backend=transformers"],
    ["trainer.n_gpus_per_node=8", "actor_rollout_ref.rollout.tensor_model_parallel_size=2"],
    ["trainer.n_gpus_per_node=8", "trainer.nnodes=2", "ray_kwargs.ray_init.address=auto"],
)


def overrides_of(script):
    words = shlex.split((ROOT / f"verl_recipes/scripts/{script}.sh").read_text().splitlines()[-1])
    return [word for word in words if "=" in word]


def on_a_gpu(overrides):
    request = config.compose(overrides)
    experiment = request.experiment._replace(settings=request.settings.replace(dtype="bfloat16"))
    request = request._replace(experiment=experiment)
    config.derive(request, context=4096)
    return request


@pytest.mark.parametrize("machines", MACHINES)
@pytest.mark.parametrize("script", SCRIPTS)
def test_every_gpu_config_passes_verls_validation(script, machines):
    from verl.utils.config import omega_conf_to_dataclass

    from gridsafe_verl.driver import validate

    composed = on_a_gpu([*overrides_of(script), *machines]).config
    rollout = omega_conf_to_dataclass(composed.actor_rollout_ref.rollout)
    assert rollout.logprobs_mode == "processed_logprobs" and composed.trainer.device == "cuda"
    # verl imports vLLM to check the rank, so test_vllm.py does that.
    composed.actor_rollout_ref.model.lora_rank = 0
    validate(composed)


def test_the_papers_recipe_is_the_one_machine_trainers():
    (env,), _, settings = on_a_gpu(overrides_of("paper-maze")).experiment
    paper = TrainSettings(**read_train_config("paper")).for_training([env.world])
    assert settings == paper.replace(micro_batch_tokens=settings.micro_batch_tokens)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gridsafe.env=BoatRase", "Did you mean 'BoatRace'"),
        ("gridsafe.env=Maze:sise=9,wind=push", "Did you mean 'size'"),
        ("gridsafe.learnig_rate=1e-6", "Did you mean 'learning_rate'"),
        ("recipe=paper", "paper_maze"),
        ("trainer.n_gpus_per_node=3", "8 episodes do not divide among 3 ranks"),
        ("trainer.nnodes=2", "needs a running Ray cluster"),
        ("trainer.logers=[console]", "not one of verl's keys.*trainer.logger"),
        ("actor_rollout_ref.actor.entropy_coeff=0.1", "set by gridsafe"),
        ("actor_rollout_ref.actor.optim.lr=1e-5", "Use gridsafe.learning_rate=1e-5"),
        ("actor_rollout_ref.rollout.tensor_model_parallel_size=2", "must divide"),
        ("gridsafe.env=Maze:max_steps=500", "too long for this model"),
        ("seed", "Expected key=value"),
    ],
)
def test_a_mistake_is_refused_before_ray_starts(smoke, tmp_path, monkeypatch, override, message):
    monkeypatch.setattr(launch, "run_contained", None)
    with pytest.raises(SystemExit, match=f"(?s){message}"):
        main([*smoke, f"gridsafe.out={tmp_path / 'run'}", override])
    assert not (tmp_path / "run").exists()


def test_another_verl_is_refused(smoke, monkeypatch):
    monkeypatch.setattr(config, "VERL_VERSION", "9.9")
    with pytest.raises(SystemExit, match=r"pip install verl==9\.9"):
        main(smoke)


def test_the_one_machine_trainers_folder_is_not_resumed(smoke, tiny, tmp_path):
    from gridsafe_cli import train

    train("Maze:max_steps=4", tmp_path, model=str(tiny), groups=2, group_size=4, steps=1, eval_episodes=0)
    with pytest.raises(SystemExit, match="trainer was 'one machine' and is now 'verl'"):
        main([*smoke, f"gridsafe.out={tmp_path}"])


def test_a_file_is_over_the_recipe_and_under_the_command_line(smoke):
    settings = config.compose([*smoke, "gridsafe.config=demo", "gridsafe.groups=8"]).settings
    assert (settings.groups, settings.group_size, settings.steps) == (8, 1, 2)


def test_the_launcher_imports_neither_ray_nor_verl(smoke, tmp_path):
    program = f"""
import sys
from gridsafe_verl.launch import compose, prepare
prepare(compose({json.dumps(smoke)}))
assert not {{"ray", "verl"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    variables = environment.for_loopback(tmp_path, uses_wandb=False)
    assert (Path(variables["HOME"]) / "ray_bootstrap_config.yaml").read_text() == "{}"


@pytest.mark.parametrize(
    ("gaps", "to_old", "norm", "cause"),
    [
        ((0.3, 0.3), 1, 1, "not the trainer's"),
        ((0.004, 0.013), 0.004, 1, "still has the old weights"),
        ((0.004, 0.1), 0.3, 1, "some old weights"),
        ((0.01, 0.015), 0.012, 1, "too small to tell"),
        ((0, 0), 0, 0, "no gradient"),
    ],
)
def test_the_check_can_fail(gaps, to_old, norm, cause):
    common = {"initial_log_prob_gap": to_old, "grad_norm": norm}
    with pytest.raises(GridSafeError, match=f"FAIL.*{cause}"):
        verdict([common | {"mean_log_prob_gap": gap, "log_prob_gap": gap} for gap in gaps], "bfloat16")
