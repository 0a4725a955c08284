#!/usr/bin/env bash
# Gathers all that the image holds, on Debian: the binary, its libraries, the authorities, and a user. There is no shell.
#
#   rootfs.sh BINARY FOLDER
set -euo pipefail
binary=$1 root=$2

install -d "$root"/{etc,usr/bin,var/lib/dpkg/status.d}
# An instance keeps its name here, so that a container that restarts takes its partitions back at once.
install -d -m 1777 "$root/tmp"
# State that does not fit in memory spills here.
install -d -m 1777 "$root/var/tmp"
install -s "$binary" "$root/usr/bin/dslash"
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
echo 'dslash:x:65532:65532::/:/nonexistent' >"$root/etc/passwd"
echo 'dslash:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

ldd "$binary" | grep -o '/[^ ]*' | while read -r library; do
  install -D "$library" "$root$library"
  # Scanners read the status to know which OpenSSL and libc these are.
  package=$(dpkg-query --search "*/$(basename "$library")" | sed -n '/^diversion/!{s/:.*//p;q}')
  dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
  licence=/usr/share/doc/$package/copyright
  [ ! -f "$licence" ] || install -D -m 644 "$licence" "$root$licence"
done
