#include "sampler.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "stream.h"
#include "memory.h"

#define RING_BYTES (128 * 1024)
/* Samples only split a thread's exact CPU time, so this need not be the true clock rate. A fixed
 * period avoids perf's frequency mode, which oversamples whatever follows an idle spell. */
#define NOMINAL_CYCLES_PER_SECOND 2500000000ULL
/* One timer falls into step with a regular loop, even if its period varies: a sample of kernel code
 * takes longer than one of user code, and so decides where the next one lands. Several timers
 * disturb each other enough. Counters are scarce, and a slow timer would be late to start. */
#define SLOWEST_SHARED_HZ 400
#define SPREAD_OF_ONE 0.04
#define SPREAD_OF_SEVERAL 0.3
/* With more samples to a period, they begin to repeat. With fewer, the collector wakes too often.
 */
#define SAMPLES_PER_PERIOD 50

struct mmap_record {
    struct perf_event_header header;
    __u32 pid, tid;
    __u64 start, size, offset;
    char path[];
};

struct task_record {
    struct perf_event_header header;
    __u32 pid, parent_pid, tid, parent_tid;
};

struct lost_record {
    struct perf_event_header header;
    __u64 id, count;
};

struct records {
    struct perf_event_header **list;
    size_t count, capacity;
};

static int open_event(struct perf_event_attr attributes, pid_t task, int cpu)
{
    attributes.size = sizeof(attributes);
    return syscall(SYS_perf_event_open, &attributes, task, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static __u64 random_period(const struct sampler *sampler)
{
    double spread = sampler->timers > 1 ? SPREAD_OF_SEVERAL : SPREAD_OF_ONE;

    return (sampler->uses_cycles ? NOMINAL_CYCLES_PER_SECOND : NS_PER_SECOND) * sampler->timers /
           sampler->frequency_hz * (1 + spread * (drand48() - 0.5));
}

static int open_sampling_event(const struct sampler *sampler, pid_t task, int cpu)
{
    bool cycles = sampler->uses_cycles;

    return open_event(
        (struct perf_event_attr){
            .type = cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE,
            .config = cycles ? PERF_COUNT_HW_CPU_CYCLES : PERF_COUNT_SW_CPU_CLOCK,
            .sample_period = random_period(sampler),
            .pinned = cycles,
        },
        task, cpu);
}

static void open_news(struct sampler *sampler, struct sampled_cpu *state, int cpu)
{
    struct epoll_event readable = {.events = EPOLLIN};

    state->news = open_event(
        (struct perf_event_attr){
            .type = PERF_TYPE_SOFTWARE,
            .config = PERF_COUNT_SW_DUMMY,
            .sample_type = PERF_SAMPLE_TIME,
            .sample_id_all = 1,
            .mmap = 1,
            .task = 1,
            .watermark = 1,
            .wakeup_watermark = RING_BYTES / 4,
        },
        -1, cpu);
    if (state->news < 0)
        fail("sampler", errno, "mapping events");
    state->ring =
        mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, state->news, 0);
    if (state->ring == MAP_FAILED ||
        epoll_ctl(sampler->news_ready, EPOLL_CTL_ADD, state->news, &readable))
        fail("sampler", errno, "mapping ring");
}

/* False for a CPU that is offline. */
static bool open_timers(const struct sampler *sampler, struct sampled_cpu *state, int cpu)
{
    for (unsigned timer = 0; timer < sampler->timers; timer++) {
        int event = state->events[timer] = open_sampling_event(sampler, -1, cpu);

        if (event < 0 && errno == ENODEV) {
            while (timer--)
                close(state->events[timer]);
            return false;
        }
        if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, sampler->program))
            fail("sampler", errno, "sampling event");
    }
    return true;
}

static void open_online_cpus(struct sampler *sampler)
{
    for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
        struct sampled_cpu *state = &sampler->cpus[cpu];

        if (open_timers(sampler, state, cpu))
            open_news(sampler, state, cpu);
    }
}

static bool online_cpus_changed(struct sampler *sampler)
{
    int file = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
    char online[sizeof(sampler->online)] = "";
    bool changed;

    if (file < 0)
        return false;
    changed = read(file, online, sizeof(online) - 1) > 0 && strcmp(online, sampler->online);
    close(file);
    if (changed)
        strcpy(sampler->online, online);
    return changed;
}

bool sampler_can_count_cycles(void)
{
    const struct sampler trial = {.uses_cycles = true, .frequency_hz = 1, .timers = 1};
    int event = open_sampling_event(&trial, -1, sched_getcpu());

    return event >= 0 && !close(event);
}

void sampler_limit_frequency(struct options *options)
{
    unsigned each_hz = options->most_samples / sysconf(_SC_NPROCESSORS_ONLN) | 1;

    if (options->everything && options->most_samples)
        options->frequency_hz = MIN(options->frequency_hz, each_hz);
}

void sampler_start(struct sampler *sampler, const struct probes *probes,
                   const struct options *options)
{
    *sampler = (struct sampler){
        .cpus = allocate(probes->possible_cpus, sizeof(*sampler->cpus)),
        .cpu_count = probes->possible_cpus,
        .program = probes_program(probes, "on_sample"),
        .news_ready = epoll_create1(EPOLL_CLOEXEC),
        .frequency_hz = options->frequency_hz,
    };
    sampler->uses_cycles = !(options->disabled & FAST_CYCLES);
    sampler->timers =
        sampler->uses_cycles || sampler->frequency_hz < SLOWEST_SHARED_HZ ? 1 : MOST_TIMERS;
    if (!sampler->uses_cycles)
        stream_fallback("cycles");
    online_cpus_changed(sampler);
    open_online_cpus(sampler);
}

