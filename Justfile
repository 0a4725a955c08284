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
    shellcheck .ci/run tests/support/*.sh

# Check against Confluent's Python serializers, through a real registry
interop:
    cargo build
    python3 -m venv target/venv
    target/venv/bin/pip install -q -r tests/interop/requirements.txt -r tests/interop/requirements-confluent.txt
    target/venv/bin/pytest tests/interop/test_confluent.py

# Fuzz each parser; needs cargo-fuzz and a nightly Rust
fuzz seconds="600":
    for target in $(cargo fuzz list); do \
        mkdir -p fuzz/corpus/$target && \
        cargo +nightly fuzz run -s none -a -O $target fuzz/corpus/$target fuzz/seeds/$target -- -max_total_time={{ seconds }} || exit; \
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

# Drain ten million records beside a loop that only consumes them
bench:
    cargo bench --bench throughput

# Measure the memory of one window with ten million keys
bench-groups:
    cargo bench --bench groups

# Run all experiments, or those named, and write their tables and plots into docs/overload.md and docs/hot-keys.md
reproduce *experiments:
    cargo bench --bench reproduce -- {{ experiments }}

# Run a throwaway Kafka on localhost:9092 until Ctrl-C
kafka:
    tests/support/kafka.sh
