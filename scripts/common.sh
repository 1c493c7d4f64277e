# shellcheck shell=bash
# Sourced by the other scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# For what is slow to make and does not depend on the checkout: kernels, roots, tools and lint results.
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

# Prints a number that stands for its input. A folder of the cache has that of its recipe in its name.
checksum() { cksum | cut -d ' ' -f 1; }

# conda_install FOLDER [OPTION...] PACKAGE...: makes the folder, with these packages of conda-forge.
conda_install() {
  command -v micromamba >/dev/null || fail "this needs micromamba. Install it from conda-forge."
  micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}" >&2
}

# build FOLDER TARGET [CMAKE_OPTION...]: configures and builds. Prints to stderr, and only if there
# is work.
build() {
  local folder=$root/$1 target=$2 log
  shift 2
  type -P cmake ninja c++ >/dev/null || fail "the build needs CMake, Ninja and a C++ compiler. Install them."
  log=$(cmake -S "$root" -B "$folder" -G Ninja "$@" 2>&1) || fail "cmake failed:"$'\n'"$log"
  if [[ $(ninja -C "$folder" -n "$target") != *"no work to do"* ]]; then
    ninja -C "$folder" -j "$(nproc)" "$target" >&2
  fi
}

# cross_build TARGET [CMAKE_OPTION...]: the same for arm64, into build-arm64.
cross_build() {
  local system
  system=$("$root/scripts/arm64-root")
  # CMake would keep the paths that it has found in an earlier root.
  grep -qsF "$system/usr/include" "$root"/build-arm64/CMakeFiles/*/CMakeCXXCompiler.cmake ||
    rm -rf "$root/build-arm64"
  build build-arm64 "$@" --toolchain "$root/cmake/Arm64.cmake" -DCMAKE_SYSROOT="$system"
}

build_for_arm64() { cross_build kernel_tests -DPMUD_TESTS=ON; }

# Prints such as "debian bookworm".
distribution() (
  # shellcheck source=/dev/null
  [[ ! -r /etc/os-release ]] || source /etc/os-release
  echo "${ID:-unknown} ${VERSION_CODENAME:-}"
)

# debian_sources RELEASE: apt's lines for it, from the mirrors that this machine uses.
debian_sources() {
  local suites='(|-security)'
  # Unstable has no suite for security updates.
  [[ $1 != sid ]] || suites='()'
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Component: main' |
    sed -En "s/ (bookworm|trixie|forky|sid|stable|testing|unstable)$suites\$/ $1\\2 main/p" |
    sort -u | sed 's/^/deb /' | grep . ||
    fail "apt has no source for Debian. Enable one, and run apt-get update."
}

# systemd_root NAME PACKAGE MORE: prints the folder of a minimal Debian 12 with systemd, and makes it
# if need be. Apart from MORE it has only what PACKAGE asks for, so a dependency that it does not name
# is missed.
systemd_root() {
  local needed system
  needed="$(dpkg-deb --field "$2" Depends), systemd, busybox-static, ${3//$'\n'/}"
  system=$cache/root-$1-$(checksum <<<"$needed")
  if [[ ! -d $system ]]; then
    mkdir -p "$cache"
    as_root rm -rf "$system.new"
    debian_sources bookworm | as_root mmdebstrap --quiet --variant=essential --format=directory \
      --include="$(sed -E 's/ \([^)]*\)//g; s/ \|[^,]*//g' <<<"$needed")" bookworm "$system.new" - >&2 ||
      fail "cannot make a root of Debian 12"
    mv "$system.new" "$system"
  fi
  echo "$system"
}

# QEMU translates code again for each address that it runs at, so addresses are not randomised.
# All its CPUs read one TSC, which the kernel cannot know, and --fast needs it to.
# On a busy machine the timer can be late, and the kernel would panic as it checks that.
# shellcheck disable=SC2034
guest_options="quiet panic=-1 oops=panic cryptomgr.notests mitigations=off norandmaps tsc=reliable no_timer_check ${GUEST_OPTIONS:-}"

# shellcheck disable=SC2034
qemu_x86_64=(qemu-system-x86_64 -M q35 -cpu max)
# The features that are off are slow to emulate.
# shellcheck disable=SC2034
qemu_arm64=(qemu-system-aarch64 -M virt -cpu 'max,pauth-impdef=on,sve=off,sme=off,lpa2=off')

# run_guest LOG QEMU...: returns the status that the guest printed, since QEMU's own is always 0.
# One thread runs all CPUs. With one each, a CPU can run a stale translation of code that another has
# just patched, and the kernel then dies of a breakpoint that is no longer there.
run_guest() {
  local log=$1 status
  shift
  timeout --foreground "${GUEST_TIMEOUT:-30m}" "$@" -accel tcg,thread=single \
    -nodefaults -nic none -display none -serial stdio -no-reboot \
    </dev/null | sed -u 's/\r$//' | tee "$log"
  status=$(sed -n 's/^guest: exit status \([0-9]*\)$/\1/p' "$log")
  [[ -n $status ]] || fail "the guest stopped before its command had finished"
  return "$status"
}
