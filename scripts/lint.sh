#!/usr/bin/env bash
# clang-format, clang-tidy, ruff and mypy, on all code.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh
install_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"

sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo "clang-format"
sources '*.c' '*.cpp' '*.hpp' '*.h' '*.cu' '*.cuh' '*.hip' | xargs -0 clang-format-22 --dry-run --Werror

echo "ruff and mypy"
if install_ruff; then
  ruff check --quiet
  ruff format --check --quiet bench examples python
elif [ -n "${CI:-}" ]; then
  die "ruff is missing; install it, or micromamba to fetch it"
else
  echo "skipped ruff: install it, or micromamba to fetch it"
fi
mypy

echo "clang-tidy"
cmake --preset test >/dev/null
# Warnings are g++'s business in the build; clang also warns inside GCC 12's own headers.
tidy=(clang-tidy-22 --quiet --extra-arg=-w)
# The build's units, and each file that is in none. For a file that is not built, clang-tidy borrows a neighbour's flags.
# sim/hip has checks of its own, which hold only for a file that is read alone.
mapfile -t units < <(sed -n 's|.*"file": "\(.*/Unity/.*\)".*|\1|p' build/compile_commands.json | grep -v /unity_hip_)
{
  sources '*.cpp' | grep -zvxFf <(sed -n 's|^#include "\(.*\)"|\1|p' "${units[@]}" /dev/null | xargs -r -d '\n' realpath --relative-to=.)
  [ ${#units[@]} -eq 0 ] || printf '%s\0' "${units[@]}"
} | xargs -0 -n 1 -P "$(nproc)" "${tidy[@]}" -p build --extra-arg="-I$PWD" --extra-arg="-I$PWD/kernels/include" \
  --extra-arg=-D__HIP_PLATFORM_AMD__=1
sources '*.c' | xargs -0 -I FILE "${tidy[@]}" FILE -- -Ikernels/include

# clang does not take nvcc's command lines, so CUDA files get their own.
nvcc=$(sed -n 's/^ULPGATE_NVCC:FILEPATH=//p' build/CMakeCache.txt)
if [ -x "$nvcc" ]; then
  sources '*.cu' | xargs -0 -P "$(nproc)" -I FILE "${tidy[@]}" FILE -- -std=c++20 -x cuda --cuda-host-only \
    --offload-arch=sm_90a --cuda-path="$(dirname "$(dirname "$(readlink -f "$nvcc")")")" \
    -I. -Ikernels/include
else
  echo "skipped the CUDA files: there is no nvcc"
fi

# One pass sees both sides of a HIP file. The flags are those of cmake/Hip.cmake for Debian's runtime.
if [ -f /usr/include/hip/hip_runtime.h ]; then
  sources '*.hip' kernels/common/shuffle.cu | xargs -0 -P "$(nproc)" -I FILE "${tidy[@]}" FILE -- -std=c++20 -x hip --offload-host-only \
    --offload-arch=gfx950 --rocm-path=/usr -nogpulib -D__AMDGCN_WAVEFRONT_SIZE=64 -I. -Ikernels/include
else
  echo "skipped the HIP files: there are no HIP headers in /usr/include"
fi
