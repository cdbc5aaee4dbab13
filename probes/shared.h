/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* The structs and limits that the BPF programs and the collector both use. */
#pragma once

#include <linux/types.h>

#define MAX_THREADS 32768
#define MAX_FRAMES 127
#define NAME_BYTES 16
#define LATENCY_BINS 32

/* A call is a syscall number in an ABI. Numbers past the table share its last entry. */
#define CALLS_PER_ABI 512
#define MAX_CALLS (2 * CALLS_PER_ABI)
#define NO_CALL 0xffff
/* In place of a call, a server's thread has the RPC that it handles. Lustre's version is 0. */
#define SERVED_RPC 0x8000
#define SERVED_VERSION_SHIFT 12
#define SERVED_OPCODE_MASK 0xfff

/* Cheap events are all counted, but only one in this many is timed or has its stack taken. */
#define THINNING 16
/* For threads that block so often that this still leaves over 50 stacks a second. */
#define FREQUENT_WAIT_THINNING 48

/* A place in a direct-mapped cache, which saves most lookups in a hash map. */
#define CACHE_BITS 12
#define CACHE_PLACE(address) ((__u32)(0x9e3779b97f4a7c15ULL * (address) >> (64 - CACHE_BITS)))

enum call_kind {
    CALL_OTHER,
    CALL_META,
    CALL_DATA,
};

#define CGROUP_NAME_WORDS 4

/* A job is what one user starts, and with a `cgroup_version` only what starts in that cgroup. */
struct job {
    __u64 cgroup_name[CGROUP_NAME_WORDS];
    __u32 uid;
    __u8 is_followed;
    __u8 cgroup_version;
    __u8 padding[2];
};

/* Fixed before loading, so the verifier drops whatever is switched off. */
struct settings {
    __u32 pid_namespace; /* inode of the namespace that pids are given and reported in */
    __u8 has_task_btf;
    __u8 samples_by_nmi;
    __u8 adopt_running_roots;
    __u8 adopt_kernel_threads;
    __u8 adopt_everything;
    __u8 may_lighten; /* see struct lightness */
    __u8 may_poll;
    __u8 takes_user_stacks;
    __u32 sample_period_ns;
    struct job job;
    __u8 call_kinds[MAX_CALLS];
};

/* Where tracing is light, syscalls are counted only in brief windows, and no probe sees the others.
 * Threads may then be polled too, in place of the scheduler probes. */
struct lightness {
    __u64 registers_offset; /* of a task's saved registers, from the start of its stack */
    __u8 has_windows;
    __u8 window_is_open;
    __u8 is_polled;
    __u8 padding[5];
};

enum loss {
    LOSS_THREADS,
    LOSS_SAMPLES,
    LOSS_WAITS,
    LOSS_STACKS,
    LOSS_CUT_STACKS,
    LOSS_SYSCALLS,
    LOSS_SYSCALL_EXITS,
    LOSS_SWITCHES,
    LOSS_THUNK_SAMPLES,
    LOSS_USER_STACKS,
    LOSS_FUNCTION_CALLS,
    LOSS_FUNCTION_RETURNS,
    LOSS_DEEP_CALLS,
    LOSS_RPCS,
    LOSS_RPC_MESSAGES,
    LOSS_RPC_ARRIVALS,
    LOSS_KINDS,
};

struct losses {
    __u64 counts[LOSS_KINDS];
};

enum thread_kind {
    THREAD_WORKLOAD,
    THREAD_KERNEL,
    THREAD_OTHER,
};

enum thread_state {
    STATE_UNUSED,
    STATE_RUNNING,
    STATE_BLOCKED,
    STATE_RUNNABLE,
    STATE_DEAD,
    STATE_POLLED,
};

enum wait_kind {
    WAIT_WITH_STACK,
    WAIT_THINNED,
    WAIT_IDLE,
};

/* In the order that they are streamed. */
enum thread_counter {
    CPU_NS,
    BLOCKED_NS,
    RUNNABLE_NS,
    SYSCALLS,
    IO_CALLS,
    MINOR_FAULTS,
    MAJOR_FAULTS,
    VOLUNTARY_SWITCHES,
    INVOLUNTARY_SWITCHES,
    WAKEUPS,
    KPROBE_HITS, /* an entry and a return are one each */
    FENTRY_HITS,
    THREAD_COUNTERS,
};

