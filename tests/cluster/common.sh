# What every lab script needs.
# shellcheck shell=bash
# shellcheck disable=SC2034 # the scripts that source this one use its variables

set -euo pipefail

scripts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
export MOUNTGUARD_LAB_CACHE=${MOUNTGUARD_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mountguard-lab}
# A change of pins starts a new folder, so an old program is never taken for a new one.
programs=$MOUNTGUARD_LAB_CACHE/$(cat "$scripts/programs.txt" "$scripts/downloads.txt" | cksum | cut -d' ' -f1)

say() { echo "lab: $*" >&2; }

die() {
  say "$@"
  exit 1
}

is_root() { ((EUID == 0)); }

use_programs() {
  export PATH=$programs/bin:$PATH:/usr/sbin:/sbin
  # Holds only the libraries that Debian's programs need and this machine lacks.
  if [[ -d $programs/lib ]]; then export LD_LIBRARY_PATH=$programs/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; fi
}

# wait_for WHAT COMMAND...: repeats COMMAND until it succeeds.
wait_for() {
  local what=$1 deadline=$((SECONDS + ${MOUNTGUARD_LAB_PATIENCE:-120}))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what"
    sleep 0.1
  done
}

# Prints "PID START-TIME" for a live process. Unlike a bare PID, this never comes to mean another one.
identify() {
  local stat fields
  stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "$1 ${fields[19]}"
}

# is_running "PID START-TIME"
is_running() { [[ -n $1 && $(identify "${1% *}") == "$1" ]]; }

has_ended() { ! is_running "$1"; }

# The lab's own network has no route out, so these addresses mean nothing outside it.
control_plane_address=10.200.0.1
node_address() { echo "10.200.0.$((10 + $1))"; }
pod_subnet() { echo "10.201.$1.0/24"; }
service_subnet=10.202.0.0/24
kubernetes_service_address=10.202.0.1
