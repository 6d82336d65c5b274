# shellcheck shell=bash
# Gives a node a cgroup subtree of its own, which it then sees as the root.

has_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints "CONTROLLERS PATH" for each v1 hierarchy that is mounted in the usual place.
v1_hierarchies() {
  local controllers path
  while IFS=: read -r _ controllers path; do
    if [[ -n $controllers && -d /sys/fs/cgroup/$controllers ]]; then echo "$controllers $path"; fi
  done </proc/self/cgroup
}

# On v2 a group with processes cannot pass controllers down, so ours goes below the nearest ancestor
# that already does. Enabling them ourselves would change a setting of the machine.
v2_parent() {
  local group
  group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  while [[ $group == /sys/fs/cgroup* ]]; do
    if (($(grep -cxE 'cpu|memory|pids' <(tr ' ' '\n' <"$group/cgroup.subtree_control")) == 3)); then
      echo "$group"
      return
    fi
    group=${group%/*}
  done
  die "no cgroup above this process enables cpu, memory and pids in cgroup.subtree_control"
}

# Written down before it is made, so that teardown finds it whenever we are stopped.
make_cgroup() {
  echo "$1" >>cgroups
  mkdir "$1"
}

# join_new_cgroups NAME
join_new_cgroups() {
  local controllers path group
  if has_cgroup_v2; then
    group=$(v2_parent)/$1
    make_cgroup "$group"
    echo $$ >"$group/cgroup.procs"
    return
  fi
  while read -r controllers path; do
    group=/sys/fs/cgroup/$controllers$path
    # A container may show its own group at the mount point.
    [[ -d $group ]] || group=/sys/fs/cgroup/$controllers
    make_cgroup "$group/$1"
    if [[ -e $group/cpuset.cpus ]]; then cp "$group"/cpuset.{cpus,mems} "$group/$1/"; fi
    echo $$ >"$group/$1/cgroup.procs"
  done < <(v1_hierarchies)
}

# Replaces /sys with this node's view: its own network devices, and its own cgroups as the root.
mount_own_sys() {
  local hierarchies controllers version=1
  if has_cgroup_v2; then version=2; else hierarchies=$(v1_hierarchies); fi
  umount --recursive /sys/fs/cgroup
  mount -t sysfs sysfs /sys
  if ((version == 2)); then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/daemons
    echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
    sed -E 's/([a-z_]+)/+\1/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  mount -t tmpfs cgroup /sys/fs/cgroup
  while read -r controllers _; do
    mount -t cgroup -o "X-mount.mkdir,$controllers" cgroup "/sys/fs/cgroup/$controllers"
  done <<<"$hierarchies"
}
