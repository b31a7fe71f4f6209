#!/bin/sh
# Installs the programs that the tests run, and any that it is given, where it may. Otherwise it says what is missing.
set -eu

missing=""
command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing="$missing postgresql"
command -v redis-server >/dev/null || missing="$missing redis-server"
command -v chromium >/dev/null || missing="$missing chromium"
command -v sshd >/dev/null || [ -x /usr/sbin/sshd ] || missing="$missing openssh-server"
command -v mariadbd >/dev/null || [ -x /usr/sbin/mariadbd ] || missing="$missing mariadb-server-core mariadb-client-core"
# The official MySQL provider needs mysqlclient, which is compiled.
pkg-config --exists libmariadb 2>/dev/null || missing="$missing libmariadb-dev pkg-config gcc"
for program in "$@"; do command -v "$program" >/dev/null || missing="$missing $program"; done
[ -n "$missing" ] || exit 0

as_root=""
if [ "$(id -u)" != 0 ]; then as_root="sudo -n"; fi
if command -v apt-get >/dev/null && $as_root true 2>/dev/null; then
    echo "Installing:$missing"
    $as_root apt-get update -qq
    # Level 1 keeps the packages from starting their services: the tests start their own, on loopback.
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 apt-get install -y -qq --no-install-recommends $missing >/dev/null
else
    echo "Missing, and not installed here:$missing"
    echo "The tests that need these are left out, and listed at the end of the run."
fi
