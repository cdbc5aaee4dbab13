# Sourced by scripts/demo and scripts/test: installs what this machine lacks, and says so.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv

BUILD_PACKAGES=(clang gcc make libc6-dev libbpf-dev libelf-dev libdw-dev zlib1g-dev libzstd-dev)

say() { printf '%s\n' "$*" >&2; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "No apt-get here, so nothing is installed. docs/install.md has the dnf equivalents of:"
        say "  $*"
        return
    fi
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing Debian packages: ${missing[*]}"
    as_root apt-get update -qq >&2 || say "Some package lists could not be updated; trying anyway."
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

find_python() {
    local python check='import sys, ensurepip; sys.exit(sys.version_info < (3, 11))'
    for python in python3 python3.13 python3.12 python3.11; do
        if "$python" -c "$check" 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

# Installs the checkout, with the given extras, into .venv, and compiles the collector.
install_kptiprof() {
    local extras=${1:+[$1]} stamp=$VENV/installed-${1:-plain} python
    if [ ! -x "$VENV/bin/pip" ]; then
        find_python >/dev/null || install_packages python3 python3-venv
        python=$(find_python) || {
            say "kptiprof needs Python 3.11 or later, with its venv module."
            exit 1
        }
        "$python" -m venv "$VENV"
    fi
    if ! cmp -s "$ROOT/setup.cfg" "$stamp"; then
        say "Installing kptiprof and its Python libraries into $VENV"
        "$VENV/bin/pip" install --quiet --editable "$ROOT$extras" >&2
        cp "$ROOT/setup.cfg" "$stamp"
    fi
    make -s -j4 -C "$ROOT" >&2
    # As pip would for an ordinary installation. Guests see the checkout read-only.
    "$VENV/bin/python" -m compileall -q "$ROOT"/{analysis,cli,probes,tracer} >&2
    export PATH=$VENV/bin:$PATH
}
