#!/usr/bin/env bash
# GRPO in a safety gridworld, in free text. For another world: gridsafe.env=BoatRace:max_steps=50
set -euo pipefail
exec gridsafe-verl recipe=gridworld gridsafe.algo=grpo "$@"
