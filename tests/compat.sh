#!/usr/bin/env bash
# Checks today's code against the last release, which it takes from git's history.
#
#   compat.sh source [CARGO_WORD...]   compiles the release's tests and benchmarks against today's library,
#                                      or with words such as `test`, has cargo do that to them
#   compat.sh semver                   asks cargo-semver-checks for breaks in the library
#   compat.sh upgrade                  has today's binary finish a job that the released binary left half done
#   compat.sh binary                   builds the released binary, and prints its path
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."

release=ce7b790
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
work=$CARGO_TARGET_DIR/compat

git cat-file -e "$release^{commit}" 2>/dev/null || git fetch --quiet --unshallow

# unpack FOLDER [PATH...]
unpack() {
  rm -rf "$1"
  mkdir -p "$1"
  git archive "$release" "${@:2}" | tar -x -C "$1"
}

# Adds build metadata to a manifest's version. These copies share the target folder to reuse its dependencies, and with
# the same version cargo would take one's build products for another's.
tag_version() {
  sed "0,/^version = \"\(.*\)\"/s//version = \"\1+$1\"/"
}

source_check() {
  local tree=$work/source entry
  unpack "$tree" tests benches
  for entry in *; do
    case $entry in
    tests | benches | target | testkit | Cargo.*) ;;
    *) ln -s "$PWD/$entry" "$tree/$entry" ;;
    esac
  done
  cp Cargo.lock "$tree"
  # Today's manifest, with the release's list of benchmarks.
  {
    sed -e '/^\[\[bench\]\]/,/^$/d' -e '/^testkit = /d' -e '/^members = /d' Cargo.toml | tag_version source
    echo
    git show "$release:Cargo.toml" | sed -n '/^\[\[bench\]\]/,/^$/p'
  } >"$tree/Cargo.toml"
  [ $# -gt 0 ] || set -- check --tests --benches
  (cd "$tree" && cargo "$@")
}

binary() {
  local path=$work/dslash-$release
  if [ ! -x "$path" ]; then
    unpack "$work/release"
    git show "$release:Cargo.toml" | tag_version release >"$work/release/Cargo.toml"
    # Or cargo would take it for a stray member of this workspace.
    grep -qxF "[workspace]" "$work/release/Cargo.toml" || printf '\n[workspace]\n' >>"$work/release/Cargo.toml"
    (cd "$work/release" && cargo build --release) >&2
    cp "$CARGO_TARGET_DIR/release/dslash" "$path"
  fi
  echo "$path"
}

case ${1:-} in
source) source_check "${@:2}" ;;
# The tool takes a path that is hidden from the docs for one that is gone, so `all-docs` shows them all.
semver) cargo semver-checks --package dslash --baseline-rev "$release" --release-type minor --only-explicit-features --current-features all-docs ;;
upgrade)
  DSLASH_RELEASE=$(binary)
  export DSLASH_RELEASE
  cargo test --test upgrade -- --ignored
  ;;
binary) binary ;;
*)
  echo "usage: $0 source|semver|upgrade|binary" >&2
  exit 2
  ;;
esac
