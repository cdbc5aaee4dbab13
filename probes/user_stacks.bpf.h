/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Hands the collector the user stack of some syscalls, each with the number that it stands for. */
#pragma once

#include "maps.bpf.h"

#define LARGEST_SHIFT 20
#define STACKS_PER_STEP 8
/* These are in periods of the sampler. */
#define SHORTEST_STEP 5
#define LONGEST_STEP 14
#define ALWAYS_TAKEN 4

struct pace {
    __u64 step_start_ns;
    __u32 taken;
    __u32 shift; /* one call in 2 to this power is taken */
};

MAP(paces, PERCPU_ARRAY, __u32, struct pace, MAX_CALLS);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16);
} user_stacks SEC(".maps");

static __always_inline void adjust_pace(struct pace *pace, __u64 now)
{
    __u64 periods = (now - pace->step_start_ns) / settings.sample_period_ns;

    if (++pace->taken < STACKS_PER_STEP && periods <= LONGEST_STEP)
        return;
    if (periods > 8 * LONGEST_STEP)
        pace->shift /= 2;
    else if (periods > LONGEST_STEP && pace->shift)
        pace->shift -= 1;
    else if (periods < SHORTEST_STEP && pace->shift < LARGEST_SHIFT)
        pace->shift += 1;
    pace->step_start_ns = now;
    pace->taken = 0;
}

/* By chance rather than by a timer, so that cheap calls are counted as fairly as dear ones. Each
 * syscall has its own odds, which keep its stacks about as frequent as the samples. */
static __always_inline void choose_for_stack(struct cpu *cpu, struct thread *thread)
{
    struct pace *pace = element(&paces, thread->call);

    thread->stack_weight = 0;
    if (!pace || next_random(cpu) >= 1ULL << (32 - pace->shift))
        return;
    thread->stack_weight = 1 << pace->shift;
    thread->stack_start_ns = bpf_ktime_get_ns();
    adjust_pace(pace, thread->stack_start_ns);
}

/* A page may be missing because it was never touched. Two in a row are the end of the stack. */
static __always_inline void copy_stack(struct user_stack *stack)
{
    __u64 base = stack->registers[USER_SP] & -(__u64)USER_PAGE_BYTES;
    __u32 pages = 0;

#pragma unroll
    for (int page = 0; page < USER_PAGES; page++) {
        if (!bpf_probe_read_user(stack->memory + page * USER_PAGE_BYTES, USER_PAGE_BYTES,
                                 (void *)(base + page * USER_PAGE_BYTES)))
            pages = page + 1;
        else if ((int)pages < page)
            break;
    }
    stack->bytes = pages * USER_PAGE_BYTES;
}

static __always_inline void send_user_stack(struct thread *thread, __u32 slot, __u64 bytes)
{
    static const int words[USER_REGISTERS] = {USER_REGISTER_WORDS};
    __u32 weight = thread->stack_weight;
    struct user_stack *stack;
    __u64 now, off_cpu_ns;
    bool is_filling;

    if (!weight && !thread->call_left_cpu)
        return;
    now = bpf_ktime_get_ns();
    off_cpu_ns = thread->call_left_cpu ? now - thread->call_start_ns : 0;
    if (off_cpu_ns >= (__u64)ALWAYS_TAKEN * settings.sample_period_ns)
        weight = 1;
    if (!weight)
        return;
    stack = bpf_ringbuf_reserve(&user_stacks, sizeof(*stack), 0);
    if (!stack) {
        count_loss(LOSS_USER_STACKS);
        return;
    }
    stack->ns = thread->stack_weight ? now - thread->stack_start_ns : off_cpu_ns;
    stack->moved_bytes = bytes;
    stack->weight = weight;
    stack->slot = slot;
    stack->pid = thread->pid;
    stack->call = thread->call;
    stack->generation = current_generation();
#pragma unroll
    for (int i = 0; i < USER_REGISTERS; i++)
        bpf_probe_read_kernel(&stack->registers[i], 8, (__u64 *)thread->user_regs + words[i]);
    copy_stack(stack);
    is_filling = 4 * bpf_ringbuf_query(&user_stacks, BPF_RB_AVAIL_DATA) >
                 bpf_ringbuf_query(&user_stacks, BPF_RB_RING_SIZE);
    bpf_ringbuf_submit(stack, is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
