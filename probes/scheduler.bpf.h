/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Splits each thread's life into on-CPU, blocked and runnable time, and says where it blocked. */
#pragma once

#include "stacks.bpf.h"
#include "syscalls.bpf.h"
#include "threads.bpf.h"

/* A process that blocks more often than this has only a share of its stacks unwound. */
#define FREQUENT_BLOCK_NS 400000

static __always_inline bool blocks_often(struct thread *thread, __u64 now)
{
    __u64 interval_ns = now - thread->last_block_ns;

    if (interval_ns > 8 * FREQUENT_BLOCK_NS)
        interval_ns = 8 * FREQUENT_BLOCK_NS;
    if (!thread->last_block_ns)
        thread->block_interval_ns = interval_ns;
    thread->last_block_ns = now;
    thread->block_interval_ns = (3 * thread->block_interval_ns + interval_ns) / 4;
    return thread->block_interval_ns < FREQUENT_BLOCK_NS;
}

static __always_inline void begin_wait(void *context, struct cpu *cpu, struct thread *thread,
                                       __u64 now)
{
    bool is_kernels = thread->kind == THREAD_KERNEL;

    thread->wait_stack = thread->waker = 0;
    /* Several kernel threads wake and go idle again for every RPC, and that is no wait. */
    if (is_kernels && !thread->in_probed_call && !thread->served_rpc) {
        thread->wait_kind = WAIT_IDLE;
        return;
    }
    thread->wait_kind = !is_kernels && blocks_often(thread, now) ? WAIT_THINNED : WAIT_WITH_STACK;
    thread->wait_call = call_or_rpc(thread);
    if (thread->wait_kind == WAIT_WITH_STACK || chosen_by_thinning(cpu, FREQUENT_WAIT_THINNING))
        thread->wait_stack = store_stack(OF_PAIR(waiting_stacks, current_generation()),
                                         take_stack(context, STACK_OF_WAIT), thread, 0);
}

static __always_inline void file_wait(struct thread *thread, __u32 slot, __u64 now)
{
    struct wait_key key = {
        .stack = thread->wait_stack,
        .slot = slot,
        .call = thread->wait_call,
        .thinned = thread->wait_kind == WAIT_THINNED,
    };
    struct wait_totals zero = {}, *totals;
    __u64 ns = now > thread->since_ns ? now - thread->since_ns : 0;

    totals = find_or_add(OF_PAIR(waits, current_generation()), &key, &zero);
    if (totals) {
        totals->count += 1;
        totals->blocked_ns += ns;
        totals->woken_ns += thread->waker ? ns : 0;
        if (thread->waker && ns > totals->longest_ns) {
            totals->longest_ns = ns;
            totals->waker = thread->waker;
        }
    } else {
        count_loss(LOSS_WAITS);
    }
}

static __always_inline void end_wait(struct thread *thread, __u32 slot, __u64 now)
{
    if (thread->wait_kind != WAIT_IDLE)
        file_wait(thread, slot, now);
    thread->counters[WAKEUPS] += 1;
    thread->woken_ns = now;
    enter_state(thread, STATE_RUNNABLE, now);
}

static __always_inline void switch_out(struct bpf_raw_tracepoint_args *context, struct cpu *cpu,
                                       struct thread *thread, __u64 now)
{
    bool preempted = (__u8)context->args[0];
    __u32 state = preempted ? TASK_RUNNING : current_state();

    if (thread->kind != THREAD_KERNEL)
        update_faults(thread);
    time_rest_of_call(thread, now);
    if (state == TASK_RUNNING) {
        thread->counters[INVOLUNTARY_SWITCHES] += 1;
        enter_state(thread, STATE_RUNNABLE, now);
    } else if (state & TASK_DEAD) {
        stop_following(thread);
        enter_state(thread, STATE_DEAD, now);
    } else {
        thread->counters[VOLUNTARY_SWITCHES] += 1;
        begin_wait(context, cpu, thread, now);
        enter_state(thread, STATE_BLOCKED, now);
    }
}

/* A server goes idle between most RPCs, which need not cost a search each time. */
static __always_inline __u32 slot_of_next(struct cpu *cpu, __u64 next)
{
    struct task_struct *task = (void *)next;
    __u32 slot = next == cpu->idle_task ? 0 : slot_of(next) ?: adopt(task);

    if (!slot && !cpu->idle_task && !BPF_CORE_READ(task, pid))
        cpu->idle_task = next;
    return slot;
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    struct cpu *cpu = element(&cpus, 0);
    struct thread *previous, *next;
    __u32 previous_slot;
    __u64 now;

    if (!cpu)
        return 0;
    if (settings.adopt_everything && !cpu->interrupts_slot)
        follow_interrupts(cpu);
    previous = running_thread(cpu);
    previous_slot = cpu->slot;
    cpu->task = context->args[2];
    cpu->slot = slot_of_next(cpu, context->args[2]);
    next = thread_in(cpu->slot);
    now = previous_slot | cpu->slot ? bpf_ktime_get_ns() : 0;
    if (previous)
        switch_out(context, cpu, previous, now);
    if (next) {
        /* It never slept: a signal, or a waker that came as it was leaving, kept it runnable. */
        if (next->state == STATE_BLOCKED)
            end_wait(next, cpu->slot, next->since_ns);
        else if (next->state == STATE_RUNNING)
            count_loss(LOSS_SWITCHES); /* it was not seen to leave its CPU */
        enter_state(next, STATE_RUNNING, now);
    }
    return 0;
}

/* An interrupt wakes tasks on behalf of no thread. It either came from user space, or runs on a
 * stack of its own, where the tracepoint's arguments then lie. */
static __always_inline bool is_in_interrupt(void *context, struct thread *running)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    __u64 here = 0;

    if (running->kind != THREAD_KERNEL && entering_call(running) == NO_CALL)
        return true;
    bpf_probe_read_kernel(&here, sizeof(here), &context); /* as a number, for the verifier */
    return here - (__u64)BPF_CORE_READ(task, stack) >= TASK_STACK_BYTES;
}

/* Unlike sched_wakeup, this always runs in the waker. */
SEC("raw_tp/sched_waking")
int on_waking(struct bpf_raw_tracepoint_args *context)
{
    __u32 slot = slot_of(context->args[0]);
    struct thread *sleeper = thread_in(slot), *waker;
    struct cpu *cpu;

    if (!sleeper || sleeper->state != STATE_BLOCKED)
        return 0;
    if (sleeper->kind == THREAD_WORKLOAD && sleeper->wait_stack) {
        cpu = element(&cpus, 0);
        waker = running_thread(cpu);
        if (waker && !is_in_interrupt(context, waker))
            sleeper->waker = cpu->slot;
    }
    end_wait(sleeper, slot, bpf_ktime_get_ns());
    return 0;
}
