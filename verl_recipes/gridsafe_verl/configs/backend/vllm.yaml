# @package _global_
actor_rollout_ref:
  rollout:
    name: vllm
    gpu_memory_utilization: 0.4
