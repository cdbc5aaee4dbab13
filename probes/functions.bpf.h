/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Counts and times calls of kernel functions, by the chain of probed callers.
 *
 * All kprobes share two programs. An entry is known by its address. A return has none before
 * Linux 5.15, so it is known by its stack pointer, which also shows up any return that was lost. */
#pragma once

#include "entry_stacks.bpf.h"
#include "rpcs.bpf.h"

#define MOST_LOST_IN_A_ROW 3

MAP(points, HASH, __u64, struct point, 1);
MAP(cached_points, ARRAY, __u32, struct cached_point, 1 << CACHE_BITS);
MAP(stack_trial, ARRAY, __u32, struct stack_trial, 1);
MAP_PAIR(functions, struct function_key, struct function_totals);

static __always_inline void pop(struct chain *chain)
{
    chain->depth -= 1;
    chain->key.path[level(chain->depth)] = 0;
}

static __always_inline struct function_totals *totals_of(const struct hit *hit)
{
    struct function_totals *totals =
        find_or_add(OF_PAIR(functions, current_generation()), &hit->chain->key, hit->zeros);

    if (!totals)
        count_loss(LOSS_FUNCTION_CALLS);
    return totals;
}

/* A callee lies lower on the stack than its caller, or level with it after a tail call. An
 * interrupt has a stack of its own, which says nothing about the task's. */
static __always_inline void drop_returned_callers(struct chain *chain, __u16 function,
                                                  __u64 stack_pointer)
{
#pragma unroll
    for (int i = 0; i < MOST_LOST_IN_A_ROW; i++) {
        __u32 top = level(chain->depth - 1);
        __u64 callers = chain->frames[top].stack_pointer;

        if (!chain->depth || (callers ^ stack_pointer) >= KERNEL_STACK_BYTES ||
            callers > stack_pointer ||
            (callers == stack_pointer && chain->key.path[top] != function))
            return;
        count_loss(LOSS_FUNCTION_RETURNS);
        pop(chain);
    }
}

/* `registers` is NULL under fentry. */
static __always_inline void enter(const struct hit *hit, struct point point, __u64 *registers)
{
    __u64 stack_pointer = registers ? registers[STACK_REGISTER] : 0;
    __u64 syscalls = hit->thread ? hit->thread->counters[SYSCALLS] : 0;
    struct chain *chain = hit->chain;
    struct function_totals *totals;
    struct frame *frame;

    if (chain->depth && chain->syscalls != syscalls) {
        count_loss(LOSS_FUNCTION_RETURNS);
        empty_chain(chain);
    }
    chain->syscalls = syscalls;
    if (point.is_part && chain->depth && chain->key.path[level(chain->depth - 1)] == point.function)
        return;
    if (stack_pointer)
        drop_returned_callers(chain, point.function, stack_pointer);
    if (chain->depth >= MAX_DEPTH) {
        count_loss(LOSS_DEEP_CALLS);
        chain->overflow += !stack_pointer;
        return;
    }
    if (!chain->depth)
        describe_thread(&chain->key.origin, hit->thread);
    frame = &chain->frames[level(chain->depth)];
    frame->entry_stack = keep_entry_stack(hit, registers);
    chain->key.path[level(chain->depth)] = point.function;
    chain->depth += 1;
    totals = totals_of(hit);
    if (totals)
        __sync_fetch_and_add(&totals->entries, 1);
    tell_thread(hit);
    frame->stack_pointer = stack_pointer;
    frame->children_ns = 0;
    frame->earlier_blocked_ns = blocked_so_far(hit);
    frame->start_ns = bpf_ktime_get_ns();
}

/* How many frames lie above the one that is returning, or -1 if its entry was not seen. */
static __always_inline int frames_above(struct chain *chain, __u16 function, __u64 stack_pointer)
{
#pragma unroll
    for (__u32 above = 0; above <= MOST_LOST_IN_A_ROW; above++) {
        __u32 at = level(chain->depth - 1 - above);

        if (above >= chain->depth)
            break;
        if (chain->frames[at].stack_pointer == stack_pointer &&
            (stack_pointer || chain->key.path[at] == function))
            return above;
    }
    return -1;
}

