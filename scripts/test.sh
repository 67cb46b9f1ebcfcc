#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test: as released, from Python, under ASan and UBSan, and
# then the linters. Name any of `test`, `python`, `parsers`, `sanitize` and `lint` to run only those.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh

[ $# -gt 0 ] || set -- test python parsers sanitize lint
install_packages "${build_packages[@]}" "${test_packages[@]}"
# The download needs no processor, so it runs beside the first build.
if [[ " $* " == *" python "* ]]; then make_python_environment & fi
for part in "$@"; do
  case $part in
    test | sanitize)
      build_preset "$part"
      ctest --preset "$part" --parallel "$(nproc)"
      ;;
    python)
      build_preset test
      wait
      python=$(python_for_tests)
      PYTHONPATH=$PWD/build/lib/ulpgate/python "$python" -m pytest -q
      ;;
    parsers)
      build_preset test
      scripts/fuzz_parsers.sh
      ;;
    lint) scripts/lint.sh ;;
    *) die "unknown part '$part'; there are test, python, parsers, sanitize and lint" ;;
  esac
done
