/* A small I/O loop (stat, cached read, checksum) with causes of slowdown that can be planted.
 *
 *   planted ops=N|seconds=S [CAUSE=DOSE...]
 *
 * A dose is how often the cause acts per operation; for seccomp, the filter's length.
 * `planted compete=SHARE` is a different program: it takes that share of the same CPU. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "slow_filter.h"

#define PAGE 4096
#define FAULT_PAGES 256
#define PATH_STEPS 100

static char block[PAGE], long_path[3 + 5 * PATH_STEPS], *pages;
static const char *path = "/";
static volatile unsigned long sink;
static sem_t take_lock, lock_taken;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static void more_syscalls(void)
{
    syscall(SYS_getppid);
}

static void longer_path(void)
{
    path = long_path;
}

static void sleep_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void *hold_lock(void *unused)
{
    while (!sem_wait(&take_lock)) {
        pthread_mutex_lock(&lock);
        sem_post(&lock_taken);
        sleep_briefly();
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void wait_for_lock(void)
{
    sem_post(&take_lock);
    sem_wait(&lock_taken);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

__attribute__((noinline)) static void planted_user_code(void)
{
    for (int i = 0; i < 1000; i++)
        sink = sink * 31 + i;
}

static void page_fault(void)
{
    static unsigned next;

    if (next % FAULT_PAGES == 0)
        madvise(pages, FAULT_PAGES * PAGE, MADV_DONTNEED);
    pages[next++ % FAULT_PAGES * PAGE] = 1;
}

__attribute__((noinline)) static void checksum(void)
{
    for (int i = 0; i < PAGE; i += 16)
        sink += block[i];
}

static _Noreturn void compete(double share)
{
    for (;;) {
        uint64_t until = monotonic_ns() + 2e6 * share;

        while (monotonic_ns() < until)
            ;
        nanosleep(&(struct timespec){.tv_nsec = 2e6 * (1 - share)}, NULL);
    }
}

static void pin_to_last_cpu(void)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(sysconf(_SC_NPROCESSORS_ONLN) - 1, &cpus);
    require(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

static double setting(char **argv, const char *name)
{
    size_t length = strlen(name);

    while (*++argv)
        if (!strncmp(*argv, name, length) && (*argv)[length] == '=')
            return atof(*argv + length + 1);
    return 0;
}

static int set_up(void)
{
    int file = memfd_create("planted", 0);
    pthread_t holder;

    require(write(file, block, PAGE) == PAGE, "memfd");
    strcpy(long_path, "/");
    for (int i = 0; i < PATH_STEPS; i++)
        strcat(long_path, i % 2 ? "../" : "usr/");
    pages = mmap(NULL, FAULT_PAGES * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sem_init(&take_lock, 0, 0);
    sem_init(&lock_taken, 0, 0);
    require(!pthread_create(&holder, NULL, hold_lock, NULL), "pthread_create");
    return file;
}

int main(int argc, char **argv)
{
    struct {
        void (*act)(void);
        double dose, due;
    } causes[] = {
        {more_syscalls, setting(argv, "syscalls"), 0}, {longer_path, setting(argv, "path"), 0},
        {sleep_briefly, setting(argv, "sleep"), 0},    {wait_for_lock, setting(argv, "lock"), 0},
        {planted_user_code, setting(argv, "user"), 0}, {page_fault, setting(argv, "faults"), 0},
    };
    double ops = setting(argv, "ops"), limit_ns = setting(argv, "seconds") * 1e9;
    unsigned long done = 0;
    struct stat status;
    uint64_t start_ns;
    int file;

    require(argc > 1, "usage: planted ops=N|seconds=S [CAUSE=DOSE...]");
    pin_to_last_cpu();
    if (setting(argv, "compete"))
        compete(setting(argv, "compete"));
    file = set_up();
    require(install_slow_filter(setting(argv, "seccomp")), "seccomp");
    start_ns = monotonic_ns();
    for (; ops ? done < ops : done % 256 || monotonic_ns() - start_ns < limit_ns; done++) {
        path = "/usr";
        for (size_t i = 0; i < sizeof(causes) / sizeof(*causes); i++)
            for (causes[i].due += causes[i].dose; causes[i].due >= 1; causes[i].due--)
                causes[i].act();
        require(!stat(path, &status) && pread(file, block, PAGE, 0) == PAGE, "operation");
        checksum();
    }
    printf("kptiprof-workload: kind=planted ops=%lu bytes=0 seconds=%.6f\n", done,
           (monotonic_ns() - start_ns) / 1e9);
    return 0;
}