static __always_inline void leave(const struct hit *hit, __u16 function, __u64 stack_pointer)
{
    __u64 now = bpf_ktime_get_ns(), ns;
    struct chain *chain = hit->chain;
    struct function_totals *totals;
    struct frame *frame;
    int above;

    if (!stack_pointer && chain->overflow) {
        chain->overflow -= 1;
        return;
    }
    above = frames_above(chain, function, stack_pointer);
    if (above < 0)
        return;
#pragma unroll
    for (int i = 0; i < MOST_LOST_IN_A_ROW; i++) {
        if (i < above) {
            count_loss(LOSS_FUNCTION_RETURNS);
            pop(chain);
        }
    }
    frame = &chain->frames[level(chain->depth - 1)];
    ns = now - frame->start_ns;
    totals = totals_of(hit);
    if (totals) {
        __sync_fetch_and_add(&totals->returns, 1);
        __sync_fetch_and_add(&totals->total_ns, ns);
        __sync_fetch_and_add(&totals->self_ns, ns - frame->children_ns);
        __sync_fetch_and_add(&totals->blocked_ns, blocked_so_far(hit) - frame->earlier_blocked_ns);
        add_to_histogram(totals->latency, ns);
    }
    pop(chain);
    tell_thread(hit);
    if (chain->depth)
        chain->frames[level(chain->depth - 1)].children_ns += ns;
    /* The handler has returned; NFS replies only after that. */
    if (chain->key.origin.protocol == PROTOCOL_LUSTRE && chain->depth == chain->serving.depth &&
        chain->serving.is_timed)
        forget_served_rpc(hit);
}

static __always_inline struct point *point_at(__u64 address)
{
    struct cached_point *cached = element(&cached_points, CACHE_PLACE(address));

    return cached && cached->address == address ? &cached->point
                                                : bpf_map_lookup_elem(&points, &address);
}

SEC("kprobe")
int on_kprobe(__u64 *registers)
{
    __u64 arguments[] = {ARGUMENT_REGISTERS(registers)};
    struct point *point = point_at(registers[ADDRESS_REGISTER]);
    struct hit hit;

    if (!point)
        count_loss(LOSS_FUNCTION_CALLS);
    if (!point || !begin_hit(&hit, HIT_KPROBE))
        return 0;
    if (point->hook)
        run_hook(&hit, point->hook, arguments);
    if (point->hook == HOOK_LUSTRE_HANDLE)
        hit.chain->serving.is_timed = point->function != 0;
    if (point->function)
        enter(&hit, *point, registers);
    return 0;
}

SEC("kretprobe")
int on_kretprobe(__u64 *registers)
{
    __u64 stack_pointer = registers[STACK_REGISTER] - RETURN_POPS_BYTES;
    struct hit hit;

    if (begin_hit(&hit, HIT_KRETPROBE))
        leave(&hit, 0, stack_pointer);
    return 0;
}

static __always_inline struct point patched_point(void)
{
    __u64 value = POINT_PLACEHOLDER;

    barrier_var(value);
    return (struct point){.function = value};
}

/* Never attached: the collector loads a copy of these two for each function. */
SEC("raw_tp")
int fentry_template(void)
{
    struct hit hit;

    if (begin_hit(&hit, HIT_FENTRY))
        enter(&hit, patched_point(), NULL);
    return 0;
}

SEC("raw_tp")
int fexit_template(void)
{
    struct hit hit;

    if (begin_hit(&hit, HIT_FEXIT))
        leave(&hit, patched_point().function, 0);
    return 0;
}

/* Attached for a moment, to see whether a stack still unwinds through a return probe. */
SEC("raw_tp/signal_generate")
int on_trial_signal(void *context)
{
    struct stack_trial *trial = element(&stack_trial, 0);
    struct stack *stack;
    __u32 last;

    if (!trial || trial->pid != process_id((void *)bpf_get_current_task()))
        return 0;
    stack = take_stack(context, STACK_OF_WAIT);
    last = stack ? stack->depth - 1 : MAX_FRAMES;
    barrier_var(last);
    if (stack && last < MAX_FRAMES)
        trial->outermost_frame = stack->frames[last];
    return 0;
}
