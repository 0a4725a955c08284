# dslash alone, beside a cluster that exists. See docs/getting-started.md.
name: dslash-external

services:
  dslash:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      KAFKA_BROKERS: ${KAFKA_BROKERS:-host.docker.internal:9092}
      # Passed on if it is set, for a job that logs in.
      KAFKA_PASSWORD:
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes: ["${JOB:-./job.toml}:/etc/dslash/job.toml:ro,z"]
    ports: ["127.0.0.1::9464"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
