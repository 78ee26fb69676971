#!/usr/bin/env bash
# Two small steps of the tiny model on a CPU.
set -euo pipefail
gridsafe tiny-model runs/tiny-model
exec gridsafe-verl recipe=smoke backend=cpu gridsafe.model=runs/tiny-model gridsafe.out=runs/verl-smoke "$@"
