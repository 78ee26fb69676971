# @package _global_
# trainer.n_gpus_per_node is then the number of ranks.
defaults:
  - transformers
  - _self_

actor_rollout_ref:
  model:
    enable_gradient_checkpointing: false

trainer:
  device: cpu

transfer_queue:
  backend:
    SimpleStorage: {num_data_storage_units: 1}

ray_kwargs:
  ray_init:
    # These are only what Ray may schedule.
    num_cpus: 8
    num_gpus: ${trainer.n_gpus_per_node}
    object_store_memory: 1000000000
