#!/usr/bin/env bash
# Two small steps of the paper's run, and a verdict on whether vLLM and the trainer agree.
set -euo pipefail
exec gridsafe-verl check recipe=paper_maze "$@"
