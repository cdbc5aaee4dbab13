#include "event_counts.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "stream.h"

bool counter_parse(const char *text, struct counter *counter)
{
    int name_at = 0;

    sscanf(text, "%u:%llu:%llu:%llu:%7[a-z]:%n", &counter->type, &counter->config[0],
           &counter->config[1], &counter->config[2], counter->mode, &name_at);
    counter->name = text + name_at;
    return name_at && *counter->name;
}

/* Raw encodings and other PMUs can watch a sibling thread, or plant a probe in the kernel. */
static bool is_generic(const struct counter *counter)
{
    return counter->type == PERF_TYPE_HARDWARE || counter->type == PERF_TYPE_SOFTWARE ||
           counter->type == PERF_TYPE_HW_CACHE;
}

/* Not as a group: one that does not fit the PMU would never run, whereas these take turns. */
static int open_counter(const struct counter *counter, const struct options *options)
{
    bool in_user = !strcmp(counter->mode, "user"), in_kernel = !strcmp(counter->mode, "kernel");
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = counter->type,
        .config = counter->config[0],
        .config1 = counter->config[1],
        .config2 = counter->config[2],
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = 1,
        .enable_on_exec = 1,
        .inherit = 1,
        .exclude_user = in_kernel,
        .exclude_kernel = in_user,
        .exclude_hv = in_user || in_kernel,
    };

    if (options->only_uid && !is_generic(counter))
        return -1;
    return syscall(SYS_perf_event_open, &attributes, options->roots[0], -1, -1, 0);
}

/* A counter that the CPU lacks, or that this user may not read, gets no line. */
static void stream_counter(const struct counter *counter, int handle)
{
    __u64 count_enabled_running[3];

    if (handle < 0 || read(handle, count_enabled_running, sizeof(count_enabled_running)) <= 0)
        return;
    stream_begin("count");
    stream_text(counter->name);
    stream_text(counter->mode);
    for (int i = 0; i < 3; i++)
        stream_number(count_enabled_running[i]);
    stream_end();
}

int event_counts_run(const struct options *options)
{
    int handles[MAX_COUNTERS];
    char request;

    signal(SIGINT, SIG_IGN); /* Ctrl-C is for the workload; stdin ends this */
    for (size_t i = 0; i < options->counter_count; i++)
        handles[i] = open_counter(&options->counters[i], options);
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
    for (size_t i = 0; i < options->counter_count; i++)
        stream_counter(&options->counters[i], handles[i]);
    stream_flush();
    return 0;
}
