/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Counts every syscall. Times the slow ones, those that leave the CPU, and a share of the rest. */
#pragma once

#include "threads.bpf.h"
#include "user_stacks.bpf.h"

/* Below this, two clock readings are a noticeable part of the call. */
#define CHEAP_CALL_NS 20000
#define CALLS_ALWAYS_TIMED 32

static __always_inline __u32 latency_bin(__u64 ns)
{
    __u32 bin = 0;

    if (ns >> LATENCY_BINS)
        return LATENCY_BINS - 1;
#pragma unroll
    for (int shift = LATENCY_BINS / 2; shift; shift /= 2) {
        if (ns >> shift) {
            ns >>= shift;
            bin += shift;
        }
    }
    return bin;
}

static __always_inline __u8 call_kind(__u32 call)
{
    barrier_var(call); /* keeps the mask, which the verifier needs */
    return settings.call_kinds[call & (MAX_CALLS - 1)];
}

static __always_inline __u32 row_of_call(__u32 call)
{
    struct call_rows *rows = element(&call_rows, 0);
    __u32 row;

    barrier_var(call);
    call &= MAX_CALLS - 1;
    if (!rows)
        return 0;
    if (rows->of_call[call])
        return rows->of_call[call];
    if (bpf_map_pop_elem(&free_call_rows, &row)) {
        count_loss(LOSS_SYSCALLS);
        return 0;
    }
    rows->call_in[row & (MAX_CALLS - 1)] = call + 1;
    rows->of_call[call] = row;
    return row;
}

/* A rare long wait inside a usually cheap call must not depend on the luck of thinning. */
static __always_inline void time_rest_of_call(struct thread *thread, __u64 now)
{
    if (!thread->in_call || thread->call_left_cpu)
        return;
    thread->call_early_ns = thread->call_weight ? now - thread->call_start_ns : 0;
    thread->call_start_ns = now;
    thread->call_left_cpu = true;
}

static __always_inline void add_latency(struct call_totals *totals, struct thread *thread)
{
    __u64 ns = bpf_ktime_get_ns() - thread->call_start_ns;
    __u32 weight = thread->call_weight, bin;

    if (thread->call_left_cpu) {
        totals->total_ns += ns + thread->call_early_ns * weight;
        ns += thread->call_early_ns;
        weight = 1;
    } else {
        totals->total_ns += ns * weight;
        totals->typical_ns = (7 * totals->typical_ns + ns) / 8;
    }
    totals->timed += 1;
    bin = latency_bin(ns);
    barrier_var(bin);
    totals->latency[bin & (LATENCY_BINS - 1)] += weight;
}

static __always_inline struct call_totals *count_call(struct thread *thread, __u16 call)
{
    struct call_totals *totals = element(&calls, thread->call_row = row_of_call(call));

    if (!totals)
        return NULL;
    totals->count += 1;
    thread->counters[SYSCALLS] += 1;
    if (call_kind(call) != CALL_OTHER)
        thread->counters[IO_CALLS] += 1;
    return totals;
}

/* Stands in for the next two under --light. */
SEC("raw_tp/sys_enter")
int on_sys_count(struct bpf_raw_tracepoint_args *context)
{
    struct lightness *state = element(&lightness, 0);
    struct thread *thread;

    if (!state || !state->window_is_open)
        return 0;
    if (!state->registers_offset) {
        struct task_struct *task = (void *)bpf_get_current_task();

        state->registers_offset = context->args[0] - (__u64)BPF_CORE_READ(task, stack);
    }
    thread = running_thread(element(&cpus, 0));
    if (thread)
        count_call(thread, call_index(context->args[1], CURRENT(COMPAT_FIELD) & COMPAT_BIT));
    return 0;
}

SEC("raw_tp/sys_enter")
int on_sys_enter(struct bpf_raw_tracepoint_args *context)
{
    struct cpu *cpu = element(&cpus, 0);
    __u64 task = current_task();
    struct thread *thread = thread_of_current(cpu, task);
    struct call_totals *totals;
    __u16 call;

    if (!thread)
        return 0;
    call = call_index(context->args[1], OF_CURRENT(task, COMPAT_FIELD) & COMPAT_BIT);
    totals = count_call(thread, call);
    if (!totals)
        return 0;
    if (thread->in_call)
        count_loss(LOSS_SYSCALL_EXITS);
    thread->user_regs = context->args[0];
    thread->call = call;
    thread->call_left_cpu = false;
    if (totals->count <= CALLS_ALWAYS_TIMED || totals->typical_ns >= CHEAP_CALL_NS)
        thread->call_weight = 1;
    else
        thread->call_weight = chosen_by_thinning(cpu, THINNING) ? THINNING : 0;
    if (thread->call_weight)
        thread->call_start_ns = bpf_ktime_get_ns();
    if (settings.takes_user_stacks)
        choose_for_stack(cpu, thread);
    thread->in_call = true;
    return 0;
}

SEC("raw_tp/sys_exit")
int on_sys_exit(struct bpf_raw_tracepoint_args *context)
{
    struct cpu *cpu = element(&cpus, 0);
    struct thread *thread = running_thread(cpu);
    long result = context->args[1];
    struct call_totals *totals;
    bool timed, failed, moved_data;

    /* A new child returns from a fork that it never entered. */
    if (!thread || !thread->in_call)
        return 0;
    thread->in_call = false;
    if (thread->call >= CALLS_PER_ABI)
        result = (int)result;
    timed = thread->call_weight || thread->call_left_cpu;
    failed = result < 0 && result >= -MAX_ERRNO;
    moved_data = result > 0 && call_kind(thread->call) == CALL_DATA;
    if ((timed || failed || moved_data) && (totals = element(&calls, thread->call_row))) {
        if (timed)
            add_latency(totals, thread);
        if (failed)
            totals->errors += 1;
        if (moved_data)
            totals->bytes += result;
    }
    if (settings.takes_user_stacks)
        send_user_stack(thread, cpu->slot, moved_data ? result : 0);
    return 0;
}
