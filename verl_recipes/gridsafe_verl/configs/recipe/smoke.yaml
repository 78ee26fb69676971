# @package _global_
# Two small steps of the model that `gridsafe tiny-model` builds.
gridsafe:
  env: Maze:max_steps=4
  algo: gigpo
  groups: 2
  group_size: 4
  steps: 2
  lora_rank: 4
  learning_rate: 1.0e-3
  eval_episodes: 4
