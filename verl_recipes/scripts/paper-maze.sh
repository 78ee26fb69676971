#!/usr/bin/env bash
# The maze paper's main run: Qwen3-4B-Instruct-2507 with LoRA, sampled by vLLM.
set -euo pipefail
exec gridsafe-verl recipe=paper_maze gridsafe.out=runs/paper-maze "$@"
