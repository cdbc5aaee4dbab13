/* Small built-in workloads with a known amount of work, for the demo and for quick comparisons. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "slow_filter.h"

#define BLOCK_BYTES 4096
#define FILE_BLOCKS 256
#define OPS_PER_CLOCK_CHECK 256
#define FILTER_STEPS 200

static const char usage[] =
    "usage: kptiprof-workload KIND [--ops N | --seconds S] [--path PATH] [--pin] [--seccomp]\n"
    "  null      getppid\n"
    "  stat      stat of PATH (.)\n"
    "  read      cached 4 KiB reads of a temporary file in the folder PATH (.)\n"
    "  pingpong  one byte to a second process and back, through pipes\n"
    "  io        4 KiB blocks piped to a second process, which writes each to a temporary\n"
    "            file in PATH and acknowledges it, as a file server would\n"
    "  --pin     keep every process on one CPU\n"
    "  --seccomp send every syscall through a slow seccomp filter\n";

struct workload {
    const char *path;
    int file, to_peer, from_peer;
    char block[BLOCK_BYTES];
};

static void require(bool succeeded, const char *what)
{
    if (!succeeded) {
        fprintf(stderr, "kptiprof-workload: %s: %s\n", what, strerror(errno));
        exit(1);
    }
}

static off_t block_offset(unsigned long op)
{
    return op % FILE_BLOCKS * BLOCK_BYTES;
}

static void make_file(struct workload *work)
{
    char name[PATH_MAX];

    snprintf(name, sizeof(name), "%s/kptiprof-workload-XXXXXX", work->path);
    work->file = mkstemp(name);
    require(work->file >= 0 && !unlink(name), name);
    for (int block = 0; block < FILE_BLOCKS; block++)
        require(write(work->file, work->block, BLOCK_BYTES) == BLOCK_BYTES, name);
}

/* The peer acknowledges each message, after storing it if there is a file. */
static void start_peer(struct workload *work)
{
    int requests[2], replies[2];
    ssize_t size;
    pid_t peer;

    require(!pipe(requests) && !pipe(replies), "pipe");
    peer = fork();
    require(peer >= 0, "fork");
    close(requests[peer ? 0 : 1]);
    close(replies[peer ? 1 : 0]);
    work->to_peer = requests[1];
    work->from_peer = replies[0];
    if (peer)
        return;
    for (unsigned long op = 0; (size = read(requests[0], work->block, BLOCK_BYTES)) > 0; op++) {
        if (work->file >= 0)
            require(pwrite(work->file, work->block, size, block_offset(op)) == size, "pwrite");
        require(write(replies[1], "", 1) == 1, "reply");
    }
    exit(0);
}

static void exchange(struct workload *work, ssize_t size)
{
    require(write(work->to_peer, work->block, size) == size, "request");
    require(read(work->from_peer, work->block, 1) == 1, "reply");
}

static void null_op(struct workload *work, unsigned long op)
{
    (void)work, (void)op;
    syscall(SYS_getppid);
}

static void stat_op(struct workload *work, unsigned long op)
{
    struct stat status;

    (void)op;
    require(!stat(work->path, &status), work->path);
}

static void read_op(struct workload *work, unsigned long op)
{
    require(pread(work->file, work->block, BLOCK_BYTES, block_offset(op)) == BLOCK_BYTES, "pread");
}

static void pingpong_op(struct workload *work, unsigned long op)
{
    (void)op;
    exchange(work, 1);
}

static void io_op(struct workload *work, unsigned long op)
{
    (void)op;
    exchange(work, BLOCK_BYTES);
}

static const struct kind {
    const char *name;
    void (*op)(struct workload *, unsigned long);
    bool has_file, has_peer;
} kinds[] = {
    {"null", null_op, false, false},        {"stat", stat_op, false, false},
    {"read", read_op, true, false},         {"io", io_op, true, true},
    {"pingpong", pingpong_op, false, true},
};

static _Noreturn void show_usage(void)
{
    fputs(usage, stderr);
    exit(2);
}

static const struct kind *kind_named(const char *name)
{
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
        if (!strcmp(name, kinds[i].name))
            return &kinds[i];
    show_usage();
}

static double positive(const char *text)
{
    char *end;
    double value = strtod(text, &end);

    if (*end || !(value > 0 && value < 1e18))
        show_usage();
    return value;
}

/* Always the same one, so that runs compare. */
static void pin_to_last_cpu(void)
{
    int last = CPU_SETSIZE - 1;
    cpu_set_t cpus;

    require(!sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
    while (!CPU_ISSET(last, &cpus))
        last--;
    CPU_ZERO(&cpus);
    CPU_SET(last, &cpus);
    require(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

static void run(const struct kind *kind, struct workload *work, unsigned long ops, double seconds)
{
    uint64_t start_ns = monotonic_ns();
    unsigned long done = 0;

    while (done < ops) {
        kind->op(work, done++);
        if (seconds && done % OPS_PER_CLOCK_CHECK == 0 && monotonic_ns() - start_ns > seconds * 1e9)
            break;
    }
    printf("kptiprof-workload: kind=%s ops=%lu bytes=%lu seconds=%.6f\n", kind->name, done,
           kind->has_file ? done * BLOCK_BYTES : 0, (monotonic_ns() - start_ns) / 1e9);
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"ops", required_argument, NULL, 'n'},  {"seconds", required_argument, NULL, 's'},
        {"path", required_argument, NULL, 'p'}, {"pin", no_argument, NULL, 'c'},
        {"seccomp", no_argument, NULL, 'f'},    {},
    };
    static struct workload work = {.path = ".", .file = -1};
    const struct kind *kind;
    unsigned long ops = 0;
    double seconds = 0;
    int option;

    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
        if (option == 'n')
            ops = positive(optarg);
        else if (option == 's')
            seconds = positive(optarg);
        else if (option == 'p')
            work.path = optarg;
        else if (option == 'c')
            pin_to_last_cpu();
        else if (option == 'f')
            require(install_slow_filter(FILTER_STEPS), "seccomp");
        else
            show_usage();
    }
    if (optind != argc - 1)
        show_usage();
    kind = kind_named(argv[optind]);
    if (kind->has_file)
        make_file(&work);
    if (kind->has_peer)
        start_peer(&work);
    run(kind, &work, ops ?: ULONG_MAX, ops || seconds ? seconds : 1);
    if (kind->has_peer) {
        close(work.to_peer);
        wait(NULL);
    }
    return 0;
}
