#!/usr/bin/env bash
# Makes images under the names of the two that the Dockerfile and the compose file pull, from a bare Debian and this
# machine's Rust, Java and Kafka jars.
set -euo pipefail
rust=$(awk '/^FROM .* AS build/ { print $2 }' docker/Dockerfile)
kafka=$(grep -om1 'apache/kafka:[0-9.]*' docker/compose.yaml)
! { podman image exists "$rust" && podman image exists "$kafka"; } || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | sed -n 1p)
debootstrap --variant=minbase --include=ca-certificates "${rust##*-}" "$work/rust" "$mirror" >/dev/null
cp -a "$work/rust" "$work/kafka"

cp -r "$(rustc --print sysroot)" "$work/rust/opt/rust"
# The build must trust what this machine trusts to fetch its crates.
cp /etc/ssl/certs/ca-certificates.crt "$work/rust/opt/host.crt"
tar -C "$work/rust" -c . | podman import -q -c 'ENV PATH=/opt/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
  -c 'ENV CARGO_HOME=/usr/local/cargo' -c 'ENV CARGO_HTTP_CAINFO=/opt/host.crt' - "$rust" >/dev/null

root=$work/kafka
KAFKA_VERSION=${kafka#*:} tests/support/kafka.sh tool TopicCommand --version >/dev/null
# The real image lets any user write its data.
install -d -m 1777 "$root/opt/kafka/bin" "$root/var/lib/kafka/data"
cp -r "${XDG_CACHE_HOME:-$HOME/.cache}/kafka-${kafka#*:}/libs" "$root/opt/kafka/libs"
jlink --add-modules ALL-MODULE-PATH --module-path "$(dirname "$(readlink -f "$(command -v jlink)")")/../jmods" --output "$root/opt/java"
cat >"$root/opt/kafka/bin/kafka-topics.sh" <<'SH'
#!/bin/bash
exec /opt/java/bin/java -cp '/opt/kafka/libs/*' org.apache.kafka.tools.TopicCommand "$@"
SH
# As in the real image, Kafka's own program turns the environment into settings and formats the storage.
cat >"$root/opt/kafka/bin/run" <<'SH'
#!/bin/bash
java=(/opt/java/bin/java -Xmx1g -cp '/opt/kafka/libs/*' -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)
mkdir -p /tmp/{default,mounted,final}
touch /tmp/default/{server.properties,log4j2.yaml,tools-log4j2.yaml}
"${java[@]}" kafka.docker.KafkaDockerWrapper setup --{default-configs-dir=/tmp/default,mounted-configs-dir=/tmp/mounted,final-configs-dir=/tmp/final}
exec "${java[@]}" kafka.Kafka /tmp/final/server.properties
SH
chmod +x "$root"/opt/kafka/bin/*
tar -C "$root" -c . | podman import -q -c 'CMD ["/opt/kafka/bin/run"]' -c 'ENV PATH=/usr/bin:/bin' - "$kafka" >/dev/null
