compose := "docker compose -f docker/compose.yaml"

# List the recipes
default:
    @{{ just_executable() }} --list

# Watch a burst being shed, estimated and repaid, with no broker
demo *arguments:
    cargo run --release -- demo {{ arguments }}

# Start Kafka and dslash in Docker, with any of the profiles `load` and `monitoring`
up *profiles:
    COMPOSE_PROFILES={{ replace(profiles, " ", ",") }} {{ compose }} up --build --detach
    @echo "Dashboard: http://$({{ compose }} port dslash 9464)"

# Stop them all; `just down --volumes` also deletes Kafka's data
down *arguments:
    {{ compose }} --profile '*' down {{ arguments }}

# Run every test, on a Kafka that they start and stop
test:
    cargo test

# Check formatting and lints
lint:
    .ci/run lint

# Check the library and the stored formats against the last release; needs cargo-semver-checks
compat:
    tests/compat.sh source
    tests/compat.sh semver
    tests/compat.sh upgrade

# Check the dashboard in Chromium, the compose files and the example consumer; needs chromium, docker compose and prometheus
test-stack: venv
    cargo build
    target/venv/bin/pytest tests/interop/test_dashboard.py tests/interop/test_compose.py tests/interop/test_consumer.py

# Build the image and run the compose file in podman, through a killed container and a restart of Kafka; needs root on Debian
test-containers: venv
    tests/containers/run.sh

# Take rows into Postgres through Kafka Connect; needs Postgres's server programs
test-postgres: venv
    cargo build
    target/venv/bin/pytest tests/interop/test_postgres.py

# Install from the crate, from git and from the archive, and run each
test-install:
    tests/install.sh

# Make a release archive in target/dist; needs perl and binutils
dist:
    scripts/dist.sh

[private]
venv:
    .ci/run venv

# Check against Confluent's Python serializers, through a real registry
interop: venv
    cargo build
    target/venv/bin/pip install -q -r tests/interop/requirements-confluent.txt
    target/venv/bin/pytest tests/interop/test_confluent.py

# Compare generated queries with DuckDB, twenty for each seed
test-sql seeds="0..500": venv
    cargo build
    DSLASH_SQL_SEEDS={{ seeds }} target/venv/bin/pytest -q tests/interop/test_sql.py

# The folder is hidden because `cargo install --git` refuses a repository in which it finds two packages with binaries.
[doc("Fuzz each parser; needs cargo-fuzz and a nightly Rust")]
fuzz seconds="600":
    for target in $(cargo fuzz list --fuzz-dir .fuzz); do \
        mkdir -p .fuzz/corpus/$target && \
        cargo +nightly fuzz run --fuzz-dir .fuzz -s none -a -O $target .fuzz/corpus/$target .fuzz/seeds/$target -- -max_total_time={{ seconds }} || exit; \
    done

# Run the fault simulator on many seeds
soak seeds="0..10000":
    DSLASH_SEEDS={{ seeds }} cargo test --release --test simulation every_seed

# Kill, freeze and restart real instances and brokers, then recount: `instances`, `brokers`, or both
chaos *scenarios:
    cargo bench --bench chaos -- {{ scenarios }}

# Measure scale-out, a backlog's memory and a long run: `instances`, `backlog`, `endurance`, or all
bench-scale *measures:
    cargo bench --bench scale -- {{ measures }}

# Drain twenty million records beside loops that only walk or consume them, and from 20 ms away (`limits`), and in SQL (`queries`)
bench *experiments:
    cargo bench --bench throughput -- {{ experiments }}

# Time `dslash query --error` beside the exact query, on a hundred million records
bench-sample:
    cargo bench --bench sample

# Drain twenty million records beside the last release's binary
bench-release:
    release=$(tests/compat.sh binary) && DSLASH_RELEASE=$release cargo bench --bench throughput

# Run the same jobs in Kafka Streams, Flink and Spark: `paper`, `wide`, `keys`, `avro`, `small`, `zstd`, `sql`, `wide-sql`, `nexmark`, `steady`, `burst`, or all; needs a JDK
bench-peers *experiments: venv
    cargo bench --bench peers -- {{ experiments }}

# Run the Nexmark queries beside Flink, and check both against DuckDB
bench-nexmark: (bench-peers "nexmark")

# Measure what a latency target, idling and size cost in CPU: `overload`, `idle`, `growth`, or all
bench-costs *experiments:
    cargo bench --bench costs -- {{ experiments }}

# Time the loops that run for each record or row, with no broker
bench-loops *filter:
    cargo bench --bench loops -- {{ filter }}

# Measure large state: `spill`, `endless`, `groups`, `hops`, `limit`, `joined`, or all
bench-state *experiments:
    cargo bench --bench state -- {{ experiments }}

# Measure early rows, a million sessions and a large lookup table: `early`, `sessions`, `table`
bench-time: (bench-state "early" "sessions" "table")

# Measure the memory of one window with ten million keys
bench-groups: (bench-state "limit")

# Run all experiments, or those named, and write their tables and plots into docs/
reproduce *experiments:
    cargo bench --bench reproduce -- {{ experiments }}

# Run a throwaway Kafka on localhost:9092 until Ctrl-C
kafka:
    tests/support/kafka.sh
