# shellcheck shell=bash
# Sourced by the other scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# For what is slow to make and does not depend on the checkout: guest kernels and lint results.
# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/pmud

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || fail "$1 needs root. Run this as root, or install sudo."
    sudo "$@"
  fi
}

# build FOLDER [CMAKE_OPTION...]: configures and builds. Prints to stderr, and only if there is work.
build() {
  local folder=$root/$1 log
  shift
  log=$(cmake -S "$root" -B "$folder" -G Ninja "$@" 2>&1) || fail "cmake failed:"$'\n'"$log"
  if [[ $(ninja -C "$folder" -n) != *"no work to do"* ]]; then
    ninja -C "$folder" -j "$(nproc)" >&2
  fi
}
