#!/usr/bin/env bash
# node.sh NUMBER: containerd and a kubelet. Runs as PID 1 of the node's namespaces, in the lab's folder.

# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/cluster/cgroups.sh
source "$scripts/cgroups.sh"

number=$1 name=node-$1
home=$PWD/$name

if [[ ${2:-} != confined ]]; then
  join_new_cgroups "${PWD##*/}-$name-$RANDOM$RANDOM"
  exec unshare --cgroup "$0" "$number" confined
fi

mount_own_sys
echo "$name" >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward
mkdir -p "$home"/{lib/kubelet,cni} "logs/$name"
mount -t tmpfs run /run
mount --bind "$home/lib" /var/lib
mount --bind "logs/$name" /var/log
# The same path on every node, as a cloud's API would be.
mount --bind -o X-mount.mkdir cloud /var/lib/lab-cloud
# A driver's mounts must reach the kubelet. Our mount namespace began private, so they go no further.
mount --make-rshared /

# A kubelet rewrites these settings of the whole machine unless they already read as it likes.
# The last it only reads, to tell one boot from the next.
while read -r setting value; do
  echo "$value" >"/run/${setting##*/}"
  mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
done <<SETTINGS
kernel/keys/root_maxbytes 25000000
kernel/keys/root_maxkeys 1000000
kernel/panic 10
kernel/panic_on_oops 1
vm/overcommit_memory 1
vm/panic_on_oom 0
kernel/random/boot_id $(</proc/sys/kernel/random/uuid)
SETTINGS

cat >"$home/cni/lab.conflist" <<JSON
{"name": "lab", "cniVersion": "1.0.0", "plugins": [{"type": "ptp", "ipam": {
  "type": "host-local", "ranges": [[{"subnet": "$(pod_subnet "$number")"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON

# Both files avoid raising a limit or lowering an OOM score, which a confined root may not do.
cat >"$home/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
cni = { bin_dir = "$programs/bin", conf_dir = "$home/cni" }
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "localhost/busybox:lab"
TOML

cat >"$home/kubelet.yaml" <<YAML
kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
# Only the lab's own network reaches this kubelet.
authorization: {mode: AlwaysAllow}
authentication: {webhook: {enabled: false}, anonymous: {enabled: true}}
# The machine is not ours to manage: leave its swap, firewall, memory and disk alone.
failSwapOn: false
makeIPTablesUtilChains: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/kubelet/flexvolume
resolvConf: ""
# A volume is mounted only after the node has reported it in use, and detached after the reverse.
nodeStatusUpdateFrequency: 1s
# By default a kubelet takes a minute to measure a volume, and as long to notice that one has grown.
volumeStatsAggPeriod: 2s
syncFrequency: 8s
# Tests kill containers on purpose, and should not wait minutes for them.
crashLoopBackOff: {maxContainerRestartPeriod: 1s}
featureGates:
  KubeletCrashLoopBackOffMax: true
  # A kubelet may set out to resize a pod that is being deleted, and panics if pods have no cgroups.
  InPlacePodVerticalScaling: false
YAML

containerd --config "$home/containerd.toml" >>/var/log/containerd.log 2>&1 &
wait_for containerd ctr version
if [[ ! -e $home/has-images ]]; then
  for image in images/*.tar; do ctr --namespace k8s.io images import "$image"; done
  touch "$home/has-images"
fi
wait_for "the API server" test -e api-ready
kubelet --config "$home/kubelet.yaml" --kubeconfig kubeconfig --node-ip "$(node_address "$number")" \
  --node-labels topology.kubernetes.io/zone=lab-a --v 2 >>/var/log/kubelet.log 2>&1 &
wait -n || true
die "containerd or the kubelet of $name ended"
