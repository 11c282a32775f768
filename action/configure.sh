#!/usr/bin/env bash
# Sets the variables of the job's later steps, and gives the start of the name under which the cache folder is saved.
set -euo pipefail

[[ $CACHE =~ ^(save|restore|none)$ ]] || {
  echo "error: the input \`cache\` has to be save, restore or none" >&2
  exit 1
}

# set_for_job NAME VALUE: the value may have several lines, and none of them can end it early.
set_for_job() {
  local delimiter
  delimiter=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
  printf '%s<<%s\n%s\n%s\n' "$1" "$delimiter" "$2" "$delimiter" >> "$GITHUB_ENV"
}

set_for_job CARGO_RUNFILES_CACHE_DIR "${CARGO_RUNFILES_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/cargo-runfiles}"
# No later job gets the incremental state, so it would only cost time.
set_for_job CARGO_INCREMENTAL "${CARGO_INCREMENTAL:-0}"
for option in REMOTE_CACHE REMOTE_UPLOAD REMOTE_EXECUTOR REMOTE_INSTANCE REMOTE_HEADER; do
  [[ -z ${!option} ]] || set_for_job "CARGO_RUNFILES_$option" "${!option}"
done

variant=$(printf '%s\n' "$GITHUB_WORKFLOW" "$MATRIX" "$KEY" | sha256sum | cut -c 1-12)
echo "prefix=cargo-runfiles-$RUNNER_OS-$RUNNER_ARCH-$GITHUB_JOB-$variant-" >> "$GITHUB_OUTPUT"
