/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* The few kernel fields that the probes read. libbpf finds their offsets in the kernel's BTF. */
#pragma once

#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define TASK_RUNNING 0
#define TASK_DEAD 0x80
#define TASK_STACK_BYTES 16384 /* at least */
#define MAX_ERRNO 4095
#define MAX_PID_LEVELS 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct thread_info {
    unsigned long flags;
    __u32 status;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t uid;
};

struct kernfs_node {
    const char *name;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

enum cgroup_subsys_id {
    freezer_cgrp_id,
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    void *stack;
    unsigned int flags;
    int pid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    unsigned long min_flt;
    unsigned long maj_flt;
    const struct cred *cred;
    struct css_set *cgroups;
    char comm[16];
};

/* Linux 5.14 renamed `state` to `__state`. */
struct task_struct___old {
    long state;
};

struct pt_regs {
    unsigned long orig_ax; /* x86-64 */
    int syscallno;         /* arm64 */
};
#pragma clang attribute pop

/* The task's id as the given pid namespace sees it, or 0 if it is invisible there. */
static __always_inline __u32 id_in_namespace(struct task_struct *task, __u32 namespace)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);
    char *numbers = (char *)pid + bpf_core_field_offset(pid->numbers);

#pragma unroll
    for (__u32 level = 0; level < MAX_PID_LEVELS; level++) {
        struct upid *upid = (void *)(numbers + level * bpf_core_type_size(struct upid));

        if (level > deepest)
            break;
        if (BPF_CORE_READ(upid, ns, ns.inum) == namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}