int sampler_open_for_task(const struct sampler *sampler, pid_t task, unsigned frequency_hz)
{
    const struct sampler own = {
        .uses_cycles = sampler->uses_cycles, .frequency_hz = frequency_hz, .timers = 1};
    int event = open_sampling_event(&own, task, -1);

    if (event < 0 || !ioctl(event, PERF_EVENT_IOC_SET_BPF, sampler->program))
        return event;
    close(event);
    return -1;
}

struct sampler_totals sampler_totals(const struct probes *probes)
{
    struct sampler_totals all = {}, *per_cpu = allocate(probes->possible_cpus, sizeof(*per_cpu));
    __u32 first = 0;

    if (bpf_map_lookup_elem(probes_map(probes, "sampler_totals"), &first, per_cpu))
        fail("map", errno, "sampler_totals");
    for (int cpu = 0; cpu < probes->possible_cpus; cpu++) {
        all.samples += per_cpu[cpu].samples;
        all.unwinding_ns += per_cpu[cpu].unwinding_ns;
    }
    free(per_cpu);
    return all;
}

uint64_t sampler_vary_if_due(struct sampler *sampler)
{
    uint64_t now_ns = monotonic_ns(), spent_ns;

    if (now_ns < sampler->vary_at_ns)
        return sampler->vary_at_ns;
    sampler->last_varied = (sampler->last_varied + 1) % sampler->timers;
    for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
        __u64 period = random_period(sampler);

        if (sampler->cpus[cpu].ring &&
            ioctl(sampler->cpus[cpu].events[sampler->last_varied], PERF_EVENT_IOC_PERIOD, &period))
            fail("sampler", errno, "sampling period");
    }
    /* Each of many CPUs must be interrupted, which may take no more than 1% of the time. */
    spent_ns = monotonic_ns() - now_ns;
    sampler->vary_at_ns =
        now_ns + MAX(SAMPLES_PER_PERIOD * NS_PER_SECOND / sampler->frequency_hz, 100 * spent_ns);
    return sampler->vary_at_ns;
}

int sampler_online_cpus(const struct sampler *sampler)
{
    int online = 0;

    for (int cpu = 0; cpu < sampler->cpu_count; cpu++)
        online += !!sampler->cpus[cpu].ring;
    return online;
}

void sampler_stop(struct sampler *sampler)
{
    for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
        struct sampled_cpu *state = &sampler->cpus[cpu];

        if (!state->ring)
            continue;
        munmap(state->ring, getpagesize() + RING_BYTES);
        close(state->news);
        for (unsigned timer = 0; timer < sampler->timers; timer++)
            close(state->events[timer]);
        state->ring = NULL;
    }
}

void sampler_follow_hotplug(struct sampler *sampler)
{
    if (!online_cpus_changed(sampler))
        return;
    sampler->cpu_changes++;
    sampler_stop(sampler);
    open_online_cpus(sampler);
}

static void copy_records(struct perf_event_mmap_page *ring, struct records *records)
{
    const char *data = (char *)ring + getpagesize();
    __u64 head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;

    while (tail < head) {
        size_t at = tail % RING_BYTES, size = ((struct perf_event_header *)(data + at))->size;
        size_t before_wrap = MIN(size, RING_BYTES - at);
        char *record = allocate(size, 1);

        memcpy(record, data + at, before_wrap);
        memcpy(record + before_wrap, data, size - before_wrap);
        if (records->count == records->capacity) {
            records->capacity = 2 * records->capacity + 64;
            records->list = reallocate(records->list, records->capacity, sizeof(*records->list));
        }
        records->list[records->count++] = (void *)record;
        tail += size;
    }
    __atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
}

static __u64 time_of(const struct perf_event_header *record)
{
    return ((const __u64 *)((const char *)record + record->size))[-1];
}

static int by_time(const void *left, const void *right)
{
    __u64 a = time_of(*(void *const *)left), b = time_of(*(void *const *)right);

    return (a > b) - (a < b);
}

static void apply(struct sampler *sampler, struct mappings *mappings, const void *record)
{
    const struct mmap_record *map = record;
    const struct task_record *task = record;

    if (map->header.type == PERF_RECORD_MMAP)
        mappings_add(mappings, map->pid, map->start, map->size, map->offset, map->path);
    else if (task->header.type == PERF_RECORD_FORK && task->pid == task->tid)
        mappings_fork(mappings, task->parent_pid, task->pid);
    else if (task->header.type == PERF_RECORD_EXIT && task->pid == task->tid)
        mappings_exit(mappings, task->pid);
    else if (task->header.type == PERF_RECORD_LOST)
        sampler->lost_news += ((const struct lost_record *)record)->count;
}

void sampler_read_news(struct sampler *sampler, struct mappings *mappings)
{
    struct records records = {};

    for (int cpu = 0; cpu < sampler->cpu_count; cpu++)
        if (sampler->cpus[cpu].ring)
            copy_records(sampler->cpus[cpu].ring, &records);
    if (records.count)
        qsort(records.list, records.count, sizeof(*records.list), by_time);
    for (size_t i = 0; i < records.count; i++) {
        apply(sampler, mappings, records.list[i]);
        free(records.list[i]);
    }
    free(records.list);
}
