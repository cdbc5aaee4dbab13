/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Follows a job whose ranks are started by sshd, slurmstepd or an MPI daemon. */
#pragma once

#include "threads.bpf.h"

/* Slurm nests a task up to three deep in its job, and a container may add more. */
#define CGROUP_LEVELS 8

static __always_inline struct cgroup *cgroup_of(struct task_struct *task)
{
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    struct cgroup_subsys_state *freezer = NULL;

    if (settings.job.cgroup_version == 2)
        return BPF_CORE_READ(set, dfl_cgrp);
    /* In version 1, Slurm tracks a job's processes with the freezer. */
    if (bpf_core_enum_value_exists(enum cgroup_subsys_id, freezer_cgrp_id))
        bpf_probe_read_kernel(&freezer, sizeof(freezer),
                              (char *)set + bpf_core_field_offset(set->subsys) +
                                  sizeof(freezer) *
                                      bpf_core_enum_value(enum cgroup_subsys_id, freezer_cgrp_id));
    return BPF_CORE_READ(freezer, cgroup);
}

/* By name, which unlike an id needs no cgroup mount, and is stored alike in every kernel. */
static __always_inline bool is_in_job_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = cgroup_of(task);

#pragma unroll
    for (int level = 0; level < CGROUP_LEVELS; level++) {
        __u64 name[CGROUP_NAME_WORDS] = {}, difference = 0;

        bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(cgroup, kn, name));
#pragma unroll
        for (int word = 0; word < CGROUP_NAME_WORDS; word++)
            difference |= name[word] ^ settings.job.cgroup_name[word];
        if (!difference)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)context->args[0];
    struct cpu *cpu = element(&cpus, 0);

    /* A process outside the collector's pid namespace belongs to another node or container. */
    if (!cpu || slot_of(context->args[0]) ||
        BPF_CORE_READ(task, cred, uid.val) != settings.job.uid || !process_id(task))
        return 0;
    if (settings.job.cgroup_version && !is_in_job_cgroup(task))
        return 0;
    follow(task, THREAD_WORKLOAD, STATE_RUNNING);
    cpu->task = 0; /* so that the slot is looked up again */
    return 0;
}
