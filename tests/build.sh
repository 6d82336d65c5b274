# Builds everything for the lab, and sets MOUNTGUARD_BIN to the folder of the programs.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Under sudo, cargo runs as the user who has it, and target/ stays theirs.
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

export MOUNTGUARD_BIN=$PWD/target/$host/debug

# static_cargo SUBCOMMAND ARGUMENT...
static_cargo() {
  as_user env RUSTFLAGS="-C target-feature=+crt-static" \
    cargo "$1" --locked --workspace --target "$host" --target-dir target "${@:2}"
}
