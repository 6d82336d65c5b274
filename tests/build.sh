# Builds everything for the lab, and sets MOUNTGUARD_BIN to the folder of the programs.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Under sudo, cargo runs as the user who has it, and the build cache stays theirs.
as_user() {
  if [[ ${SUDO_USER:-root} == root ]]; then
    "$@"
  else
    sudo --user "$SUDO_USER" --set-home bash -c 'PATH=$HOME/.cargo/bin:$PATH exec "$@"' - "$@"
  fi
}

if ! host=$(as_user rustc --print host-tuple) || [[ $host != *-linux-* ]]; then
  echo "the lab needs Linux, a C compiler, and Rust 1.95 or later" >&2
  exit 1
fi
if [[ $host == *-gnu && ! -e $(cc -print-file-name=libc.a) ]]; then
  echo "the images hold static programs, so install libc.a: libc6-dev on Debian, glibc-static on Fedora" >&2
  exit 1
fi

# Outside the checkout, so that a fresh clone need not build the dependencies again.
# shellcheck disable=SC2016 # it is the user's shell that knows their home
cache=${CARGO_TARGET_DIR:-$(as_user sh -c 'echo "${XDG_CACHE_HOME:-$HOME/.cache}"')/mountguard-build}
cache=$(realpath -m "$cache")
export MOUNTGUARD_BIN=$cache/$host/debug

# cached COMMAND...
cached() { as_user env CARGO_TARGET_DIR="$cache" "$@"; }

# static SUBCOMMAND ARGUMENT...
static() {
  cached RUSTFLAGS="-C target-feature=+crt-static" RUSTDOCFLAGS="--deny warnings" \
    cargo "$1" --locked --target "$host" "${@:2}"
}

# static_cargo SUBCOMMAND ARGUMENT...: the same, for the whole workspace.
static_cargo() { static "$1" --workspace "${@:2}"; }

# Cargo goes by files' times, and would take another checkout's newer build for this one's.
if [[ $(cat "$cache/checkout" 2>/dev/null) != "$PWD" ]]; then
  for profile in dev release sidecar; do
    static_cargo clean --quiet --profile $profile
  done
  as_user mkdir -p "$cache"
  echo "$PWD" | as_user tee "$cache/checkout" >/dev/null
fi
