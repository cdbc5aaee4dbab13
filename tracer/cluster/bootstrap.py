"""The shell script that starts a node's collector.

No name or path is part of it: those come on its stdin. It is one line with no `'` or `!`, so that
it passes through any login shell, csh included. It says `@b copy` or `@b installed`, then reads a
line `SIZE PATH` and SIZE bytes of the collector, gzipped. After the collector's end it says `@x`
on stderr, where that cannot overtake the message that says why.
"""

import gzip
import os

from kptiprof.tracer.system.bundled import COLLECTOR, INSTALLED_COLLECTOR, bundled

GREETING, FAREWELL = b"@b ", b"@x"
COPY = b"copy"

_SCRIPT = """
copy() {
    for place in "${TMPDIR:-/tmp}" /var/tmp /run "$HOME"; do
        folder=$(mktemp -d "$place/kptiprof.XXXXXXXX" 2>/dev/null) || continue;
        file=$folder/collector;
        : >"$file" && chmod 700 "$file" && [ -x "$file" ] && break;
        rm -rf "$folder";
        folder=;
    done;
    [ -n "$folder" ] || { echo "no temporary folder lets a program run" >&2; return; };
    if head -c "$size" | gzip -d >"$file"; then
        exec 9<"$file";
        rm -rf "$folder";
        /proc/self/fd/9 --serve;
    else
        rm -rf "$folder";
    fi;
};
installed() {
    head -c "$size" >/dev/null;
    if [ -e "$path" ]; then :; else
        echo "$path is missing; see kptiprof install-collector" >&2;
        return;
    fi;
    if "$path" --privileged 2>/dev/null; then
        "$path" --serve;
    elif { sudo -n -l "$path" --serve && sudo -n "$path" --privileged; } >/dev/null 2>&1; then
        sudo -n "$path" --serve;
    else
        sudo -n "$path" --own-jobs --serve;
    fi;
};
way=installed;
[ "$(id -u) $(uname -m)" = "0 MACHINE" ] && way=copy;
echo;
echo "@b $way ${SLURMD_NODENAME:-}";
read -r size path && $way;
echo >&2;
echo @x >&2
"""


def script(may_copy: bool) -> str:
    return " ".join(_SCRIPT.split()).replace("MACHINE", os.uname().machine if may_copy else "none")


def delivery(with_copy: bool, path: str | None) -> bytes:
    program = gzip.compress(bundled(COLLECTOR).read_bytes(), 4) if with_copy else b""
    return b"%d %s\n%s" % (len(program), os.fsencode(path or INSTALLED_COLLECTOR), program)
