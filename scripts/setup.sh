# shellcheck shell=bash
# Installs what is missing. run.sh, test.sh and lint.sh source it, from the project's root.

build_packages=(g++ cmake ninja-build libeigen3-dev librapidcheck-dev libbenchmark-dev libtomlplusplus-dev
  nlohmann-json3-dev libcli11-dev libfmt-dev libxxhash-dev clang-22 clang-tools-22 lld-22 libamdhip64-dev
  llvm-22-dev libdw-dev libzstd-dev zlib1g-dev)
# shellcheck disable=SC2034
test_packages=(libgtest-dev libgmock-dev libclang-rt-22-dev libomp-22-dev)
# shellcheck disable=SC2034
lint_packages=(git clang-format-22 clang-tidy-22 mypy python3-numpy)

die() {
  echo "$0: $*" >&2
  exit 2
}

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

install_packages() {
  if ! is_debian_12; then
    echo "This is not Debian 12, so nothing is installed for you. You need what Debian calls: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" -ne 0 ]; then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2 || echo "apt-get update failed; trying with the lists at hand" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install: ${missing[*]}"
}

# Debian 12 has no ruff, so it comes from conda-forge, into the project's own folder.
install_ruff() {
  PATH="$PWD/.tools/bin:$PATH"
  command -v ruff >/dev/null && return
  command -v micromamba >/dev/null || return 1
  micromamba create -y -q -p "$PWD/.tools" -c conda-forge --override-channels 'ruff=0.16' >&2
}

# Debian 12 has no Triton, so it and torch come from conda-forge, into the project's own folder.
python_folder="$PWD/.tools-python"
make_python_environment() {
  [ ! -e "$python_folder/complete" ] && command -v micromamba >/dev/null || return 0
  micromamba create -y -q -p "$python_folder" -c conda-forge --override-channels python=3.12 pytorch-cpu 'triton=3.6' \
    numpy cloudpickle pytest >&2 && touch "$python_folder/complete"
}

# Prints an interpreter: that of the environment above, if it could be made.
python_for_tests() {
  if [ -e "$python_folder/complete" ]; then
    echo "$python_folder/bin/python"
    return
  fi
  echo "The torch and Triton tests are skipped: micromamba could not make their environment." >&2
  install_packages python3-numpy python3-cloudpickle python3-pytest
  if is_debian_12; then echo /usr/bin/python3; else echo python3; fi
}

# Standard output is kept for ulpgate's own.
build_preset() {
  local log
  log=$(cmake --preset "$1" 2>&1) || die "$log"$'\n'"CMake failed. The build needs what Debian calls: ${build_packages[*]}"
  cmake --build --preset "$1" --parallel "$(nproc)" >&2 || die "the build failed"
}
