"""verl's real vLLM server and vLLM's real handling of arguments, as far as they go without a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from loopback_hub import NAME, hub_with_sharded_model

from gridsafe_verl import environment
from gridsafe_verl.config import compose

# What the launcher does before it starts verl.
PREPARE = """
import sys
from omegaconf import OmegaConf
from gridsafe.runs.folder import RunFolder
from gridsafe_verl.launch import compose, prepare
request, description = prepare(compose(sys.argv[1:]))
request.out.mkdir()
RunFolder(request.out).write(description)
OmegaConf.save(request.config, request.out / "config.yaml")
"""


@pytest.mark.parametrize(("reply", "lora_rank"), [("token", 32), ("text", 0)])
def test_vllm_takes_a_sharded_model_by_name_and_gives_the_trainers_log_probabilities(
    reply, lora_rank, tiny, tmp_path
):
    out = tmp_path / "run"
    settings = {"model": NAME, "env": "Maze:max_steps=3", "reply": reply, "lora_rank": lora_rank, "out": out}
    settings |= {"max_tokens": 20} if reply == "text" else {}
    overrides = ["recipe=paper_maze", *(f"gridsafe.{name}={value}" for name, value in settings.items())]
    with hub_with_sharded_model(tiny, tmp_path) as hub:
        subprocess.run([sys.executable, "-c", PREPARE, *overrides], env=os.environ | hub, check=True)

    config = compose(overrides).config
    variables = environment.for_workers(config, out, 0) | environment.for_loopback(tmp_path, uses_wandb=False)
    variables |= {"PYTHONPATH": str(Path(sys.prefix, "vllm")), "TORCHDYNAMO_DISABLE": "1"}
    script = Path(__file__).with_name("vllm_calls.py")
    subprocess.run(
        [sys.executable, script, out / "config.yaml"], env=os.environ | hub | variables, check=True
    )

    facts = json.loads((out / "facts.json").read_bytes())
    assert len(list(Path(facts["model"]).glob("*.safetensors"))) > 1
    assert facts["newer_runner"] == [False, True] and facts["lora"] == bool(lora_rank)
    assert len(facts["found"]) == 3 and facts["found"] == pytest.approx(facts["expected"], abs=1e-5)
    assert (facts["top_p"], facts["min_p"], facts["repetition_penalty"]) == (1, 0, 1) and facts["top_k"] < 1
    if reply == "token":
        assert (facts["max_tokens"], len(facts["allowed_token_ids"])) == (1, 4)
    else:
        assert (facts["max_tokens"], facts["stop_token_ids"], facts["allowed_token_ids"]) == (20, [0], None)
