#!/usr/bin/env bash
# Makes target/dist/dslash-VERSION-TARGET.tar.gz and its checksum, on Linux, and prints the archive's path.
# The binary needs only the C library, in this machine's version or a later one.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

# Rust asks the linker for the shared unwinder. This takes its place with the static one.
mkdir -p "$target/dist/link"
echo 'GROUP(-lgcc_eh -lgcc)' >"$target/dist/link/libgcc_s.so"
cargo rustc --locked --release --bin dslash --features vendored-openssl -- -L "$target/dist/link"

name=$("$target/release/dslash" --version | tr ' ' -)-$(rustc --print host-tuple)
root=$target/dist/$name
rm -rf "$root"
install -D -s "$target/release/dslash" "$root/bin/dslash"
others=$(objdump -p "$root/bin/dslash" | awk '$1 == "NEEDED" && $2 !~ /^(lib(c|m|dl|pthread|rt)\.so|ld-linux)/ { print $2 }')
if [ -n "$others" ]; then
  echo "the binary also needs $others" >&2
  exit 1
fi

"$root/bin/dslash" man "$root/share/man/man1"
for file in bash:bash-completion/completions/dslash zsh:zsh/site-functions/_dslash fish:fish/vendor_completions.d/dslash.fish; do
  "$root/bin/dslash" completions "${file%%:*}" | install -D -m 644 /dev/stdin "$root/share/${file#*:}"
done
install -D -m 644 -t "$root/share/doc/dslash" LICENSE README.md
cp -r docs connectors examples "$root/share/doc/dslash"

cd "$target/dist"
tar --owner 0 --group 0 --sort name -czf "$name.tar.gz" "$name"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
