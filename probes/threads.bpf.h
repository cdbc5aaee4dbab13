/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Decides which tasks are followed, and gives each a slot. */
#pragma once

#include "kernel_totals.bpf.h"

static __always_inline __u32 slot_of(__u64 task)
{
    __u32 *cached = element(&cached_slots, CACHE_PLACE(task)), *slot;
    __u32 guess = cached ? *cached : 0;
    struct thread *thread = thread_in(guess);

    if (thread && thread->task == task)
        return guess;
    slot = bpf_map_lookup_elem(&slots, &task);
    if (!slot || !cached)
        return 0;
    *cached = *slot;
    return *slot;
}

static __always_inline void stop_following(struct thread *thread)
{
    __u64 task = thread->task;

    thread->task = 0;
    bpf_map_delete_elem(&slots, &task);
}

static __always_inline __u32 process_id(struct task_struct *task)
{
    return id_in_namespace(BPF_CORE_READ(task, group_leader), settings.pid_namespace);
}

static __always_inline bool is_root(struct task_struct *task)
{
    __u32 pid = process_id(task), *owner = bpf_map_lookup_elem(&roots, &pid);

    return owner && (!*owner || *owner == BPF_CORE_READ(task, cred, uid.val));
}

/* Where no syscall probe says so. The offset is the same for every task. */
static __always_inline __u64 saved_registers(struct task_struct *task)
{
    __u64 offset = LIGHTNESS(registers_offset);

    return offset ? (__u64)BPF_CORE_READ(task, stack) + offset : 0;
}

/* Returns the task's new slot, which the collector has zeroed, or 0 when none is free. */
static __always_inline __u32 follow(struct task_struct *task, enum thread_kind kind,
                                    enum thread_state state)
{
    struct thread *thread = NULL;
    __u32 slot = 0;

    if (!bpf_map_pop_elem(&free_slots, &slot))
        thread = element(&threads, slot);
    if (!thread) {
        count_loss(LOSS_THREADS);
        return 0;
    }
    thread->start_ns = thread->since_ns = bpf_ktime_get_ns();
    thread->pid = process_id(task);
    thread->tid = id_in_namespace(task, settings.pid_namespace);
    thread->kind = kind;
    thread->task = (__u64)task;
    if (settings.may_lighten && kind != THREAD_KERNEL)
        thread->user_regs = saved_registers(task);
    thread->earlier_minor_faults = BPF_CORE_READ(task, min_flt);
    thread->earlier_major_faults = BPF_CORE_READ(task, maj_flt);
    BPF_CORE_READ_STR_INTO(&thread->name, task, comm);
    if (settings.may_poll && LIGHTNESS(is_polled)) {
        begin_polling(thread, task);
        state = STATE_POLLED;
    }
    barrier();
    thread->state = state;
    if (bpf_map_update_elem(&slots, &task, &slot, BPF_ANY)) {
        thread->task = 0;
        thread->state = STATE_DEAD;
        count_loss(LOSS_THREADS);
        return 0;
    }
    return slot;
}

/* Picks up a task that was not started by a followed one, as it first takes a CPU. */
static __always_inline __u32 adopt(struct task_struct *task)
{
    enum thread_kind kind = THREAD_OTHER;

    if (!settings.adopt_running_roots && !settings.adopt_kernel_threads)
        return 0;
    if (!BPF_CORE_READ(task, pid)) /* the idle task */
        return 0;
    if (BPF_CORE_READ(task, flags) & PF_KTHREAD) {
        if (!settings.adopt_kernel_threads)
            return 0;
        kind = THREAD_KERNEL;
    } else if (settings.adopt_running_roots && is_root(task)) {
        kind = THREAD_WORKLOAD;
    } else if (!settings.adopt_everything) {
        return 0;
    }
    return follow(task, kind, STATE_RUNNABLE);
}

