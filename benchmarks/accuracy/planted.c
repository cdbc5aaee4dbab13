/* Preloaded into any program, this plants causes of slowdown in its I/O calls.
 *
 * The environment gives each cause's dose, as planted_CAUSE=DOSE: how often it acts per call, or
 * for seccomp, the filter's length. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "settings.h"
#include "slow_filter.h"

#define PAGE 4096
#define FAULT_PAGES 256
#define PATH_STEPS 50
#define SLEEP_NS 500000

static char long_path[2 + 7 * PATH_STEPS] = "/", *pages;
static volatile unsigned long sink;
static sem_t take_lock, lock_taken;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void more_syscalls(void)
{
    syscall(SYS_getppid);
}

static void yield(void)
{
    syscall(SYS_sched_yield);
}

static void walk_long_path(void)
{
    struct stat status;

    syscall(SYS_newfstatat, -1, long_path, &status, 0);
}

static void sleep_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
}

static void *hold_lock(void *unused)
{
    pthread_setname_np(pthread_self(), "lock-holder");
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
    static pthread_t holder;

    require(holder || !pthread_create(&holder, NULL, hold_lock, NULL), "pthread_create");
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

static struct cause {
    const char *name;
    void (*act)(void);
    double dose, due;
} causes[] =
    {
        {"planted_syscalls", more_syscalls, 0, 0}, {"planted_yield", yield, 0, 0},
        {"planted_path", walk_long_path, 0, 0},    {"planted_sleep", sleep_briefly, 0, 0},
        {"planted_lock", wait_for_lock, 0, 0},     {"planted_user", planted_user_code, 0, 0},
        {"planted_faults", page_fault, 0, 0},
},
  *chosen = causes;

__attribute__((constructor)) static void set_up(void)
{
    for (size_t i = 0; i < sizeof(causes) / sizeof(*causes); i++)
        if ((causes[i].dose = setting(environ, causes[i].name)))
            chosen = &causes[i];
    for (int i = 0; i < PATH_STEPS; i++)
        strcat(long_path, "dev/../");
    pages = mmap(NULL, FAULT_PAGES * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sem_init(&take_lock, 0, 0);
    sem_init(&lock_taken, 0, 0);
    require(install_slow_filter(setting(environ, "planted_seccomp")), "seccomp");
}

/* mdtest pauses for a second before it starts, which would only slow the benchmark. */
unsigned sleep(unsigned seconds)
{
    (void)seconds;
    return 0;
}

#define PLANT_IN(type, name, parameters, arguments)                                                \
    type name parameters                                                                           \
    {                                                                                              \
        static type(*real) parameters;                                                             \
        real = real ?: dlsym(RTLD_NEXT, #name);                                                    \
        for (chosen->due += chosen->dose; chosen->due >= 1; chosen->due--)                         \
            chosen->act();                                                                         \
        return real arguments;                                                                     \
    }

PLANT_IN(ssize_t, read, (int file, void *to, size_t size), (file, to, size))
PLANT_IN(ssize_t, write, (int file, const void *from, size_t size), (file, from, size))
PLANT_IN(ssize_t, pread, (int file, void *to, size_t size, off_t at), (file, to, size, at))
PLANT_IN(ssize_t, pread64, (int file, void *to, size_t size, off64_t at), (file, to, size, at))
PLANT_IN(int, close, (int file), (file))
PLANT_IN(int, stat, (const char *path, struct stat *status), (path, status))
PLANT_IN(int, unlink, (const char *path), (path))
