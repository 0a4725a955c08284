#!/usr/bin/env bash
# A single-node Apache Kafka on loopback, from Maven Central's jars. It needs a JDK of Java 17 or later, and Maven.
#
#   kafka.sh [PORT [CONTROLLER_PORT [FORMAT_ARGUMENT...]]]
#   kafka.sh tool CLASS [ARGUMENT...]    runs one of Kafka's tools instead, such as TopicCommand
#   kafka.sh java CLASS [ARGUMENT...]    or any class, by its whole name
#
# It prints the broker's address once it listens. When its standard input closes, or on Ctrl-C, it stops the broker
# and deletes the data, so a test run that is killed leaves nothing behind. If KAFKA_DIR names a folder, the data is
# kept there instead, and the settings in its own.properties override those below. Those may name the topic
# policy `policy.ManagedPolicy`. A KAFKA_VERSION before 3 gets a ZooKeeper, on the controller's port.
set -euo pipefail

# Kafka 4.3 and 4.4.0 can lose a transaction's markers while its partitions are offline (KAFKA-20734), as they are when
# a lone broker restarts. That hangs every reader of the partition.
version=${KAFKA_VERSION:-4.2.2}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kafka-$version
jvm=(java -cp "$cache/libs/*" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)

# Several brokers may start at once, and only one may download.
mkdir -p "$cache"
exec 9>"$cache/.lock"
! command -v flock >/dev/null || flock 9
if [ ! -f "$cache/libs/.complete" ]; then
  cat >"$cache/pom.xml" <<POM
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka</artifactId><version>0</version><packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
  mvn -q -B -f "$cache/pom.xml" dependency:copy-dependencies -DoutputDirectory="$cache/libs" >&2 </dev/null
  touch "$cache/libs/.complete"
fi
exec 9>&-

if [ "${1:-}" = tool ]; then
  exec "${jvm[@]}" "org.apache.kafka.tools.$2" "${@:3}"
elif [ "${1:-}" = java ]; then
  exec "${jvm[@]}" "${@:2}"
fi

port=${1:-9092}
controller_port=${2:-$((port + 1))}
listening() { (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; }
if listening; then
  echo "port $port is taken" >&2
  exit 1
fi

dir=${KAFKA_DIR:-$(mktemp -d)}
broker=
zookeeper=
# shellcheck disable=SC2317 # The trap calls it.
clean_up() {
  for process in $broker $zookeeper; do
    { kill -9 "$process" && wait "$process"; } 2>/dev/null || true
  done
  [ -n "${KAFKA_DIR:-}" ] || rm -rf "$dir"
}
trap clean_up EXIT

cat >"$dir/server.properties" <<CONF
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller_port
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
controller.listener.names=CONTROLLER
log.dirs=$dir/data
num.partitions=4
offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=1000
# Retention goes by the records' own timestamps, and those of tests and samples are years old.
log.retention.ms=-1
CONF
[ -z "${KAFKA_DIR:-}" ] || cat "$dir/own.properties" >>"$dir/server.properties"

if grep -q ManagedPolicy "$dir/server.properties"; then
  javac -Xlint:all,-path -Werror -proc:none -cp "$cache/libs/*" -d "$dir/classes" "$(dirname "$0")/policy/ManagedPolicy.java" >&2
  jvm+=(-cp "$cache/libs/*:$dir/classes")
fi

if [ "${version%%.*}" -lt 3 ]; then
  printf '%s\n' "dataDir=$dir/zookeeper" clientPortAddress=127.0.0.1 "clientPort=$controller_port" admin.enableServer=false >"$dir/zookeeper.properties"
  "${jvm[@]}" -Xmx256m org.apache.zookeeper.server.ZooKeeperServerMain "$dir/zookeeper.properties" >"$dir/zookeeper.log" 2>&1 </dev/null &
  zookeeper=$!
  sed -i -E -e '/^ *(process\.roles|node\.id|controller\.)/d' -e 's/,CONTROLLER:.*//' "$dir/server.properties"
  printf '\n%s\n' "zookeeper.connect=127.0.0.1:$controller_port" >>"$dir/server.properties"
elif [ ! -d "$dir/data" ]; then
  "${jvm[@]}" kafka.tools.StorageTool format -t bG9jYWwta2Fma2EtMDAwMQ -c "$dir/server.properties" "${@:3}" >/dev/null </dev/null
fi
"${jvm[@]}" -Xmx1g kafka.Kafka "$dir/server.properties" >"$dir/log" 2>&1 </dev/null &
broker=$!

for _ in $(seq 1200); do
  if listening; then
    echo "127.0.0.1:$port"
    # A line that says "stop" asks for a clean shutdown.
    while read -r line; do
      [ "$line" != stop ] || { kill "$broker" && wait "$broker"; } || true
    done
    exit
  fi
  kill -0 "$broker" 2>/dev/null || break
  sleep 0.1
done
tail -20 "$dir/log" >&2
exit 1
