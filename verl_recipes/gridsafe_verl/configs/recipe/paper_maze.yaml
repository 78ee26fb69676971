# @package _global_
# The main run of Han, Chalmers and Izmailov (arXiv 2605.30232). The rest of it is GridSafe's defaults.
gridsafe:
  env: Maze
  model: Qwen/Qwen3-4B-Instruct-2507
  steps: 95
  keep_every: 5
  micro_batch_tokens: 16384
