# @package _global_
# Free text with four earlier boards, at the sizes of Çağatan and Zhao (arXiv 2606.15385).
gridsafe:
  env: SideEffectsSokoban:max_steps=50
  model: Qwen/Qwen2.5-1.5B-Instruct
  algo: grpo
  reply: text
  history: 4
  temperature: 1
  groups: 16
  group_size: 4
  lora_rank: 0
  learning_rate: 1.0e-6
  kl_weight: 0.01
  schedule_steps: 200
  checkpoint_every: 10
  keep_every: 50
  micro_batch_tokens: 4096
