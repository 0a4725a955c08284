# List the recipes
default:
    @{{ just_executable() }} --list

# Run every test, on a Kafka that they start and stop
test:
    cargo test

# Check formatting and lints
lint:
    cargo fmt --check
    cargo clippy --workspace --all-targets -- -D warnings
    shellcheck .ci/run tests/support/kafka.sh

# Drain ten million records beside a loop that only consumes them
bench:
    cargo bench --bench throughput

# Run all experiments, or those named, and write their tables and plots into docs/overload.md and docs/hot-keys.md
reproduce *experiments:
    cargo bench --bench reproduce -- {{ experiments }}

# Run a throwaway Kafka on localhost:9092 until Ctrl-C
kafka:
    tests/support/kafka.sh
