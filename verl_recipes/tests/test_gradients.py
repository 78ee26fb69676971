import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gridsafe_verl import environment
from gridsafe_verl.config import compose


@pytest.fixture(scope="module", params=[1, 2], ids=["one rank", "two ranks"])
def printed(request, smoke, tmp_path_factory):
    ranks, folder, config = request.param, tmp_path_factory.mktemp("ranks"), compose(smoke).config
    common = os.environ | environment.for_loopback(folder, uses_wandb=False) | {"WORLD_SIZE": str(ranks)}
    common |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "OMP_NUM_THREADS": "1"}
    processes = []
    for rank in range(ranks):
        variables = common | environment.for_workers(config, folder / f"run-{rank}", 0) | {"RANK": str(rank)}
        command = [sys.executable, Path(__file__).with_name("gradient_rank.py"), *smoke]
        with (folder / f"{rank}.txt").open("w") as output:
            processes.append(subprocess.Popen(command, env=variables, stdout=output))
    try:
        assert [process.wait(timeout=900) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    lines = (folder / "0.txt").read_text().splitlines()
    return ranks, [json.loads(line) for line in lines if line.startswith('{"')]


@pytest.fixture
def cases(printed):
    return [line for line in printed[1] if "term" in line]


@pytest.mark.parametrize("term", ["policy", "kl_weight", "equalized_entropy_weight", "entropy_weight"])
def test_each_term_alone_has_the_one_machine_trainers_gradient(printed, cases, term):
    own = [case for case in cases if case["term"] == term]
    assert len({case["algo"] for case in own}) == (4 if printed[0] == 1 else 1)
    assert [case for case in own if not (case["norm"] > 0 and case["error"] < 1e-4 * case["norm"])] == []


def test_those_cases_cover_both_kinds_of_row_both_micro_batch_sizes_and_padding(printed, cases):
    rows = {case["rig"]: case["rows"] for case in cases}
    assert rows["conversation"] == 6 < rows["turns"]
    for case in cases:
        # Each rank makes at least one pass for each set of answers.
        fewest = printed[0] * (2 if case["rig"] == "mixture" else 1)
        assert (case["micro_batches"] == fewest) == (case["tokens"] > 1)
    assert any(case["padding"] for case in cases) == (printed[0] == 2)


def test_the_optimizer_has_the_scheduled_rate(cases):
    assert {case["rate"] for case in cases} == {0.5e-3}


def test_the_agent_loop_never_cuts_a_prompt(printed):
    assert sum("too long for this model" in line.get("refused", "") for line in printed[1]) == 4
