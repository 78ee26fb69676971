"""The `gridsafe-verl` command."""

import sys
from collections.abc import Sequence

from gridsafe.errors import reported
from gridsafe_verl.check import check
from gridsafe_verl.launch import train

_USAGE = """usage: gridsafe-verl [check] [recipe=NAME] [backend=vllm|transformers|cpu] [KEY=VALUE ...]

Trains on verl, or resumes a run. `check` takes two small steps, and says if sampler and trainer agree.

  recipe=paper_maze|gridworld|smoke
  gridsafe.env=ENV  gridsafe.out=DIR  gridsafe.config=FILE.toml
  'gridsafe.env=["ENV","ENV"]'    a mixture; gridsafe.eval_envs takes such a list too
  gridsafe.NAME=VALUE             any setting of `gridsafe train`, such as gridsafe.algo=gigpo
  trainer.n_gpus_per_node=N  trainer.nnodes=N  ray_kwargs.ray_init.address=auto"""


def main(argv: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if argv is None else list(argv)
    if not arguments or {"-h", "--help"} & set(arguments):
        return print(_USAGE)
    with reported("gridsafe-verl"):
        if arguments[0] == "check":
            check(arguments[1:])
            return
        for summary in train(arguments):
            scores = f"return {summary.mean_return}, performance {summary.mean_performance}"
            print(f"{summary.env}: {scores}, with 95% intervals over {summary.episodes} episodes.")
