#!/usr/bin/env bash
# cluster.sh NODES: the control plane, in the lab's folder. With nodes it runs as PID 1 of new network,
# mount and PID namespaces, so that its end is the end of everything. With none it runs on loopback.

# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"

nodes=$1
# Present if the lab was asked for another version of Kubernetes.
PATH=$PWD/other-bin:$PATH

unused_port() {
  local port
  while :; do
    # Below the range that the kernel hands out by itself.
    port=$((20000 + RANDOM % 12000))
    grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp /proc/net/tcp6 || break
  done
  echo "$port"
}

make_network() {
  mount -t tmpfs run /run
  echo 1 >/proc/sys/net/ipv4/ip_forward
  # There is no kube-proxy: the API server answers on its Service's address itself.
  # A bridge with no MAC address of its own takes a port's, and cutting that node off would stall the other.
  # A node is cut off by moving it to the bridge that stays down.
  ip -batch - <<IP
link set lo up
link add lab address 02:00:00:00:00:01 up type bridge
link add void type bridge
address add $control_plane_address/24 dev lab
address add $kubernetes_service_address/32 dev lab
IP
}

start_node() {
  local name=node-$1 address
  address=$(node_address "$1")
  ip -batch - <<IP
netns add $name
link add $name up master lab type veth peer name eth0 netns $name
route add $(pod_subnet "$1") via $address
IP
  ip -netns "$name" -batch - <<IP
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via $control_plane_address
IP
  run_node "$1" >"logs/$name.log" 2>&1 &
}

# A test powers a node off by making NODE.off and killing it, and boots it by removing that file.
run_node() {
  local name=node-$1
  while :; do
    nsenter --net="/run/netns/$name" unshare --mount --uts --ipc --pid --mount-proc --kill-child \
      "$scripts/node.sh" "$1" &
    echo $! >"$name.pid"
    wait $! || true
    [[ -e $name.off ]] || return 1
    rm "$name.pid"
    while [[ -e $name.off ]]; do sleep 0.1; done
  done
}

write_credentials() {
  local token
  token=$(openssl rand -hex 24)
  echo "$token,lab-admin,lab-admin,system:masters" >tokens.csv
  openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out service-accounts.key
  openssl pkey -in service-accounts.key -pubout -out service-accounts.pub
  cat >kubeconfig <<YAML
kind: Config
apiVersion: v1
current-context: lab
contexts:
  - {name: lab, context: {cluster: lab, user: lab-admin}}
clusters:
  - {name: lab, cluster: {server: "https://$address:$port", certificate-authority: "$PWD/pki/apiserver.crt"}}
users:
  - {name: lab-admin, user: {token: "$token"}}
YAML
}

# Starts it again when a test kills it, with whatever flags the test has left in apiserver.flags.
serve_api() {
  local status=137 extra_flags
  while ((status == 137)); do
    mapfile -t extra_flags <apiserver.flags
    kube-apiserver --etcd-servers unix://etcd:2379 --cert-dir pki --secure-port "$port" --advertise-address "$address" \
      --authorization-mode RBAC --token-auth-file tokens.csv --allow-privileged \
      --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range "$service_subnet" \
      --service-account-key-file service-accounts.pub --service-account-signing-key-file service-accounts.key \
      "${api_flags[@]}" "${extra_flags[@]}" >>logs/kube-apiserver.log 2>&1 &
    echo $! >apiserver.pid
    wait $! && status=0 || status=$?
  done
}

if ((nodes > 0)); then
  address=$control_plane_address port=443 controllers='*'
  api_flags=(--kubelet-preferred-address-types InternalIP --enable-aggregator-routing)
  make_network
else
  # With no kubelet to report on them, Node objects would be tainted and their pods evicted.
  address=127.0.0.1 port=$(unused_port) controllers='*,-node-lifecycle-controller'
  api_flags=(--bind-address "$address" --endpoint-reconciler-type none --disable-admission-plugins TaintNodesByCondition)
fi

write_credentials
for ((number = 1; number <= nodes; number++)); do start_node "$number"; done
# These addresses are socket files in the lab's folder, so no other user can reach etcd.
etcd --data-dir etcd --unsafe-no-fsync --experimental-watch-progress-notify-interval 1s \
  --listen-client-urls unix://etcd:2379 --advertise-client-urls unix://etcd:2379 --listen-peer-urls unix://etcd:2380 \
  >logs/etcd.log 2>&1 &
serve_api &
wait_for "the API server" kubectl --kubeconfig kubeconfig get --raw /readyz
touch api-ready

if [[ ! -e api-only ]]; then
  shared_flags=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 200 --kube-api-burst 400)
  kube-scheduler "${shared_flags[@]}" >logs/kube-scheduler.log 2>&1 &
  kube-controller-manager "${shared_flags[@]}" --controllers "$controllers" --root-ca-file pki/apiserver.crt \
    --flex-volume-plugin-dir flexvolume --service-account-private-key-file service-accounts.key \
    >logs/kube-controller-manager.log 2>&1 &
fi
wait -n || true
die "a part of the cluster ended"
