#!/usr/bin/env bash
# Fetches llama-server and Ollama from conda-forge and makes the two SmolLM2 models, once, in $TAPBENCH_LIVE_DIR.
# Exit status 75 means that a download was refused; any other failure is a fault.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
folder=${TAPBENCH_LIVE_DIR:-$HOME/.cache/tapbench-live}
mkdir -p "$folder"

fetching() {
  "$@" 2>&1 | tee "$folder/fetch.log" && return
  refusals='(HTTP|status|error|code)[^0-9]{0,20}40[134]|40[134] (Client Error|Forbidden|Not Found|Unauthorized)'
  refusals+='|Could not resolve|Name or service not known|name resolution|Connection refused|LocalEntryNotFoundError'
  if grep -qiE "$refusals" "$folder/fetch.log"; then exit 75; fi
  exit 1
}

install() { # FOLDER PROGRAM PACKAGE
  [ -x "$folder/$1/bin/$2" ] && return
  if command -v micromamba >/dev/null; then
    echo "Installing $2 from conda-forge."
    fetching micromamba create --quiet --yes --prefix "$folder/$1" --channel conda-forge "$3"
  elif ! command -v "$2" >/dev/null; then
    echo "The live tests need $2 on PATH, or micromamba to install it." >&2
    exit 1
  fi
}

install llama llama-server llama.cpp
if [ "$(uname)" = Linux ]; then install ollama ollama 'ollama=*=cpu*'; else install ollama ollama ollama; fi

for size in 360M 135M; do
  model=$folder/SmolLM2-$size.gguf
  [ -f "$model" ] && continue
  echo "Making $model."
  [ -x "$folder/venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$folder/venv"
  fetching "$folder/venv/bin/python" -m pip install --quiet gguf huggingface_hub ml_dtypes numpy safetensors
  fetching "$folder/venv/bin/python" "$here/make_gguf.py" "$size" "$model.part"
  mv "$model.part" "$model"
done
