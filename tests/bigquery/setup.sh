#!/usr/bin/env bash
# Builds the BigQuery emulator's environment under .tools/. Does nothing when it is up to date.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
tools=$here/../../.tools
home=$tools/bigquery

if cmp -s "$here/requirements.txt" "$home/installed.txt"; then
  exit 0
fi

find_python() {
  # A pyenv shim is on PATH even when it has no 3.13 to run, so each candidate is tried.
  for candidate in python3.13 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.13*/bin/python "$tools/python3.13/bin/python"; do
    if "$candidate" -c 'import ensurepip' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  if ! command -v micromamba >/dev/null; then
    echo "The BigQuery emulator needs Python 3.13; put python3.13 or micromamba on PATH." >&2
    return 1
  fi
  micromamba create -q -y -p "$tools/python3.13" -c conda-forge python=3.13 >&2
  echo "$tools/python3.13/bin/python"
}

python=$(find_python)
"$python" -m venv --clear "$home"
"$home/bin/pip" install -q --no-deps -r "$here/requirements.txt"
cp "$here/requirements.txt" "$home/installed.txt"
