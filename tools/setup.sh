# shellcheck shell=bash
# Installing and building, for the scripts that source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() { printf '%s\n' "$*" >&2; }

# Prints the package to install for one entry of a list, if it is missing. The entry "a|b" means
# either, and "a?" that we do without it where apt has none.
missing_package() {
  local names name
  IFS='|' read -ra names <<<"${1%\?}"
  for name in "${names[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) != installed* ]] || return 0
  done
  for name in "${names[@]}"; do
    if [[ $(apt-cache show "$name" 2>/dev/null) == *Package:* ]]; then
      echo "$name"
      return
    fi
  done
  [[ $1 == *\? ]] || echo "${names[0]}"
}

missing_packages() {
  local entry
  for entry; do missing_package "$entry"; done
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those that are missing. Where it cannot, it names them and goes on, since they may have
# come from elsewhere; CMake stops at any that is really absent.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "There is no apt here, so nothing is installed. On Debian this needs: ${*%\?}"
    return
  fi
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0

  say "Some packages are missing; updating apt's lists."
  if as_root true 2>/dev/null; then
    # One unreachable source fails the update, though the others may have all that we need.
    as_root apt-get update -qq >&2 || true
    mapfile -t missing < <(missing_packages "$@")
    say "Installing: ${missing[*]}"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      -o DPkg::Lock::Timeout=120 "${missing[@]}" >/dev/null && return
  fi
  say "Could not install them. Going on without; if that fails, run this as root:"
  say "  apt-get update && apt-get install ${missing[*]}"
}

# What the command needs, and any others given.
install_build_packages() {
  install_packages g++ cmake ninja-build ccache libhwy-dev libtbb-dev libfmt-dev zlib1g-dev \
    nlohmann-json3-dev libcurl4-openssl-dev libssl-dev libcli11-dev libtomlplusplus-dev \
    libeigen3-dev libarchive-dev libicu-dev libpng-dev libjpeg-dev libisal-dev ca-certificates "$@"
}

# In a virtual environment of the build folder's own.
install_python_tools() {
  [[ -x $build/venv/bin/pip ]] || python3 -m venv "$build/venv" || return
  "$build/venv/bin/pip" install --quiet --disable-pip-version-check -r "$root/.ci/requirements.txt"
}

# build_target TARGET [CMAKE_OPTION...]
build_target() {
  local target=$1
  shift
  # A folder that is already configured keeps its generator.
  if [[ ! -e $build/CMakeCache.txt ]] && command -v ninja >/dev/null; then set -- -G Ninja "$@"; fi
  cmake -S "$root" -B "$build" "$@" >&2
  cmake --build "$build" --target "$target" --parallel "$jobs" >&2
}
