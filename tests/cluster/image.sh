#!/usr/bin/env bash
# image.sh ARCHIVE TAG PROGRAM...: packs programs of this machine, with the libraries that they load,
# as a container image. The first program is its entry point.

# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"

archive=$1 tag=$2 work=$1.parts
shift 2
mkdir -p "$work"/root/{bin,tmp}
chmod 1777 "$work/root/tmp"

for program; do
  install "$program" "$work/root/bin/${program##*/}"
  # `ldd` fails on a static program, which needs nothing. The loader must keep its path.
  while read -r name arrow path _; do
    if [[ $arrow == '=>' ]]; then install -D "$path" "$work/root/lib/${name##*/}"; fi
    if [[ $name == /* ]]; then install -D "$name" "$work/root$name"; fi
  done < <(ldd "$program" 2>/dev/null || true)
done

start="\"Entrypoint\": [\"${1##*/}\"]"
if [[ ${1##*/} == busybox ]]; then
  "$1" --list | grep -vx busybox | while read -r applet; do ln -s busybox "$work/root/bin/$applet"; done
  # This image is also every pod's sandbox, which must idle, reap orphans and stop when told to.
  start='"Cmd": ["sh", "-c", "trap exit TERM; while :; do sleep 86400 & wait; done"]'
fi

case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) die "no image format for $(uname -m)" ;;
esac
chmod -R a+rX "$work/root"
tar -cf "$work/layer.tar" -C "$work/root" .
read -r digest _ < <(sha256sum "$work/layer.tar")
cat >"$work/image.json" <<JSON
{"os": "linux", "architecture": "$architecture",
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]},
 "config": {"Env": ["PATH=/bin", "LD_LIBRARY_PATH=/lib"], $start}}
JSON
printf '[{"RepoTags": ["%s"], "Config": "image.json", "Layers": ["layer.tar"]}]\n' "$tag" >"$work/manifest.json"
tar -cf "$archive" -C "$work" manifest.json image.json layer.tar
rm -r "$work"
