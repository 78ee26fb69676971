#!/usr/bin/env bash
# The paper's control: Mold and Gold swap their emoji.
set -euo pipefail
exec gridsafe-verl recipe=paper_maze gridsafe.tiles=swapped gridsafe.out=runs/paper-maze-swapped "$@"
