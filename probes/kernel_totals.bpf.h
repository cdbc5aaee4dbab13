/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* The kernel's own account of a task's time and switches. Only polled threads use it. */
#pragma once

#include "maps.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct sched_entity {
    __u64 sum_exec_runtime;
};

struct sched_info {
    unsigned long long run_delay;
};

struct task_struct___polled {
    struct sched_entity se;
    struct sched_info sched_info;
    unsigned long nvcsw, nivcsw;
};
#pragma clang attribute pop

struct kernel_totals {
    __u64 cpu_ns, runnable_ns;
    __u32 voluntary_switches, involuntary_switches;
};

static __always_inline struct kernel_totals totals_in(struct task_struct___polled *task)
{
    return (struct kernel_totals){
        BPF_CORE_READ(task, se.sum_exec_runtime),
        BPF_CORE_READ(task, sched_info.run_delay),
        BPF_CORE_READ(task, nvcsw),
        BPF_CORE_READ(task, nivcsw),
    };
}

static __always_inline void begin_polling(struct thread *thread, struct task_struct *task)
{
    struct kernel_totals totals = totals_in((void *)task);
    const __u64 *counters = thread->counters;

    thread->earlier.cpu_ns = totals.cpu_ns - counters[CPU_NS];
    thread->earlier.runnable_ns = totals.runnable_ns - counters[RUNNABLE_NS];
    thread->earlier.voluntary_switches = totals.voluntary_switches - counters[VOLUNTARY_SWITCHES];
    thread->earlier.involuntary_switches =
        totals.involuntary_switches - counters[INVOLUNTARY_SWITCHES];
}
