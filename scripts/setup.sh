# shellcheck shell=bash
# Sourced by the other scripts. It moves to the checkout's root, and puts Rust and the servers on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

use() {
  local directory
  directory=$(scripts/install "$@")
  PATH=$directory:$PATH
}

has() {
  local command
  for command in "$@"; do
    PATH=$PATH:/usr/sbin:/usr/libexec command -v "$command" >/dev/null && return
  done
  return 1
}

has_recent_rust() {
  has cargo && (($(cargo --version | cut -d. -f2) >= 100))
}

has_recent_rust || PATH=$HOME/.cargo/bin:$PATH
has_recent_rust || use rust
if ! has cc; then
  echo "Rust needs a C compiler: install build-essential, or Xcode's command line tools." >&2
  exit 1
fi

# CARTD_SERVERS="mariadb valkey" picks these over whatever is on PATH.
for server in ${CARTD_SERVERS:-}; do
  use "$server"
done
has mysqld mariadbd || use mysql mariadb
has redis-server valkey-server || use redis valkey
