# What deploy/up, tests/run, tests/bench and .ci/run share: getting the tools, and building Gangway.
# shellcheck shell=bash

set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cargo_bin=${CARGO_HOME:-$HOME/.cargo}/bin

# Cargo runs in the checkout, and a relative folder was meant from the caller's.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")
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

# All that can fail quickly, before a build that takes minutes.
need_build_tools() {
  [[ $(uname -s) == Linux ]] ||
    fail "the runner is a Linux program, and so is built on Linux." "Run this in a Linux virtual machine, or in WSL."
  need_rust
  need_docker
  has cc || install_packages "a C compiler" gcc libc6-dev
  [[ $(cc -print-file-name=libc.a) == /* ]] || install_packages "the static C library" libc6-dev
}

need_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$checkout/Cargo.toml")
  # The shell in which rustup was installed does not have it on its path yet.
  has cargo || PATH=$PATH:$cargo_bin
  found=$(in_checkout cargo --version 2>/dev/null | cut -d ' ' -f 2) || found=
  printf '%s\n' "$wanted" "$found" | sort --version-sort --check=quiet && return
  local remedy="curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh"
  has rustup && remedy="rustup update stable && rustup default stable"
  fail "Rust $wanted or newer is needed, and this machine has ${found:-none}." "$remedy"
}

need_docker() {
  local answer
  has docker || fail "Docker is missing." "sudo apt-get install docker.io"
  answer=$(docker version 2>&1 >/dev/null) && return
  if [[ $answer == *"permission denied"* ]]; then
    fail "this user may not use Docker." "sudo usermod -aG docker $(id -un)" "Then log in again."
  fi
  fail "Docker does not answer: $answer" "sudo systemctl start docker"
}

# Rustup and cargo find their settings from the working folder.
in_checkout() {
  (cd "$checkout" && "$@")
}

# Builds the bridge, the runner beside it and the sandbox image, in the profile `debug` or `release`.
build_gangway() {
  local profile=$1 options=(--locked)
  [[ $profile == debug ]] || options+=(--release)
  say "Building the bridge and the runner in $CARGO_TARGET_DIR/$profile. The first time takes some minutes."
  in_checkout cargo build -p gangway "${options[@]}"
  # Static, to run in any image. These flags reach only the last step, so no dependency is built again for them.
  in_checkout cargo rustc -p gangway-runner "${options[@]}" -- -C target-feature=+crt-static -C strip=symbols
  build_image "$CARGO_TARGET_DIR/$profile/gangway"
}

# Only a host that reaches no registry needs mmdebstrap, and only trying tells.
build_image() {
  local gangway=$1 log=$CARGO_TARGET_DIR/build-image.log
  "$gangway" build-image 2>&1 >/dev/null | tee "$log" >&2 && return
  grep -q "mmdebstrap is needed" "$log" || exit 1
  install_packages "the maker of base images" mmdebstrap debian-archive-keyring
  "$gangway" build-image >/dev/null
}
