#!/usr/bin/env bash
# Downloads a released program, checks it against its SHA-256 digest, and puts it on the PATH of the job's later steps.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

[[ $(uname -s) == Linux ]] || fail "programs are released only for Linux; elsewhere, use \`cargo install\`"
version=${VERSION:-$(sed -n 's/^version = "\(.*\)"/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")}
version=${version#v}
name=cargo-runfiles-$(uname -m)-unknown-linux-gnu-v$version
address=${RELEASES:-$GITHUB_SERVER_URL/$REPOSITORY/releases/download}/v$version/$name.tgz

download() {
  curl --fail --silent --show-error --location --retry 3 --url "$1" || fail "cannot download $1"
}

cd "$RUNNER_TEMP"
download "$address" > "$name.tgz"
expected=${SHA256:-$(download "$address.sha256" | cut -d ' ' -f 1)}
found=$(sha256sum "$name.tgz" | cut -d ' ' -f 1)
[[ $found == "${expected,,}" ]] || fail "$address has the SHA-256 digest $found, and not $expected"
tar --extract --file "$name.tgz"
echo "$PWD/$name" >> "$GITHUB_PATH"
