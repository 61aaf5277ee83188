#!/usr/bin/env bash
# Installs vLLM's own wheel, once, in $TAPBENCH_LIVE_DIR. With the stand-in worker beside this file it serves on a CPU.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
folder=${TAPBENCH_LIVE_DIR:-$HOME/.cache/tapbench-live}/vllm
[ -x "$folder/bin/python" ] && "$folder/bin/python" -c 'import standin' 2>/dev/null && exit
python3 -m venv "$folder"
pip=("$folder/bin/python" -m pip install --quiet --disable-pip-version-check)
"${pip[@]}" uv torch==2.13.0
"${pip[@]}" --no-deps vllm==0.36.0
# The wheel lists what every platform needs first, and from numba on what CUDA needs.
sed -n '/^Requires-Dist: numba/q; s/^Requires-Dist: //p' "$folder"/lib/python*/site-packages/vllm-*.dist-info/METADATA >"$folder/common.txt"
cp -r "$here/." "$folder/standin"
"$folder/bin/uv" pip install --quiet --python "$folder" -r "$folder/common.txt" "$folder/standin"
