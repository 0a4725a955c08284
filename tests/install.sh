#!/usr/bin/env bash
# Installs the last commit in each way that a user can, outside the checkout, and runs the demo and a query.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR

cargo package --locked --no-verify -p dslash
mkdir "$work/source" "$work/archive"
tar -xzf "$CARGO_TARGET_DIR"/package/dslash-*.crate -C "$work/source" --strip-components 1
tar -xzf "$(scripts/dist.sh)" -C "$work/archive" --strip-components 1

cd "$work"
# The libraries of a build without optimisation are those that the tests have built already.
cargo install --locked --debug --root crate --path source
cargo install --locked --debug --root git --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)"
rm -r source

for way in crate git archive; do
  DSLASH_HTTP=127.0.0.1:0 "$way/bin/dslash" demo --seconds 4 | grep 'all equal to a recount'
  answer=$(printf '{"n":1}\n{"n":2}\n' | "$way/bin/dslash" query --json 'SELECT sum(n) AS total FROM input')
  [ "$answer" = '{"total":3}' ]
  echo "from the $way, it runs"
done
grep -q 'dead.\?-letters' archive/share/man/man1/dslash-tail.1
bash -n archive/share/bash-completion/completions/dslash