/* One slot per followed thread. Counters only grow; the collector reports their differences. */
struct thread {
    __u64 counters[THREAD_COUNTERS];
    __u64 user_regs; /* kernel address of the registers saved at entry */
    __u64 call_start_ns;
    __u64 call_early_ns; /* time in the current call before it first left the CPU */
    __u16 call;          /* the current or latest one */
    __u8 in_call;
    __u8 call_weight; /* 0: not timed */
    __u8 call_left_cpu;
    __u8 kind;
    __u8 state;
    __u8 wait_kind;
    __u64 since_ns; /* when it entered `state` */
    __u64 start_ns;
    union {
        struct {
            __u64 last_block_ns;
            __u64 woken_ns;
            __u64 block_interval_ns; /* moving average */
        };
        /* What the kernel's own totals exceed the counters by. */
        struct {
            __u64 cpu_ns, runnable_ns;
            __u32 voluntary_switches, involuntary_switches;
        } earlier;
    };
    __u64 wait_stack;
    __u64 entry_stack; /* of the innermost probed call; see entry_stacks.bpf.h */
    __u64 earlier_minor_faults;
    __u64 earlier_major_faults;
    __u32 pid;
    __u32 tid;
    char name[NAME_BYTES];
    __u16 waker; /* the slot of the thread that is ending its wait; 0: an interrupt, or unknown */
    __u16 chain; /* 0: not looked up yet */
    __u16 wait_call;
    __u16 served_rpc; /* from its handler's start to its reply, else 0 */
    __u8 in_probed_call;
    __u8 was_blocked; /* at the last poll */
    __u16 call_row;
    __u32 stack_weight; /* of the current call; 0: its user stack is not taken */
    union {
        __u64 stack_start_ns;
        __u64 unfiled_ns; /* of a polled thread's blocked time: not yet given to a stack */
    };
    __u64 task; /* 0 once it has died */
};

struct call_totals {
    __u64 count;
    __u64 errors;
    __u64 bytes;
    __u64 timed;
    __u64 total_ns;              /* estimated: each timed call is weighted */
    __u64 typical_ns;            /* moving average of calls that stayed on the CPU */
    __u32 latency[LATENCY_BINS]; /* weighted; bin n holds 2^n to 2^(n+1) ns */
};

/* Each CPU has totals only for the calls that were made. Row 0 is none. */
struct call_rows {
    __u16 of_call[MAX_CALLS];
    __u16 call_in[MAX_CALLS]; /* plus one; two CPUs can race to give one call a row each */
};

enum place {
    PLACE_USER,
    PLACE_KERNEL,
    PLACE_RETURN, /* the user instruction just after a syscall */
};

/* Samples differ mostly in their leaf, so one stored stack serves all with the same callers. */
struct sampled_stack {
    __u64 callers; /* hash; 0: none */
    __u64 leaf;
};

struct sample_key {
    struct sampled_stack stack;
    __u64 user_address;
    __u32 slot;
    __u16 call;
    __u16 place;
};

#define MAX_THUNKS 256

enum thunk_role {
    NO_THUNK,
    RETURN_THUNK,
    FIRST_CALL_THUNK, /* plus the place of its target among a sample's registers */
};

/* The kernel's code as stretches of one role each, in order. The first starts at 0. */
struct thunks {
    __u64 starts[MAX_THUNKS];
    __u8 roles[MAX_THUNKS];
};

struct thunk_key {
    struct sampled_stack stack;
    __u64 return_address;
    __u64 callee; /* of the direct call before that address, if there is one */
    __u64 target;
    __u32 slot;
    __u16 call;
    __u16 is_return;
};

struct wait_key {
    __u64 stack;
    __u32 slot;
    __u16 call;
    __u16 thinned;
};

struct wait_totals {
    __u64 count;
    __u64 blocked_ns;
    __u64 woken_ns;   /* the part that followed threads ended */
    __u64 longest_ns; /* of those waits; its waker stands for them all */
    __u32 waker;
    __u32 padding;
};

struct sampler_totals {
    __u64 samples;
    __u64 unwinding_ns;
};

/* Each may interrupt those before it, so each has its own scratch space and its own maps. */
enum stack_use {
    STACK_OF_WAIT,
    STACK_OF_ENTRY,
    STACK_OF_SAMPLE,
    STACK_USES,
};

struct stack {
    __u32 depth;
    __u32 caller_guessed;     /* the second frame is not the unwinder's; see guess_caller */
    __u64 entry_stack;        /* where it goes on, should a return probe have cut it */
    __u64 frames[MAX_FRAMES]; /* leaf first */
};

#define USER_PAGE_BYTES 4096
#define USER_PAGES 8

/* All that the unwinding tables of ordinary frames refer to. */
enum user_register {
    USER_PC,
    USER_SP,
    USER_LINK, /* the return address */
    USER_FP,
    USER_BASE, /* which a frame that realigns the stack may count from */
    USER_REGISTERS,
};

struct user_stack {
    __u64 registers[USER_REGISTERS];
    __u64 ns;
    __u64 moved_bytes;
    __u32 weight;
    __u32 slot;
    __u32 pid;
    __u32 bytes; /* of `memory`, which starts with the page of the stack pointer */
    __u32 call;
    __u32 generation;
    __u8 memory[USER_PAGES * USER_PAGE_BYTES];
};

_Static_assert(sizeof(struct thread) == 256, "threads on different CPUs share no cache line");
