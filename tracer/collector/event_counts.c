#include "event_counts.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "stream.h"
#include "memory.h"

#define READ_MISSES(cache)                                                                         \
    ((cache) | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

/* Named as perf names them. */
static const struct {
    const char *name;
    __u32 type;
    __u64 config;
} events[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"dTLB-load-misses", PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_DTLB)},
    {"iTLB-load-misses", PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_ITLB)},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
};
#define EVENTS COUNT(events)

enum mode {
    MODE_USER,
    MODE_KERNEL,
    MODES
};

unsigned event_named(const char *name)
{
    for (size_t i = 0; i < EVENTS; i++)
        if (!strcmp(name, events[i].name))
            return 1u << i;
    return 0;
}

/* Not as a group: one that does not fit the PMU would never run, whereas these take turns. */
static int open_counter(size_t event, enum mode mode, pid_t pid)
{
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = events[event].type,
        .config = events[event].config,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = 1,
        .enable_on_exec = 1,
        .inherit = 1,
        .exclude_user = mode == MODE_KERNEL,
        .exclude_kernel = mode == MODE_USER,
        .exclude_hv = 1,
    };

    return syscall(SYS_perf_event_open, &attributes, pid, -1, -1, 0);
}

/* A counter that the CPU lacks, or that this user may not read, gets no line. */
static void stream_counter(size_t event, enum mode mode, int counter)
{
    __u64 count_enabled_running[3];

    if (counter < 0 || read(counter, count_enabled_running, sizeof(count_enabled_running)) <= 0)
        return;
    stream_begin("count");
    stream_text(events[event].name);
    stream_text(mode == MODE_USER ? "user" : "kernel");
    for (int i = 0; i < 3; i++)
        stream_number(count_enabled_running[i]);
    stream_end();
}

int event_counts_run(const struct options *options)
{
    int counters[EVENTS][MODES];
    char request;

    signal(SIGINT, SIG_IGN); /* Ctrl-C is for the workload; stdin ends this */
    for (size_t i = 0; i < EVENTS; i++)
        for (enum mode mode = 0; mode < MODES; mode++)
            counters[i][mode] =
                options->events & 1u << i ? open_counter(i, mode, options->roots[0]) : -1;
    stream_begin("ready");
    stream_number(STREAM_VERSION);
    stream_text("");
    stream_number(0);
    stream_number(monotonic_ns());
    stream_number(clock_ns(CLOCK_REALTIME));
    stream_end();
    stream_flush();
    while (read(STDIN_FILENO, &request, 1) > 0)
        ;
    for (size_t i = 0; i < EVENTS; i++)
        for (enum mode mode = 0; mode < MODES; mode++)
            stream_counter(i, mode, counters[i][mode]);
    stream_flush();
    return 0;
}
