/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* What is remembered about each task that has hit a function probe. */
#pragma once

#include "functions.h"
#include "syscalls.bpf.h"

struct frame {
    __u64 stack_pointer; /* 0 under fentry */
    __u64 start_ns;
    __u64 children_ns;
    __u64 earlier_blocked_ns;
    __u64 entry_stack;
};

struct chain {
    struct function_key key; /* kept current, so that it need not be built for each hit */
    __u32 depth;
    __u32 overflow; /* fentry calls past MAX_DEPTH */
    __u64 syscalls;
    struct {
        __u64 request, message, start_ns;
    } sending;
    struct {
        __u64 start_ns, queue_ns, xid;
        struct usage earlier;
        __u16 service, log2_bytes, depth, is_timed;
    } serving;
    __u64 claimed_blocked_ns; /* so that overlapping RPCs do not both claim one wait */
    struct frame frames[MAX_DEPTH];
};

/* One hit of a probe. `thread` is NULL if the task is not followed. */
struct hit {
    struct chain *chain;
    struct thread *thread;
    void *zeros;
    struct control *control;
};

/* Chain 0 stays blank. A task keeps its own until it is freed. */
MAP(chains, ARRAY, __u32, struct chain, 1);
MAP(chain_numbers, HASH, __u64, __u32, 1);
QUEUE(free_chains, 1);

static __always_inline __u64 zero_digits(__u64 text)
{
    const __u64 ones = 0x0101010101010101ULL;
    __u64 from_zero = text ^ '0' * ones;
    __u64 digits = ~(((from_zero & 0x7f * ones) + (0x80 - 10) * ones) | from_zero) & 0x80 * ones;

    return text & ~((digits >> 7) * 0x0f);
}

static __always_inline void describe_thread(struct origin *origin, struct thread *thread)
{
    __u64 name[2] = {};

    origin->kind = thread ? thread->kind : THREAD_OTHER;
    origin->call = thread ? entering_call(thread) : NO_CALL;
    if (thread)
        __builtin_memcpy(name, __builtin_assume_aligned(thread->name, 8), sizeof(name));
    if (origin->kind == THREAD_KERNEL) {
        name[0] = zero_digits(name[0]);
        name[1] = zero_digits(name[1]);
    }
    __builtin_memcpy(origin->thread, name, sizeof(name));
}

static __always_inline __u32 level(__u32 depth)
{
    barrier_var(depth);
    return depth & (MAX_DEPTH - 1);
}

static __always_inline void empty_chain(struct chain *chain)
{
    chain->depth = chain->overflow = 0;
    __builtin_memset(chain->key.path, 0, sizeof(chain->key.path));
}

static __always_inline __u64 blocked_so_far(const struct hit *hit)
{
    return hit->thread ? hit->thread->counters[BLOCKED_NS] : 0;
}

/* 0 if none is free. */
static __always_inline __u32 own_chain(const void *blank)
{
    __u64 task = bpf_get_current_task();
    __u32 *known = bpf_map_lookup_elem(&chain_numbers, &task), number = 0;
    struct chain *chain;

    if (known)
        return *known;
    if (bpf_map_pop_elem(&free_chains, &number) || !(chain = element(&chains, number)))
        return 0;
    bpf_probe_read_kernel(chain, offsetof(struct chain, frames), blank);
    if (!bpf_map_update_elem(&chain_numbers, &task, &number, BPF_NOEXIST))
        return number;
    bpf_map_push_elem(&free_chains, &number, 0);
    return 0;
}

/* Every task is counted, followed or not, as the file system's own counters do. */
static __always_inline bool begin_hit(struct hit *hit, enum hit_kind kind)
{
    struct control *state = element(&control, 0);
    __u32 number;

    if (!state)
        return false;
    if (!state->counting) {
        state->has_fired[kind] = true;
        return false;
    }
    hit->control = state;
    hit->zeros = element(&chains, 0);
    if (!hit->zeros)
        return false;
    hit->thread = running_thread(element(&cpus, 0));
    number = (hit->thread ? hit->thread->chain : 0) ?: own_chain(hit->zeros);
    hit->chain = number ? element(&chains, number) : NULL;
    if (!hit->chain) {
        count_loss(LOSS_FUNCTION_CALLS);
        return false;
    }
    if (hit->thread) {
        hit->thread->chain = number;
        hit->thread->counters[kind < HIT_FENTRY ? KPROBE_HITS : FENTRY_HITS] += 1;
    }
    return true;
}

SEC("raw_tp/sched_process_free")
int on_task_freed(struct bpf_raw_tracepoint_args *context)
{
    __u64 task = context->args[0];
    __u32 *known = bpf_map_lookup_elem(&chain_numbers, &task), number = known ? *known : 0;

    if (number && !bpf_map_delete_elem(&chain_numbers, &task))
        bpf_map_push_elem(&free_chains, &number, 0);
    return 0;
}

static __always_inline void add_to_histogram(__u32 latency[LATENCY_BINS], __u64 ns)
{
    __u32 bin = latency_bin(ns);

    barrier_var(bin);
    __sync_fetch_and_add(&latency[bin & (LATENCY_BINS - 1)], 1);
}
