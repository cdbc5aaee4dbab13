/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Stands in for the scheduler probes: reads the kernel's own totals for each thread once a slice,
 * and as it exits. Where a thread is blocked just then stands for its waits since the last time. */
#pragma once

#include "stacks.bpf.h"
#include "threads.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct bpf_iter__task {
    struct task_struct *task;
};
#pragma clang attribute pop

/* Returns the part of its life that the kernel has not booked yet, which is up to a tick. */
static __always_inline __u64 poll(struct thread *thread, struct task_struct *task, bool is_blocked)
{
    struct kernel_totals totals = totals_in((void *)task);
    __u64 *counters = thread->counters, now = bpf_ktime_get_ns(), booked_ns, rest_ns;
    __u32 sleeps;

    if (thread->state != STATE_POLLED) {
        enter_state(thread, STATE_POLLED, now);
        begin_polling(thread, task);
        totals = totals_in((void *)task);
    }
    sleeps = totals.voluntary_switches - thread->earlier.voluntary_switches -
             (__u32)counters[VOLUNTARY_SWITCHES];
    counters[VOLUNTARY_SWITCHES] += sleeps;
    counters[WAKEUPS] += sleeps;
    counters[INVOLUNTARY_SWITCHES] +=
        (__u32)(totals.involuntary_switches - thread->earlier.involuntary_switches -
                counters[INVOLUNTARY_SWITCHES]);
    counters[CPU_NS] = totals.cpu_ns - thread->earlier.cpu_ns;
    counters[RUNNABLE_NS] = totals.runnable_ns - thread->earlier.runnable_ns;
    counters[MINOR_FAULTS] = BPF_CORE_READ(task, min_flt) - thread->earlier_minor_faults;
    counters[MAJOR_FAULTS] = BPF_CORE_READ(task, maj_flt) - thread->earlier_major_faults;
    booked_ns = thread->start_ns + counters[CPU_NS] + counters[RUNNABLE_NS] + counters[BLOCKED_NS];
    rest_ns = now > booked_ns ? now - booked_ns : 0;
    if (sleeps || is_blocked || thread->was_blocked) {
        counters[BLOCKED_NS] += rest_ns;
        thread->unfiled_ns += rest_ns;
        rest_ns = 0;
    }
    if (sleeps)
        thread->wait_stack = 0;
    thread->was_blocked = is_blocked;
    thread->since_ns = now;
    return rest_ns;
}

static __always_inline void file_waits(struct thread *thread, __u32 slot)
{
    struct wait_key key = {.stack = thread->wait_stack, .slot = slot, .call = thread->wait_call};
    struct wait_totals zero = {}, *totals;

    totals = find_or_add(OF_PAIR(waits, current_generation()), &key, &zero);
    if (totals) {
        totals->count += 1;
        totals->blocked_ns += thread->unfiled_ns;
    } else {
        count_loss(LOSS_WAITS);
    }
    thread->unfiled_ns = 0;
}

static __always_inline void see_where_it_waits(struct thread *thread, struct task_struct *task)
{
    struct stack *stack = element(&scratch_stacks, STACK_OF_WAIT);
    int bytes = stack ? bpf_get_task_stack(task, stack->frames, sizeof(stack->frames), 0) : -1;

    thread->wait_call = saved_call(thread, BPF_CORE_READ(task, COMPAT_FIELD) & COMPAT_BIT);
    thread->wait_stack = store_stack(OF_PAIR(waiting_stacks, current_generation()),
                                     measure_stack(stack, bytes), thread, 0);
}

SEC("iter/task")
int on_poll(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread *thread;
    __u64 address = 0;
    bool is_blocked;
    __u32 slot;

    if (!task || BPF_CORE_READ(task, flags) & PF_EXITING)
        return 0;
    bpf_probe_read_kernel(&address, sizeof(address), &task); /* as a number, for the verifier */
    slot = slot_of(address) ?: adopt(task);
    thread = thread_in(slot);
    if (!thread)
        return 0;
    is_blocked = state_of(task) != TASK_RUNNING;
    poll(thread, task, is_blocked);
    if (!is_blocked || thread->kind != THREAD_WORKLOAD)
        return 0;
    if (!thread->wait_stack)
        see_where_it_waits(thread, task);
    file_waits(thread, slot);
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_polled_exit(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)context->args[0];
    struct thread *thread = thread_in(slot_of(context->args[0]));

    if (!thread)
        return 0;
    thread->counters[CPU_NS] += poll(thread, task, false);
    stop_following(thread);
    barrier();
    thread->state = STATE_DEAD;
    return 0;
}
