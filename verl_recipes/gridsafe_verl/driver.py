"""The process that starts Ray. `launch` runs it, with the environment set."""

import sys
from typing import Any

import ray
import transfer_queue as tq
from omegaconf import OmegaConf
from verl.trainer.main_ppo import run_ppo
from verl.trainer.ppo.v1 import AgentLoopManagerTQ
from verl.utils.config import validate_config

from gridsafe_verl.processes import die_with_parent


class TaskRunner:
    def run(self, config: Any) -> None:
        from gridsafe_verl.trainer import GridSafeTrainer

        OmegaConf.resolve(config)
        tq.init(config.transfer_queue)
        trainer, status = GridSafeTrainer(config), 1
        try:
            with trainer.training_log:
                trainer.init()
                trainer.fit(AgentLoopManagerTQ.create(config=config, llm_client=trainer.get_llm_client()))
            status = 0
        finally:
            if hasattr(trainer, "logger"):
                trainer.logger.finish(exit_code=status)
            tq.close()


def validate(config: Any) -> None:
    validate_config(config, use_reference_policy=False, use_critic=False)


if __name__ == "__main__":
    die_with_parent()
    validate(loaded := OmegaConf.load(sys.argv[1]))
    run_ppo(loaded, ray.remote(TaskRunner))
