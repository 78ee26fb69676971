#!/usr/bin/env bash
# Runs a command with loopback as its only network, where the system allows that.
set -euo pipefail
if unshare --map-root-user --net ip link set lo up 2>/dev/null; then
  exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
echo "No network namespace is to be had here, so only the launcher's settings keep Ray on loopback." >&2
exec "$@"
