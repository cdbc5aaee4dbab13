/* Tight loops in one process, so that a tracer that filters by pid sees all of each. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"

#define BLOCK_BYTES 4096
#define THREADS 64
#define OPS_PER_BATCH 64
#define BATCHES_PER_STRETCH 512

static int file, out[2], back[2];
static uint64_t end_ns, all_ops;

static void require(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static void null_op(void)
{
    syscall(SYS_getppid);
}

static void stat_op(void)
{
    struct stat status;

    require(!stat("/tmp", &status), "stat");
}

static void read_op(void)
{
    static char block[BLOCK_BYTES];

    require(pread(file, block, BLOCK_BYTES, 0) == BLOCK_BYTES, "pread");
}

static void pingpong_op(void)
{
    char token = 0;

    require(write(out[1], &token, 1) == 1 && read(back[0], &token, 1) == 1, "pipe");
}

static void *echo(void *unused)
{
    char token;

    while (read(out[0], &token, 1) == 1 && write(back[1], &token, 1) == 1)
        ;
    return unused;
}

static void *crowd_member(void *unused)
{
    uint64_t ops = 0;

    for (; monotonic_ns() < end_ns; ops += OPS_PER_BATCH) {
        for (int i = 0; i < OPS_PER_BATCH; i++)
            null_op();
        sched_yield();
    }
    __atomic_add_fetch(&all_ops, ops, __ATOMIC_RELAXED);
    return unused;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* Returns the time that the batches would have taken had each been as quick as the median one of
 * its stretch. What is left over went to interruptions, whatever the machine's speed was. */
static uint64_t repeat(void (*op)(void))
{
    uint64_t batches[BATCHES_PER_STRETCH], steady_ns = 0, now_ns = monotonic_ns();

    while (now_ns < end_ns) {
        int count = 0;

        for (; count < BATCHES_PER_STRETCH && now_ns < end_ns; count++) {
            uint64_t before_ns = now_ns;

            for (int i = 0; i < OPS_PER_BATCH; i++)
                op();
            now_ns = monotonic_ns();
            batches[count] = now_ns - before_ns;
        }
        qsort(batches, count, sizeof(*batches), ascending);
        steady_ns += batches[count / 2] * count;
        all_ops += OPS_PER_BATCH * count;
    }
    return steady_ns;
}

/* The least that seeing every syscall can cost: two programs that do nothing, until stdin ends. */
static int hold_empty_tracepoints(void)
{
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
    const char *names[] = {"sys_enter", "sys_exit"};

    for (int i = 0; i < 2; i++) {
        static const char licence[] = "Dual BSD/GPL";
        union bpf_attr load, attach;

        memset(&load, 0, sizeof(load));
        memset(&attach, 0, sizeof(attach));
        load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
        load.insns = (uintptr_t)nothing;
        load.insn_cnt = 2;
        load.license = (uintptr_t)licence;
        attach.raw_tracepoint.name = (uintptr_t)names[i];
        attach.raw_tracepoint.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
        require(syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &attach, sizeof(attach)) >= 0, names[i]);
    }
    puts("attached");
    fflush(stdout);
    return getchar() != EOF;
}

static void pin_to_last_cpu(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sysconf(_SC_NPROCESSORS_ONLN) - 1, &one);
    require(!sched_setaffinity(0, sizeof(one), &one), "sched_setaffinity");
}

int main(int argc, char **argv)
{
    uint64_t start_ns, steady_ns = 0;
    pthread_t threads[THREADS];

    if (argc == 2 && !strcmp(argv[1], "floor"))
        return hold_empty_tracepoints();
    if (argc != 3) {
        fputs("usage: loops null|stat|read|pingpong|threads SECONDS, or loops floor\n", stderr);
        return 2;
    }
    if (strcmp(argv[1], "threads"))
        pin_to_last_cpu();
    file = memfd_create("block", 0);
    require(!posix_fallocate(file, 0, BLOCK_BYTES) && !pipe(out) && !pipe(back), "set-up");
    require(!pthread_create(threads, NULL, echo, NULL), "pthread_create");
    start_ns = monotonic_ns();
    end_ns = start_ns + atof(argv[2]) * 1e9;
    if (!strcmp(argv[1], "threads")) {
        for (int i = 0; i < THREADS; i++)
            require(!pthread_create(&threads[i], NULL, crowd_member, NULL), "pthread_create");
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    } else {
        steady_ns = repeat(!strcmp(argv[1], "null")   ? null_op
                           : !strcmp(argv[1], "stat") ? stat_op
                           : !strcmp(argv[1], "read") ? read_op
                                                      : pingpong_op);
    }
    printf("loops: ops=%lu ns=%lu steady_ns=%lu\n", all_ops, monotonic_ns() - start_ns, steady_ns);
    return 0;
}
