#!/usr/bin/env bash
# Installs Hermes Agent, Node and OpenClaw, once, in $TAPBENCH_AGENTS_DIR. Nothing is put in the user's own folders.
set -euo pipefail
folder=${TAPBENCH_AGENTS_DIR:-$HOME/.cache/tapbench-agents}
mkdir -p "$folder"
cd "$folder"

if [ ! -x hermes/bin/hermes ]; then
  echo "Installing Hermes Agent."
  "${PYTHON:-python3}" -m venv hermes
  hermes/bin/python -m pip install --quiet --disable-pip-version-check 'hermes-agent[mcp]==0.19.0' aiohttp
fi

if [ ! -x node/bin/node ] && command -v micromamba >/dev/null; then
  echo "Installing Node 24 from conda-forge."
  micromamba create --quiet --yes --prefix "$PWD/node" --channel conda-forge nodejs=24
fi
PATH=$PWD/node/bin:$PATH
if ! node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)'; then
  echo "OpenClaw needs Node 24 or later on PATH, or micromamba to install it." >&2
  exit 1
fi

if [ ! -f openclaw/ready ]; then
  echo "Installing OpenClaw."
  mkdir -p openclaw
  npm install --prefix openclaw --silent --no-audit --no-fund --ignore-scripts openclaw@2026.9.6
  (cd openclaw/node_modules/openclaw && HOME=$OLDPWD/openclaw node scripts/postinstall-bundled-plugins.mjs)
  touch openclaw/ready
fi
