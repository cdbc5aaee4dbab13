/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Counts on-CPU samples by thread, syscall, kernel stack and user address. */
#pragma once

#include "stacks.bpf.h"
#include "threads.bpf.h"
#include "thunks.bpf.h"

/* A timer cannot interrupt the exit code, so the samples due there arrive just after it. */
static __always_inline bool follows_syscall(__u64 address)
{
    __u32 bytes = 0;

    bpf_probe_read_user(&bytes, sizeof(bytes), (void *)(address - sizeof(bytes)));
    return ENDS_IN_SYSCALL(bytes);
}

#define CALL_SITES 256

struct call_site {
    __u64 address;
    __u64 call;
};

MAP(call_sites, PERCPU_ARRAY, __u32, struct call_site, CALL_SITES);

/* Under --light, nothing but its address tells which syscall a sample came just after. A sample
 * inside that syscall has the same user address, and leaves the name here. */
static __always_inline void match_call_site(struct sample_key *key)
{
    __u32 hash = key->user_address * 0x9e3779b97f4a7c15ULL >> 32;
    struct call_site *site = element(&call_sites, hash % CALL_SITES);

    if (!site)
        return;
    if (key->place == PLACE_RETURN)
        key->call = site->address == key->user_address ? site->call : NO_CALL;
    else if (key->call != NO_CALL)
        *site = (struct call_site){key->user_address, key->call};
}

/* If the sample broke into an interrupt of an idle CPU. Only the samples can tell their time. */
static __always_inline __u32 idle_interrupt_slot(void *context, struct cpu *cpu)
{
    struct task_struct *task = (void *)current_task();
    struct thread *thread = thread_in(cpu->interrupts_slot);

    if (!settings.adopt_everything || !thread || bpf_get_current_pid_tgid() ||
        ((__u64 *)context)[STACK_REGISTER] - (__u64)BPF_CORE_READ(task, stack) < TASK_STACK_BYTES)
        return 0;
    thread->counters[CPU_NS] += settings.sample_period_ns;
    return cpu->interrupts_slot;
}

SEC("perf_event")
int on_sample(void *context)
{
    struct cpu *cpu = element(&cpus, 0);
    struct thread *thread;
    struct sample_key key = {.call = NO_CALL, .place = PLACE_USER};
    struct sampler_totals *totals = element(&sampler_totals, 0);
    __u64 zero = 0, *count, start_ns;
    struct stack *stack;
    __u32 generation;

    if (!cpu || !totals)
        return 0;
    /* An NMI can arrive in mid-switch, when the slot is rightly ahead of the current task. */
    thread = settings.samples_by_nmi && !LIGHTNESS(is_polled) ? thread_in(cpu->slot)
                                                              : running_thread(cpu);
    key.slot = thread ? cpu->slot : idle_interrupt_slot(context, cpu);
    thread = thread ?: thread_in(key.slot);
    if (!thread)
        return 0;
    generation = current_generation();
    if (thread->kind != THREAD_KERNEL)
        bpf_get_stack(context, &key.user_address, sizeof(key.user_address), BPF_F_USER_STACK);
    totals->samples += 1;
    start_ns = bpf_ktime_get_ns();
    stack = take_stack(context, STACK_OF_SAMPLE);
    if (!stack || stack->depth) {
        if (stack && stack->depth <= 2)
            guess_caller(context, stack);
        key.place = PLACE_KERNEL;
        key.call = call_or_rpc(thread);
        key.stack.callers = store_stack(OF_PAIR(sampled_stacks, generation), stack, thread, 1);
        key.stack.leaf = stack ? stack->frames[0] : 0;
        totals->unwinding_ns += bpf_ktime_get_ns() - start_ns;
    } else {
        /* Only here: in mid-switch, an NMI sees one task's slot and another's counters. */
        update_faults(thread);
        if (thread->user_regs && follows_syscall(key.user_address)) {
            key.place = PLACE_RETURN;
            key.call = thread->call;
        }
    }
    if (LIGHTNESS(has_windows))
        match_call_site(&key);
    count = find_or_add(OF_PAIR(samples, generation), &key, &zero);
    if (count)
        *count += 1;
    else
        count_loss(LOSS_SAMPLES);
    if (count && key.place == PLACE_KERNEL)
        count_thunk_sample(context, &key, generation);
    return 0;
}
