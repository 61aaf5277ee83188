#!/usr/bin/env bash
# Installs the named agents, pinned and once, in $TAPBENCH_AGENTS_DIR. Nothing is put in the user's own folders.
set -euo pipefail
folder=${TAPBENCH_AGENTS_DIR:-$HOME/.cache/tapbench-agents}
mkdir -p "$folder/bin"
cd "$folder"

declare -A from_npm=(
  [claude]=@anthropic-ai/claude-code@2.1.358
  [codex]=@openai/codex@0.177.3
  [opencode]=opencode-ai@1.19.5
  [qwen]=@qwen-code/qwen-code@0.24.4
  [pi]=@earendil-works/pi-coding-agent@1.11.0
  [openclaw]=openclaw@2026.9.6
)
declare -A from_pypi=(
  [hermes]='hermes-agent[mcp]==0.19.0 aiohttp'
  [aider]=aider-chat==0.86.2
)

if [ ! -x node/bin/node ] && command -v micromamba >/dev/null; then
  echo "Installing Node 24 from conda-forge."
  micromamba create --quiet --yes --prefix "$PWD/node" --channel conda-forge nodejs=24
fi
PATH=$PWD/node/bin:$PATH
if ! node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)'; then
  echo "The agents need Node 24 or later on PATH, or micromamba to install it." >&2
  exit 1
fi

install() {
  local name=$1 pinned=${from_npm[$1]:-${from_pypi[$1]}}
  [ "$(cat "$name/pinned" 2>/dev/null)" != "$pinned" ] || return 0
  echo "Installing $pinned."
  mkdir -p "$name"
  if [ -n "${from_pypi[$name]:-}" ]; then
    read -ra packages <<<"$pinned"
    "${PYTHON:-python3}" -m venv "$name"
    "$name/bin/python" -m pip install --quiet --disable-pip-version-check "${packages[@]}"
    ln -sf "../$name/bin/$name" bin/
  elif [ "$name" = openclaw ]; then
    npm install --prefix "$name" --silent --no-audit --no-fund --ignore-scripts "$pinned"
    (cd openclaw/node_modules/openclaw && HOME=$OLDPWD/openclaw node scripts/postinstall-bundled-plugins.mjs)
    ln -sf "../$name/node_modules/.bin/$name" bin/
  else
    npm install --prefix "$name" --silent --no-audit --no-fund "$pinned"
    ln -sf "../$name/node_modules/.bin/$name" bin/
  fi
  echo "$pinned" >"$name/pinned"
}

installs=()
for name in "$@"; do
  install "$name" &
  installs+=($!)
done
for id in "${installs[@]}"; do wait "$id"; done
