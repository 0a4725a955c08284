# Kafka and dslash on one machine, with all ports on loopback. See docs/getting-started.md.
name: dslash

x-binary: &binary
  build:
    context: ..
    dockerfile: docker/Dockerfile
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  cpus: 1
  mem_limit: 512m
  restart: unless-stopped
  depends_on:
    topics:
      condition: service_completed_successfully

services:
  kafka:
    # Kafka 4.3 and 4.4.0 can lose the end of a transaction when a lone broker is killed (KAFKA-20734).
    image: &kafka apache/kafka:4.2.2
    environment:
      CLUSTER_ID: ZHNsYXNoLWNvbXBvc2UtMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      # A client is sent on to the advertised address, so the host and the containers each need their own.
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,INTERNAL://0.0.0.0:19092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 2s
      start_period: 2m
    mem_limit: 1536m
    restart: unless-stopped

  # dslash creates its own topics, but never its input. The limit on size keeps the load generator from filling the disk.
  topics:
    image: *kafka
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic ${TOPIC:-logs} --partitions 6
      --config retention.bytes=536870912 --config segment.bytes=67108864
    depends_on:
      kafka:
        condition: service_healthy

  dslash:
    <<: *binary
    environment:
      KAFKA_BROKERS: kafka:19092
      # An instance can then read 20,000 records a second at most, so the load's burst is too much for it.
      EXTRA_COST: ${EXTRA_COST:-50us}
    volumes: ["${JOB:-./job.toml}:/etc/dslash/job.toml:ro,z"]
    # Each instance gets a free port, which `docker compose port dslash 9464` prints.
    ports: ["127.0.0.1::9464"]

  # It ends with its last rate, and is restarted.
  load:
    <<: *binary
    profiles: [load]
    command: load --brokers kafka:19092 --topic ${TOPIC:-logs} --rates ${RATES:-2000:15s,100000:4s,2000:71s}
    # As process 1 it would not die of SIGTERM.
    init: true
    healthcheck:
      disable: true

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes: ["./prometheus:/etc/prometheus:ro,z"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dslash.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/dslash.yaml:ro,z
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/dslash.yaml:ro,z
      - ./grafana/dashboard.json:/etc/grafana/dashboards/dslash.json:ro,z
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  kafka:
