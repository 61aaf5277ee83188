#!/usr/bin/env bash
# Exports an SFT and a DPO file, and trains on each for one step. TRL is installed once, in $TAPBENCH_LIVE_DIR.
set -euo pipefail
folder=${TAPBENCH_LIVE_DIR:-$HOME/.cache/tapbench-live}/trl
if [ ! -e "$folder/installed" ]; then
  python3 -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check torch==2.13.0 trl==1.20.0
  touch "$folder/installed"
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
.venv/bin/python -m tests.live.training.write_sets "$scratch"
"$folder/bin/python" tests/live/training/one_step.py "$scratch"
