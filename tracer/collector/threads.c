#include "threads.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "stream.h"
#include "memory.h"

/* As many threads can start within one slice. */
#define SLOTS_ON_OFFER 8192
/* Samples are drained a slice late, and must still find their thread. */
#define SLICES_BEFORE_REUSE 3

static void offer(struct threads *threads, __u32 slot)
{
    if (bpf_map_update_elem(threads->free_slots, NULL, &slot, BPF_ANY))
        fail("map", errno, "free_slots");
    threads->offered[(threads->offered_first + threads->offered_count++) % MAX_THREADS] = slot;
}

static void top_up(struct threads *threads)
{
    while (threads->offered_count < SLOTS_ON_OFFER && threads->never_offered < MAX_THREADS)
        offer(threads, threads->never_offered++);
}

void threads_init(struct threads *threads, const struct probes *probes)
{
    threads->map = probes_map(probes, "threads");
    threads->free_slots = probes_map(probes, "free_slots");
    threads->never_offered = 1; /* slot 0 means "not followed" */
    if (probes->can_mmap) {
        threads->mapped =
            mmap(NULL, MAX_THREADS * sizeof(struct thread), PROT_READ, MAP_SHARED, threads->map, 0);
        if (threads->mapped == MAP_FAILED)
            fail("map", errno, "threads");
    }
    top_up(threads);
}

static struct thread read_slot(const struct threads *threads, __u32 slot)
{
    struct thread thread;

    if (threads->mapped) {
        thread = threads->mapped[slot];
        /* Read after the counters; see enter_state. */
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        thread.state = __atomic_load_n(&threads->mapped[slot].state, __ATOMIC_ACQUIRE);
        thread.since_ns = __atomic_load_n(&threads->mapped[slot].since_ns, __ATOMIC_ACQUIRE);
    } else if (bpf_map_lookup_elem(threads->map, &slot, &thread)) {
        fail("map", errno, "threads");
    }
    thread.name[NAME_BYTES - 1] = '\0';
    return thread;
}

static void find_new_threads(struct threads *threads)
{
    while (threads->offered_count) {
        __u32 slot = threads->offered[threads->offered_first];

        if (read_slot(threads, slot).state == STATE_UNUSED)
            return;
        threads->offered_first = (threads->offered_first + 1) % MAX_THREADS;
        threads->offered_count--;
        threads->known[slot] = allocate(1, sizeof(struct known_thread));
        threads->known[slot]->id = ++threads->last_id;
        threads->active[threads->active_count++] = slot;
    }
}

const char *threads_kind_name(enum thread_kind kind)
{
    static const char *const kinds[] = {"workload", "kernel", "other"};

    return kinds[kind];
}

static void stream_identity(unsigned id, const struct thread *thread)
{
    stream_begin("thread");
    stream_number(id);
    stream_number(thread->pid);
    stream_number(thread->tid);
    stream_text(thread->name);
    stream_text(threads_kind_name(thread->kind));
    stream_number(thread->start_ns);
    stream_number(thread->state == STATE_DEAD ? thread->since_ns : 0);
    stream_end();
}

static void add_time_in_current_state(struct thread *thread, uint64_t now_ns)
{
    static const enum thread_counter counters[] = {
        [STATE_RUNNING] = CPU_NS, [STATE_BLOCKED] = BLOCKED_NS, [STATE_RUNNABLE] = RUNNABLE_NS};

    if (thread->state < STATE_DEAD && now_ns > thread->since_ns)
        thread->counters[counters[thread->state]] += now_ns - thread->since_ns;
}

static void stream_thread(struct threads *threads, struct known_thread *known, struct thread now,
                          unsigned slice, uint64_t now_ns)
{
    const struct thread *before = &known->reported;

    add_time_in_current_state(&now, now_ns);
    /* Most of a server's threads are idle. Their time is sent when they next run. */
    if (now.kind != THREAD_WORKLOAD && now.state != STATE_DEAD &&
        now.counters[CPU_NS] <= before->counters[CPU_NS] &&
        (!threads->is_last_slice || before->state == STATE_UNUSED))
        return;
    if (before->state == STATE_UNUSED || now.state == STATE_DEAD || now.tid != before->tid ||
        strcmp(now.name, before->name))
        stream_identity(known->id, &now);
    stream_begin("time");
    stream_number(slice);
    stream_number(known->id);
    stream_open_list();
    for (int i = 0; i < THREAD_COUNTERS; i++) {
        if (now.counters[i] < before->counters[i])
            now.counters[i] = before->counters[i];
        stream_number(now.counters[i] - before->counters[i]);
        threads->totals[i] += now.counters[i] - before->counters[i];
    }
    stream_close_list();
    stream_end();
    known->reported = now;
}

static void recycle(struct threads *threads, __u32 slot)
{
    static const struct thread empty;

    free(threads->known[slot]);
    threads->known[slot] = NULL;
    if (bpf_map_update_elem(threads->map, &slot, &empty, BPF_ANY))
        fail("map", errno, "threads");
    offer(threads, slot);
}

void threads_stream_slice(struct threads *threads, unsigned slice, uint64_t now_ns)
{
    __u32 kept = 0;

    find_new_threads(threads);
    for (__u32 i = 0; i < threads->active_count; i++) {
        __u32 slot = threads->active[i];
        struct known_thread *known = threads->known[slot];

        if (known->reported.state != STATE_DEAD) {
            stream_thread(threads, known, read_slot(threads, slot), slice, now_ns);
        } else if (++known->slices_dead == SLICES_BEFORE_REUSE) {
            recycle(threads, slot);
            continue;
        }
        threads->active[kept++] = slot;
    }
    threads->active_count = kept;
    top_up(threads);
}

const struct known_thread *threads_in_slot(const struct threads *threads, __u32 slot)
{
    return slot < MAX_THREADS ? threads->known[slot] : NULL;
}
