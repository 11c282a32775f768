#!/usr/bin/env bash
# Lifts Ubuntu's ban on user namespaces, which the `namespace` sandbox needs. Where that fails, the tool uses `trace`.
set -euo pipefail

has_namespaces() {
  unshare --map-root-user --mount --net true 2> /dev/null
}

if has_namespaces; then
  exit 0
elif [[ ${RUNNER_ENVIRONMENT:-} == github-hosted ]]; then
  # A runner of your own outlives the job, so its settings are left to you.
  sudo --non-interactive sysctl --write kernel.apparmor_restrict_unprivileged_userns=0 || true
fi
has_namespaces || echo "User namespaces are refused on this runner, so tests will run in the \`trace\` sandbox."