/* A server does much of its networking in interrupts that find the CPU idle. Each CPU has a
 * stand-in thread for them. */
static __always_inline void follow_interrupts(struct cpu *cpu)
{
    struct thread *thread;
    __u32 slot = 0;

    if (bpf_map_pop_elem(&free_slots, &slot) || !(thread = element(&threads, slot)))
        return;
    __builtin_memcpy(thread->name, "[interrupts]", sizeof("[interrupts]"));
    thread->start_ns = thread->since_ns = bpf_ktime_get_ns();
    thread->kind = THREAD_KERNEL;
    barrier();
    thread->state = STATE_BLOCKED;
    cpu->interrupts_slot = slot;
}

static __always_inline void enter_state(struct thread *thread, enum thread_state state, __u64 now)
{
    __u64 spent_ns = now > thread->since_ns ? now - thread->since_ns : 0;

    /* In this order, a reader in between sees too little and catches up in the next slice. */
    thread->since_ns = now;
    barrier();
    if (thread->state == STATE_RUNNING)
        thread->counters[CPU_NS] += spent_ns;
    else if (thread->state == STATE_BLOCKED)
        thread->counters[BLOCKED_NS] += spent_ns;
    else
        thread->counters[RUNNABLE_NS] += spent_ns;
    barrier();
    thread->state = state;
}

/* The running thread, if it is followed. Some kernels leave out a sched_switch event now and then,
 * and every syscall until the next one would be lost if the cached slot were simply believed. */
static __always_inline struct thread *thread_of_current(struct cpu *cpu, __u64 task)
{
    struct thread *thread;

    if (!cpu)
        return NULL;
    /* With no probe on switches, a dead task's address could be taken for its successor's. */
    if (cpu->task == task && !LIGHTNESS(is_polled))
        return thread_in(cpu->slot);
    cpu->task = task;
    cpu->slot = slot_of(bpf_get_current_task());
    thread = thread_in(cpu->slot);
    if (thread && thread->state != STATE_RUNNING && !LIGHTNESS(is_polled)) {
        count_loss(LOSS_SWITCHES);
        enter_state(thread, STATE_RUNNING, bpf_ktime_get_ns());
    }
    return thread;
}

static __always_inline struct thread *running_thread(struct cpu *cpu)
{
    return thread_of_current(cpu, current_task());
}

static __always_inline void update_faults(struct thread *running)
{
    __u64 task = current_task();

    running->counters[MINOR_FAULTS] = OF_CURRENT(task, min_flt) - running->earlier_minor_faults;
    running->counters[MAJOR_FAULTS] = OF_CURRENT(task, maj_flt) - running->earlier_major_faults;
}

/* Unlike sched_process_fork, this also sees io_uring's workers. */
SEC("raw_tp/task_newtask")
int on_new_task(struct bpf_raw_tracepoint_args *context)
{
    struct thread *parent = running_thread(element(&cpus, 0));

    if (parent && parent->kind != THREAD_KERNEL)
        follow((void *)context->args[0], parent->kind, STATE_RUNNABLE);
    return 0;
}

/* An exec renames the task, so this is where a waiting root starts to be followed. */
SEC("raw_tp/task_rename")
int on_rename(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)context->args[0];
    struct cpu *cpu = element(&cpus, 0);
    __u32 slot = slot_of(context->args[0]);
    struct thread *thread;

    if (!slot && cpu && (__u64)task == current_task() && is_root(task)) {
        slot = follow(task, THREAD_WORKLOAD, STATE_RUNNING);
        cpu->task = 0; /* so that the slot is looked up again */
    }
    thread = thread_in(slot);
    if (!thread)
        return 0;
    __builtin_memset(thread->name, 0, sizeof(thread->name));
    bpf_probe_read_kernel_str(thread->name, sizeof(thread->name), (void *)context->args[1]);
    thread->tid = id_in_namespace(task, settings.pid_namespace);
    return 0;
}
