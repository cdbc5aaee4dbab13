/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* What the function probes and the RPC hooks share with the collector. */
#pragma once

#include "shared.h"

#define MAX_POINTS 1024
#define MAX_CHAINS 65535
#define MAX_DEPTH 32
#define JOB_BYTES 32
#define NID_BYTES 20

/* What a probe does besides timing its function. See rpcs.bpf.h. */
enum hook {
    HOOK_NONE,
    HOOK_LUSTRE_SEND,
    HOOK_LUSTRE_SENT_MESSAGE,
    HOOK_LUSTRE_PUT,
    HOOK_LUSTRE_HANDLE,
    HOOK_LUSTRE_HANDLED_MESSAGE,
    HOOK_NFS_SEND,
    HOOK_NFS_HANDLE,
    HOOK_NFS_REPLY,
    HOOK_REPLY_READ,
};

struct point {
    __u16 function; /* clones share one id; 0: not timed */
    __u8 is_part;   /* the rest of a function that the compiler split */
    __u8 hook;
};

struct cached_point {
    __u64 address;
    struct point point;
    __u32 padding;
};

/* Each fentry program is a copy of one template, with its point in place of this constant. */
#define POINT_PLACEHOLDER 0x6b70746970726f66ULL

/* From the BTF of the sunrpc module. */
enum nfs_field {
    TASK_REQUEST,
    TASK_CLIENT,
    TASK_MESSAGE,
    MESSAGE_PROCEDURE,
    PROCEDURE_NUMBER,
    REQUEST_XID,
    CLIENT_PROGRAM,
    CLIENT_VERSION,
    SERVED_XID,
    SERVED_PROCEDURE,
    SERVED_VERSION,
    NFS_FIELDS,
};

enum hit_kind {
    HIT_KPROBE,
    HIT_KRETPROBE,
    HIT_FENTRY,
    HIT_FEXIT,
    HIT_KINDS,
};

/* Set by the collector while the probes run. */
struct control {
    __u8 counting;
    __u8 joins_stacks;         /* return probes cut stacks here */
    __u8 has_fired[HIT_KINDS]; /* set by the probes until they count, as proof that they work */
    __u16 arrival_word;        /* found by the probes; see arrivals.bpf.h */
    __u64 wall_clock_lead_ns;  /* over the probes' clock */
    __u32 nfs_offsets[NFS_FIELDS];
};

/* Who made a call or an RPC, and for whom. */
struct origin {
    char thread[NAME_BYTES]; /* a kernel thread's digits are all 0 */
    char job[JOB_BYTES];
    __u32 opcode;
    __u16 call;
    __u8 kind;
    __u8 protocol; /* PROTOCOL_NONE: no RPC, so no opcode or job */
} __attribute__((aligned(8)));

enum protocol {
    PROTOCOL_NONE,
    PROTOCOL_LUSTRE,
    PROTOCOL_NFS,
};

struct function_key {
    struct origin origin;
    __u16 path[MAX_DEPTH]; /* outermost first, then zeros */
};

struct function_totals {
    __u64 entries;
    __u64 returns;
    __u64 total_ns;
    __u64 self_ns;
    __u64 blocked_ns;
    __u32 latency[LATENCY_BINS];
};

struct rpc_key {
    struct origin origin;
    __u32 service; /* Lustre's portal, or the version of NFS */
    __u16 is_server;
    __u16 log2_bytes; /* of a Lustre server's bulk transfer, rounded up; 0: none */
};

/* What a thread has used so far, or a handler has used for its RPC. */
struct usage {
    __u64 cpu_ns, runnable_ns, switches, kprobe_hits, fentry_hits;
};

/* On a client `total_ns` is the round trip; on a server, from the handler's start to its reply. */
struct rpc_totals {
    __u64 count;
    __u64 total_ns;
    __u64 client_ns; /* of the round trip: preparing to send, and getting a CPU after the reply */
    __u64 waited_ns; /* the sender was blocked, and then read the reply itself */
    __u64 queued;    /* how many of them were seen to arrive */
    __u64 queue_ns;
    struct usage handling;
    __u32 latency[LATENCY_BINS];
};

struct rpc_sample {
    struct rpc_key key;
    __u64 xid;
    __u64 total_ns;
    __u64 client_ns;
    __u64 queue_ns; /* 0: its arrival was not seen */
    __u8 peer[NID_BYTES];
    __u32 padding;
};

struct stack_trial {
    __u64 pid;
    __u64 outermost_frame;
};
