/* A small I/O loop: stat, a cached read and a checksum.
 *
 *   loop ops=N [ranks=N] [polls=N] [repeats=N]
 *
 * `polls` adds a poll of that many files to each operation, which is dense in indirect calls.
 * `repeats` does each operation that often without saying so, as a changed workload would.
 * `loop busy=SHARE [cpu=N]` is a different program: it takes that share of a CPU. */
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "settings.h"

#define PAGE 4096
#define MOST_POLLS 1000
#define BUSY_PERIOD_NS 4e6

static char block[PAGE];
static volatile unsigned long sink;

__attribute__((noinline)) static void checksum(void)
{
    for (int i = 0; i < PAGE; i += 16)
        sink += block[i];
}

static _Noreturn void keep_busy(double share)
{
    prctl(PR_SET_NAME, "busy");
    for (;;) {
        uint64_t until = monotonic_ns() + BUSY_PERIOD_NS * share;

        while (monotonic_ns() < until)
            checksum();
        if (share < 1)
            nanosleep(&(struct timespec){.tv_nsec = BUSY_PERIOD_NS * (1 - share)}, NULL);
    }
}

/* Counts from the last. */
static void pin(int cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(sysconf(_SC_NPROCESSORS_ONLN) - 1 - cpu, &cpus);
    require(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

static void operate(unsigned long ops, int polls)
{
    static struct pollfd polled[MOST_POLLS];
    int file = memfd_create("loop", 0), ends[2];
    struct stat status;

    require(write(file, block, PAGE) == PAGE && !pipe(ends) && polls <= MOST_POLLS, "set-up");
    for (int i = 0; i < polls; i++)
        polled[i] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    while (ops--) {
        require(!stat("/dev/shm", &status) && pread(file, block, PAGE, 0) == PAGE, "operation");
        require(!polls || !poll(polled, polls, 0), "poll");
        checksum();
    }
}

int main(int argc, char **argv)
{
    unsigned long ops = setting(argv, "ops"), ranks = setting(argv, "ranks") ?: 1, rank = 1;
    uint64_t start_ns = monotonic_ns();

    require(argc > 1, "usage: loop ops=N [ranks=N] [polls=N] [repeats=N]");
    pin(setting(argv, "cpu"));
    if (setting(argv, "busy"))
        keep_busy(setting(argv, "busy"));
    while (rank < ranks && fork())
        rank++;
    operate(ops / ranks * (setting(argv, "repeats") ?: 1), setting(argv, "polls"));
    if (rank < ranks)
        return 0;
    while (wait(NULL) > 0)
        ;
    printf("kptiprof-workload: kind=loop ops=%lu bytes=0 seconds=%.6f\n", ops,
           (monotonic_ns() - start_ns) / 1e9);
    return 0;
}
