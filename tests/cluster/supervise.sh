#!/usr/bin/env bash
# supervise.sh NODES: runs the cluster in the current folder, and removes every trace of it once the
# process named in the file `owner` has ended. That covers Ctrl-C and SIGKILL alike.

# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"

nodes=$1

# kill_and_wait "PID START-TIME"
kill_and_wait() {
  if is_running "$1"; then kill -KILL "${1% *}"; fi
  wait_for "process ${1% *} to end" has_ended "$1"
}

group_is_empty() { ! kill -0 -- "-$1"; }

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }

is_detached() { [[ -z $(losetup --associated "$1") ]]; }

tear_down() {
  local process group disk
  set +e
  while read -r process; do (kill_and_wait "$process"); done <processes
  if ((nodes > 0)); then
    # PID 1 of a namespace ends only after all the others have, and their mounts with them.
    read -r process _ <"/proc/${cluster% *}/task/${cluster% *}/children"
    process=$(identify "${process:-none}")
    (kill_and_wait "$cluster")
    (kill_and_wait "$process")
  else
    # The control plane is one process group.
    kill -KILL -- "-${cluster% *}"
    (wait_for "the control plane to end" group_is_empty "${cluster% *}")
  fi
  while read -r group; do (wait_for "$group to empty" remove_cgroup "$group"); done <cgroups
  for disk in cloud/disks/*.img; do
    [[ -e $disk ]] || continue
    losetup --associated "$disk" --noheadings --output NAME | xargs --no-run-if-empty losetup --detach
    (wait_for "$disk to detach" is_detached "$disk")
  done
  if [[ -s keep-logs-in ]]; then cp -R logs/. "$(<keep-logs-in)"; fi
  rm -rf --one-file-system "$PWD"
}

identify $$ >supervisor
if ((nodes > 0)); then
  unshare --net --mount --pid --mount-proc --kill-child "$scripts/cluster.sh" "$nodes" &
else
  setsid "$scripts/cluster.sh" 0 &
fi
cluster=$(identify $!) || cluster="$! 0"
trap tear_down EXIT
trap exit HUP INT TERM
echo "$cluster" >cluster

while is_running "$(<owner)"; do sleep 0.2; done
