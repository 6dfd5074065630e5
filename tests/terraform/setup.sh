#!/bin/sh
# Installs Terraform, its providers and tflint from conda-forge under .tools/, so that the tests run offline.
set -eu

tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools/terraform"
packages="terraform=1.15.5 tflint=0.62.1 terraform-provider-google=7.33.0 terraform-provider-time=0.14.0"

[ "$(cat "$tools/installed" 2>/dev/null)" = "$packages" ] && exit 0
if ! command -v micromamba >/dev/null; then
  echo "micromamba is not on PATH; install it, then run this again." >&2
  exit 1
fi
rm -rf "$tools"
# shellcheck disable=SC2086
micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge $packages
echo "$packages" >"$tools/installed"
