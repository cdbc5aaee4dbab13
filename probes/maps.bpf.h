/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* The maps, and the accessors that every probe uses. */
#pragma once

#include "kernel.h"
#include "arch.h"
#include "functions.h"

const volatile struct settings settings SEC(".rodata.settings");

/* The scheduler probe keeps `slot` current, so no other probe needs a hash lookup. */
struct cpu {
    __u64 task;      /* the running one */
    __u64 idle_task; /* once it has been met */
    __u32 slot;      /* 0: it is not followed */
    __u32 random;
    __u32 interrupts_slot;
};

#define MAP(name, kind, key_type, value_type, entries)                                             \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(key_size, sizeof(key_type));                                                        \
        __uint(value_size, sizeof(value_type));                                                    \
        __uint(max_entries, entries);                                                              \
    } name SEC(".maps")

/* The probes fill one of the pair while the collector, which sets their size, drains the other. */
#define MAP_PAIR(name, key_type, value_type)                                                       \
    MAP(name##_0, HASH, key_type, value_type, 1);                                                  \
    MAP(name##_1, HASH, key_type, value_type, 1)
#define OF_PAIR(name, generation) ((generation) ? (void *)&name##_1 : (void *)&name##_0)

MAP(cpus, PERCPU_ARRAY, __u32, struct cpu, 1);
MAP(losses, PERCPU_ARRAY, __u32, struct losses, 1);
MAP(sampler_totals, PERCPU_ARRAY, __u32, struct sampler_totals, 1);
MAP(generation, ARRAY, __u32, __u32, 1);
MAP(control, ARRAY, __u32, struct control, 1);
MAP(lightness, ARRAY, __u32, struct lightness, 1);
MAP(roots, HASH, __u32, __u32, 4096); /* the user that each must belong to, or 0 for any */
/* Keyed by task address, which unlike a tid survives an exec from a second thread. */
MAP(slots, HASH, __u64, __u32, MAX_THREADS);
MAP(cached_slots, ARRAY, __u32, __u32, 1 << CACHE_BITS);
MAP(threads, ARRAY, __u32, struct thread, MAX_THREADS);
MAP(calls, PERCPU_ARRAY, __u32, struct call_totals, MAX_CALLS);
MAP(call_rows, ARRAY, __u32, struct call_rows, 1);
MAP(scratch_stacks, PERCPU_ARRAY, __u32, struct stack, STACK_USES);
/* A sample can be an NMI. Before Linux 5.11 it would spin for ever on a hash map's lock, were that
 * held by the probe that it interrupted, so it updates no map that another probe does. */
MAP_PAIR(sampled_stacks, __u64, struct stack);
MAP_PAIR(waiting_stacks, __u64, struct stack);
MAP_PAIR(samples, struct sample_key, __u64);
MAP_PAIR(waits, struct wait_key, struct wait_totals);

#define QUEUE(name, entries)                                                                       \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_QUEUE);                                                          \
        __uint(value_size, sizeof(__u32));                                                         \
        __uint(max_entries, entries);                                                              \
    } name SEC(".maps")

QUEUE(free_slots, MAX_THREADS);
QUEUE(free_call_rows, MAX_CALLS);

static __always_inline __u64 current_task(void)
{
    return settings.has_task_btf ? (__u64)bpf_get_current_task_btf() : bpf_get_current_task();
}

/* Reads a field of what `current_task` gave, without a helper call where the kernel allows that. */
#define OF_CURRENT(task, field)                                                                    \
    ({                                                                                             \
        struct task_struct *current = (void *)(task);                                              \
        settings.has_task_btf ? current->field : BPF_CORE_READ(current, field);                    \
    })
#define CURRENT(field) OF_CURRENT(current_task(), field)

static __always_inline __u32 state_of(struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return BPF_CORE_READ(task, __state);
    return BPF_CORE_READ((struct task_struct___old *)task, state);
}

static __always_inline __u32 current_state(void)
{
    struct task_struct *task = (void *)0;

    if (bpf_core_field_exists(task->__state))
        return CURRENT(__state);
    return state_of((void *)bpf_get_current_task());
}

static __always_inline void *element(void *array, __u32 index)
{
    return bpf_map_lookup_elem(array, &index);
}

static __always_inline void count_loss(enum loss kind)
{
    struct losses *lost = element(&losses, 0);

    if (lost)
        lost->counts[kind] += 1;
}

static __always_inline __u32 current_generation(void)
{
    __u32 *value = element(&generation, 0);

    return value ? *value : 0;
}

#define LIGHTNESS(field)                                                                           \
    (settings.may_lighten ? ({                                                                     \
        struct lightness *now = element(&lightness, 0);                                            \
        now ? now->field : 0;                                                                      \
    })                                                                                             \
                          : 0)

static __always_inline struct thread *thread_in(__u32 slot)
{
    return slot ? element(&threads, slot) : NULL;
}

static __always_inline __u32 next_random(struct cpu *cpu)
{
    return cpu->random = cpu->random * 1664525 + 1013904223;
}

/* Random rather than every nth, which would lock on to a workload's own rhythm. */
static __always_inline bool chosen_by_thinning(struct cpu *cpu, __u32 one_in)
{
    return next_random(cpu) < (1ULL << 32) / one_in;
}

static __always_inline __u16 call_index(__u64 number, bool compat)
{
    return (number < CALLS_PER_ABI ? number : CALLS_PER_ABI - 1) + (compat ? CALLS_PER_ABI : 0);
}

static __always_inline __u16 saved_call(struct thread *thread, bool compat)
{
    struct pt_regs *regs = (void *)thread->user_regs;
    int number = regs ? BPF_CORE_READ(regs, SAVED_SYSCALL_NUMBER) : -1;

    return number < 0 ? NO_CALL : call_index(number, compat);
}

/* The syscall that brought the running thread into the kernel. Unlike `in_call` this covers the
 * entry code, and work done on the way out, such as the last close of a file. */
static __always_inline __u16 entering_call(struct thread *thread)
{
    bool has_windows = LIGHTNESS(has_windows);

    if (thread->in_call && !has_windows)
        return thread->call;
    return saved_call(thread, has_windows ? CURRENT(COMPAT_FIELD) & COMPAT_BIT
                                          : thread->call >= CALLS_PER_ABI);
}

static __always_inline __u16 call_or_rpc(struct thread *thread)
{
    return thread->served_rpc ?: entering_call(thread);
}

/* Returns the entry for `key`, made from `zero` if it is new, or NULL when the map is full. */
static __always_inline void *find_or_add(void *map, const void *key, const void *zero)
{
    void *value = bpf_map_lookup_elem(map, key);

    if (value)
        return value;
    bpf_map_update_elem(map, key, zero, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}
