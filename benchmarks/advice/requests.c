/* A fixed amount of work, in as many syscalls as it is told to make.
 *
 *   requests ops=N [bytes=N size=N [writes=1] [appends=1]] [stats=N] [pids=N]
 *
 * Each operation moves `bytes` in requests of `size`, asks so often for a file's status and for
 * its parent's id, and computes a little. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "settings.h"

#define FILE_BYTES (1 << 22)
#define STEPS 300

static char block[FILE_BYTES];
static volatile unsigned long sink;

int main(int argc, char **argv)
{
    long ops = setting(argv, "ops"), bytes = setting(argv, "bytes"), size = setting(argv, "size");
    int appends = setting(argv, "appends"), writes = appends || setting(argv, "writes");
    int stats = setting(argv, "stats"), pids = setting(argv, "pids");
    int file = memfd_create("requests", 0);
    struct stat status;
    uint64_t start_ns;
    off_t offset = 0;

    require(argc > 1 && (size || !bytes) && size <= FILE_BYTES, "usage: see requests.c");
    require(appends || write(file, block, FILE_BYTES) == FILE_BYTES, "set-up");
    start_ns = monotonic_ns();
    for (long op = 0; op < ops; op++) {
        for (long moved = 0; moved < bytes; moved += size, offset += size) {
            if (!appends && offset + size > FILE_BYTES)
                offset = 0;
            require(size == (writes ? pwrite(file, block, size, offset)
                                    : pread(file, block, size, offset)),
                    "request");
        }
        for (int i = 0; i < stats; i++)
            require(!stat("/dev/shm", &status), "stat");
        for (int i = 0; i < pids; i++)
            sink += syscall(SYS_getppid);
        for (int i = 0; i < STEPS; i++)
            sink += i;
    }
    printf("kptiprof-workload: kind=loop ops=%ld bytes=0 seconds=%.6f\n", ops,
           (monotonic_ns() - start_ns) / 1e9);
    return 0;
}
