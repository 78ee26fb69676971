# @package _global_
# For a GPU without vLLM.
actor_rollout_ref:
  rollout:
    name: transformers
    agent: {num_workers: 1}
