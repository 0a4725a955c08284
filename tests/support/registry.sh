#!/usr/bin/env bash
# Apicurio Registry on loopback, in memory, built from Maven Central's jars. It needs a JDK 17 and Maven.
#
#   registry.sh [PORT]
#
# It prints the address of its Confluent API once that answers, and stops when its standard input closes.
set -euo pipefail

version=2.3.1.Final
cache=${XDG_CACHE_HOME:-$HOME/.cache}/apicurio-$version
runner=$cache/target/registry-0-runner.jar

# Central has the application's classes but no runnable jar, and lacks two dependencies. One is there under another
# name. The other only lists the settings that can change at run time, and an empty list takes its place.
if [ ! -f "$cache/.complete" ]; then
  mkdir -p "$cache"/src/main/{java,resources}
  cat >"$cache/pom.xml" <<POM
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>registry</artifactId><version>0</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <dependencyManagement><dependencies><dependency>
    <groupId>io.apicurio</groupId><artifactId>apicurio-registry</artifactId><version>$version</version>
    <type>pom</type><scope>import</scope>
  </dependency></dependencies></dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>io.apicurio</groupId><artifactId>apicurio-registry-app</artifactId><version>$version</version>
      <exclusions>
        <exclusion><groupId>com.github.everit-org.json-schema</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>io.apicurio</groupId><artifactId>apicurio-common-app-components-config-index</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency><groupId>com.github.erosb</groupId><artifactId>everit-json-schema</artifactId><version>1.14.1</version></dependency>
  </dependencies>
  <build><plugins><plugin>
    <groupId>io.quarkus</groupId><artifactId>quarkus-maven-plugin</artifactId><version>2.7.6.Final</version>
    <executions><execution><goals><goal>build</goal></goals></execution></executions>
  </plugin></plugins></build>
</project>
POM
  cat >"$cache/src/main/java/NoSettings.java" <<JAVA
package local;
import io.apicurio.common.apps.config.DynamicConfigPropertyList;
@javax.enterprise.context.ApplicationScoped
public class NoSettings {
    @javax.enterprise.inject.Produces
    DynamicConfigPropertyList none() { return new DynamicConfigPropertyList(java.util.List.of()); }
}
JAVA
  maven=(mvn -q -B -f "$cache/pom.xml")
  "${maven[@]}" dependency:unpack-dependencies -DincludeArtifactIds=apicurio-registry-app \
    -Dmdep.unpack.includes=application.properties -DoutputDirectory="$cache/src/main/resources" >&2 </dev/null
  printf '\nquarkus.index-dependency.app.%s' group-id=io.apicurio artifact-id=apicurio-registry-app \
    >>"$cache/src/main/resources/application.properties"
  "${maven[@]}" package -Dmaven.test.skip >&2 </dev/null
  touch "$cache/.complete"
fi

port=${1:-8081}
url=http://127.0.0.1:$port/apis/ccompat/v6
log=$(mktemp)
java -Xmx400m -XX:TieredStopAtLevel=1 -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$port" -jar "$runner" \
  >"$log" 2>&1 </dev/null &
server=$!
trap '{ kill -9 "$server"; wait "$server"; } 2>/dev/null || true; rm -f "$log"' EXIT

for _ in $(seq 600); do
  if curl -sf --noproxy '*' "$url/subjects" >/dev/null; then
    echo "$url"
    cat >/dev/null
    exit
  fi
  kill -0 "$server" 2>/dev/null || break
  sleep 0.2
done
tail -20 "$log" >&2
exit 1
