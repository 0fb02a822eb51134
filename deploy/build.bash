# What the scripts in deploy, tests and .ci, and the bridge's Dockerfile, share: getting the tools, and building Gangway.
# On macOS deploy/up reads this with bash 3.2 and no GNU tools, and goes on to Compose.
# shellcheck shell=bash

set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cargo_bin=${CARGO_HOME:-$HOME/.cargo}/bin
cached_compose=${XDG_CACHE_HOME:-$HOME/.cache}/gangway/compose
wanted_rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$checkout/Cargo.toml")

# Cargo runs in the checkout, and a relative folder was meant from the caller's.
CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target}
[[ $CARGO_TARGET_DIR == /* ]] || CARGO_TARGET_DIR=$PWD/$CARGO_TARGET_DIR
export CARGO_TARGET_DIR

say() {
  printf '==> %s\n' "$*" >&2
}

# Ends the script with a problem, and its remedy below it.
fail() {
  printf '%s: %s\n' "$0" "$1" >&2
  printf '  %s\n' "${@:2}" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

# Installs Debian packages if that takes no password, and otherwise says how. The first argument names what they are.
install_packages() {
  local what=$1 as_root=()
  shift
  has apt-get || fail "$what is missing." "Install what Debian calls: $*"
  if ((EUID != 0)); then
    sudo -n true 2>/dev/null || fail "$what is missing." "sudo apt-get update && sudo apt-get install $*"
    as_root=(sudo -n)
  fi
  say "Installing $what: $*"
  # One source that is down fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >&2 ||
    fail "$what could not be installed." "Mend what apt reports above, then: sudo apt-get install $*"
}

# Keeps a Python environment of this name, with these packages, where the tests look for it.
need_venv() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/gangway/$1
  [[ $(cat "$folder/packages" 2>/dev/null) == "${*:2}" ]] && "$folder/bin/python" -c 'import pip' && return
  python3 -c 'import ensurepip' 2>/dev/null || install_packages "Python with venv" python3-venv
  say "Installing ${*:2} in $folder"
  python3 -m venv --clear "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}" >&2 ||
    fail "${*:2} could not be installed." "Mend what pip reports above, and run this again."
  echo "${*:2}" >"$folder/packages"
}

# All that can fail quickly, before a build that takes minutes.
need_build_tools() {
  need_compilers
  need_docker
}

need_compilers() {
  is_linux ||
    fail "the runner is a Linux program, and so is built on Linux." "Run this in a Linux virtual machine, or in WSL."
  has_rust || fail "Rust $wanted_rust or newer is needed, and this machine has ${found_rust:-none}." "$(rust_remedy)"
  has cc || install_packages "a C compiler" gcc libc6-dev
  [[ $(cc -print-file-name=libc.a) == /* ]] || install_packages "the static C library" libc6-dev
}

is_linux() {
  [[ $(uname -s) == Linux ]]
}

has_rust() {
  # The shell in which rustup was installed does not have it on its path yet.
  has cargo || PATH=$PATH:$cargo_bin
  found_rust=$(in_checkout cargo --version 2>/dev/null | cut -d ' ' -f 2) || found_rust=
  printf '%s\n' "$wanted_rust" "$found_rust" | sort --version-sort --check=quiet
}

rust_remedy() {
  if has rustup; then
    echo "rustup update stable && rustup default stable"
  else
    echo "curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh"
  fi
}

need_docker() {
  local answer install="sudo apt-get install docker.io" start="sudo systemctl start docker"
  is_linux || install="Install Docker Desktop: https://docs.docker.com/desktop/" start="Start Docker Desktop."
  has docker || fail "Docker is missing." "$install"
  answer=$(docker version 2>&1 >/dev/null) && return
  if [[ $answer == *"permission denied"* ]]; then
    fail "this user may not use Docker." "sudo usermod -aG docker $(id -un)" "Then log in again."
  fi
  fail "Docker does not answer: $answer" "$start"
}

# Sets `compose` to a Compose that can read deploy/compose.yaml. Some builds do not know their own version, so each
# is tried on the newest thing that the file uses.
find_compose() {
  local trial='{name: trial, services: {trial: {image: trial, env_file: [{path: absent, required: false}]}}}' program
  for program in docker docker-compose "$cached_compose/bin/docker-compose"; do
    compose=("$program")
    [[ $program != docker ]] || compose+=(compose)
    "${compose[@]}" --env-file /dev/null --file - config --quiet <<<"$trial" &>/dev/null && return
  done
  return 1
}

# Any arguments are further remedies.
fail_for_compose() {
  fail "Docker Compose 2.24 or newer is missing." \
    "From Docker's packages: sudo apt-get install docker-compose-plugin" \
    "Other ways: https://docs.docker.com/compose/install/" "$@"
}

# Rustup and cargo find their settings from the working folder.
in_checkout() {
  (cd "$checkout" && "$@")
}

# Builds the programs for release, and the sandbox image.
build_gangway() {
  build_programs release
  build_image "$CARGO_TARGET_DIR/release/gangway"
}

# Builds the bridge, and the runner beside it, in the profile `debug` or `release`.
build_programs() {
  local profile=$1 options=(--locked)
  [[ $profile == debug ]] || options+=(--release)
  say "Building the bridge and the runner in $CARGO_TARGET_DIR/$profile. The first time takes some minutes."
  in_checkout cargo build -p gangway "${options[@]}" --jobs "$(jobs_of_megabytes 1200)"
  # The browser's generated protocol crate takes far more memory to compile than any other.
  in_checkout cargo build -p gangway-runner "${options[@]}" --jobs "$(jobs_of_megabytes 2000)"
}

# How many compilers of this size fit at once. Cargo counts only processors, of which a small host may have many.
jobs_of_megabytes() {
  local available_kilobytes fitting
  available_kilobytes=$(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo)
  fitting=$((available_kilobytes / 1024 / $1))
  echo "${CARGO_BUILD_JOBS:-$((fitting < 1 ? 1 : fitting < $(nproc) ? fitting : $(nproc)))}"
}

# Only a host that reaches no registry needs mmdebstrap, and only trying tells.
build_image() {
  local gangway=$1 log=$CARGO_TARGET_DIR/build-image.log
  "$gangway" build-image 2>&1 >/dev/null | tee "$log" >&2 && return
  grep -q "mmdebstrap is needed" "$log" || exit 1
  install_packages "the maker of base images" mmdebstrap debian-archive-keyring
  "$gangway" build-image >/dev/null
}
