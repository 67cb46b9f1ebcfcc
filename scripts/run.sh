#!/usr/bin/env bash
# Installs what is missing, builds, and runs build/ulpgate with these arguments; with none, `gate`.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# In a subshell, so that paths among the arguments stay relative to the caller's folder.
(
  cd "$root"
  source scripts/setup.sh
  install_packages "${build_packages[@]}"
  build_preset release
)

[ $# -gt 0 ] || set -- gate
if [ "$PWD" = "$root" ]; then exec build/ulpgate "$@"; fi
exec "$root/build/ulpgate" "$@"
