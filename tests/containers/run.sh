#!/usr/bin/env bash
# Builds docker/Dockerfile, and runs test_compose_up.py beside podman in a network namespace of its own.
# It needs root, Debian and docker-compose 2, and no image registry. Its images are kept apart from any others.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
home=${XDG_CACHE_HOME:-$HOME/.cache}/dslash-podman
export CONTAINERS_CONF=$home/containers.conf CONTAINERS_STORAGE_CONF=$home/storage.conf PATH=$PATH:$target/compose/bin

if [ "${1:-}" != inside ]; then
  if ! command -v podman >/dev/null || ! command -v runc >/dev/null || ! command -v debootstrap >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      podman buildah runc netavark aardvark-dns iptables iproute2 catatonit debootstrap >/dev/null
  fi
  mkdir -p "$home"
  printf '[storage]\ndriver = "overlay"\ngraphroot = "%s"\nrunroot = "/run/dslash-podman"\n' "$home/storage" >"$CONTAINERS_STORAGE_CONF"
  # crun refuses hybrid cgroups, and the default limits are above what a virtual machine may allow.
  cat >"$CONTAINERS_CONF" <<CONF
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[network]
network_backend = "netavark"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
CONF
  tests/containers/stand-ins.sh
  podman build --format docker --network host --pull=never --ignorefile docker/Dockerfile.dockerignore \
    -f docker/Dockerfile -t dslash-dslash -t dslash-load .
  exec unshare --net tests/containers/run.sh inside
fi

ip link set lo up
export DOCKER_HOST=unix://$home/api.sock
rm -f "$home/api.sock"
podman system service --time 0 "$DOCKER_HOST" &
service=$!
# Podman leaves health checks to systemd's timers, which may not be there.
while sleep 2; do
  for id in $(podman ps -q); do podman healthcheck run "$id" >/dev/null 2>&1 || true; done
done &
checker=$!
trap 'kill "$checker" "$service"; podman rm --all --force --time 2 >/dev/null' EXIT
until [ -S "$home/api.sock" ]; do sleep 0.1; done
PYTHONPATH=tests/interop "$target/venv/bin/pytest" -q -s tests/containers
