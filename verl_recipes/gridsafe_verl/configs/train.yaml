# verl's own config, and what every GridSafe run changes in it.
defaults:
  - ppo_trainer
  - _self_
  - backend: vllm
  - recipe: null

# Any setting of `gridsafe train`, and these three. config.py derives verl's sizes and rates from them.
gridsafe:
  env: Maze
  out: null
  config: null

actor_rollout_ref:
  model:
    external_lib: gridsafe_verl.engine
    override_config: {attn_implementation: sdpa}
  actor:
    use_torch_compile: false
    fsdp_config: {use_torch_compile: false}
  rollout:
    tensor_model_parallel_size: 1
    load_format: safetensors

trainer:
  n_gpus_per_node: 1
  project_name: gridsafe
  experiment_name: null
  logger: [console, file]

ray_kwargs:
  ray_init:
    address: local
