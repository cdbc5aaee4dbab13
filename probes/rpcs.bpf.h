/* SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only */
/* Times each RPC on its client and on its server, each by its own clock.
 *
 * Lustre's modules rarely have BTF, and its structs differ between builds, so no offset is assumed.
 * A request is known by its address; the rest comes from function arguments and from the message,
 * whose layout is the wire protocol's. NFS's fields are found through BTF. */
#pragma once

#include "arrivals.bpf.h"

#define LUSTRE_MESSAGE_MAGIC 0x0bd00bd3
#define LUSTRE_HEADER_BYTES 32
#define LUSTRE_BODY_OPCODE 16
#define LUSTRE_BODY_MATCH_BITS 120
#define LUSTRE_BODY_JOB 152
#define LUSTRE_PORTALS 64
#define OST_READ 3
#define OST_WRITE 4
/* Their fourth buffer lists the extents. A few stand for them all. */
#define EXTENT_BYTES 16
#define EXTENT_LENGTH 8
#define EXTENTS_READ 4
#define IS_BULK_PORTAL(portal) ((portal) == 8 || (portal) == 14 || (portal) == 33)
#define NFS_PROGRAM 100003
#define RPC_THINNING 8
/* Lustre's RPCs without bulk data are many, and so short that keeping one is a cost to them. */
#define SMALL_RPC_THINNING 24

struct rpc_in_flight {
    struct rpc_sample sample;
    __u64 task;
    __u64 start_ns;
    __u64 sent_ns;
    __u64 earlier_blocked_ns;
};

/* By the request's address. Addresses recur, so an entry is marked as unused by a time of 0, which
 * is cheaper than deleting it. */
MAP(in_flight, LRU_HASH, __u64, struct rpc_in_flight, 1);
MAP_PAIR(rpcs, struct rpc_key, struct rpc_totals);
MAP_PAIR(rpc_samples, struct rpc_sample, __u8);

#define READ(type, address)                                                                        \
    ({                                                                                             \
        type value = 0;                                                                            \
        bpf_probe_read_kernel(&value, sizeof(value), (void *)(address));                           \
        value;                                                                                     \
    })

static __always_inline bool has_bulk_data(const struct origin *of_lustre)
{
    return of_lustre->opcode == OST_READ || of_lustre->opcode == OST_WRITE;
}

static __always_inline void read_usage(const struct thread *running, __u64 now, struct usage *usage)
{
    const __u64 *counters = running->counters;

    usage->cpu_ns = counters[CPU_NS] + now - running->since_ns;
    usage->runnable_ns = counters[RUNNABLE_NS];
    usage->switches = counters[VOLUNTARY_SWITCHES] + counters[INVOLUNTARY_SWITCHES];
    usage->kprobe_hits = counters[KPROBE_HITS];
    usage->fentry_hits = counters[FENTRY_HITS];
}

static __always_inline void add_handling(const struct hit *hit, __u64 handled_ns,
                                         struct usage *total)
{
    const __u64 *before = (__u64 *)&hit->chain->serving.earlier;
    struct usage now;

    if (!hit->thread)
        return;
    read_usage(hit->thread, hit->chain->serving.start_ns + handled_ns, &now);
#pragma unroll
    for (unsigned i = 0; i < sizeof(now) / sizeof(__u64); i++)
        __sync_fetch_and_add((__u64 *)total + i, ((__u64 *)&now)[i] - before[i]);
}

/* Client and server choose by the xid, so they choose the same RPCs. */
static __always_inline bool is_sampled(const struct rpc_sample *rpc)
{
    const struct origin *origin = &rpc->key.origin;
    bool is_small = origin->protocol == PROTOCOL_LUSTRE && !has_bulk_data(origin);

    return 0x9e3779b97f4a7c15ULL * rpc->xid <
           (is_small ? ~0ULL / SMALL_RPC_THINNING : ~0ULL / RPC_THINNING);
}

static __always_inline void add_rpc(const struct hit *hit, const struct rpc_sample *rpc,
                                    __u64 waited_ns)
{
    __u32 generation = current_generation();
    struct rpc_totals *totals = find_or_add(OF_PAIR(rpcs, generation), &rpc->key, hit->zeros);

    if (!totals) {
        count_loss(LOSS_RPCS);
        return;
    }
    __sync_fetch_and_add(&totals->count, 1);
    __sync_fetch_and_add(&totals->total_ns, rpc->total_ns);
    /* clang turns adding a constant 0 into an instruction that needs Linux 5.12. */
    if (!rpc->key.is_server) {
        __sync_fetch_and_add(&totals->client_ns, rpc->client_ns);
        if (waited_ns)
            __sync_fetch_and_add(&totals->waited_ns, waited_ns);
    } else {
        add_handling(hit, rpc->total_ns, &totals->handling);
    }
    if (rpc->queue_ns) {
        __sync_fetch_and_add(&totals->queued, 1);
        __sync_fetch_and_add(&totals->queue_ns, rpc->queue_ns);
    }
    add_to_histogram(totals->latency, rpc->total_ns);
    if (is_sampled(rpc)) /* a full map only makes the sample smaller */
        bpf_map_update_elem(OF_PAIR(rpc_samples, generation), rpc, hit->zeros, BPF_NOEXIST);
}

static __always_inline void note_sent(const struct hit *hit, __u64 request,
                                      struct rpc_in_flight *rpc)
{
    struct rpc_in_flight *known = bpf_map_lookup_elem(&in_flight, &request);

    describe_thread(&rpc->sample.key.origin, hit->thread);
    rpc->task = current_task();
    rpc->earlier_blocked_ns = blocked_so_far(hit);
    rpc->sent_ns = bpf_ktime_get_ns();
    if (!rpc->start_ns)
        rpc->start_ns = rpc->sent_ns;
    if (known)
        *known = *rpc;
    else if (bpf_map_update_elem(&in_flight, &request, rpc, BPF_ANY))
        count_loss(LOSS_RPCS);
}

static __always_inline void note_reply_read(const struct hit *hit, __u64 request)
{
    struct rpc_in_flight *rpc = bpf_map_lookup_elem(&in_flight, &request);
    __u64 blocked_ns = blocked_so_far(hit), waited_ns = 0;
    struct thread *thread = hit->thread;

    if (!rpc || !rpc->start_ns)
        return;
    rpc->sample.total_ns = bpf_ktime_get_ns() - rpc->start_ns;
    rpc->sample.client_ns = rpc->sent_ns - rpc->start_ns;
    if (thread && thread->woken_ns > rpc->sent_ns && thread->since_ns > thread->woken_ns)
        rpc->sample.client_ns += thread->since_ns - thread->woken_ns;
    if (rpc->task == current_task()) {
        if (hit->chain->claimed_blocked_ns < rpc->earlier_blocked_ns)
            hit->chain->claimed_blocked_ns = rpc->earlier_blocked_ns;
        if (blocked_ns > hit->chain->claimed_blocked_ns)
            waited_ns = blocked_ns - hit->chain->claimed_blocked_ns;
        hit->chain->claimed_blocked_ns = blocked_ns;
    }
    add_rpc(hit, &rpc->sample, waited_ns);
    rpc->start_ns = 0;
}

static __always_inline void mark_samples(const struct hit *hit, __u32 version, __u32 opcode)
{
    if (hit->thread && opcode < SERVED_OPCODE_MASK)
        hit->thread->served_rpc = SERVED_RPC | version << SERVED_VERSION_SHIFT | opcode;
}

static __always_inline void end_handling(const struct hit *hit)
{
    hit->chain->serving.start_ns = 0;
    if (hit->thread)
        hit->thread->served_rpc = 0;
}

static __always_inline void forget_served_rpc(const struct hit *hit)
{
    struct origin *origin = &hit->chain->key.origin;

    origin->protocol = PROTOCOL_NONE;
    origin->opcode = 0;
    __builtin_memset(origin->job, 0, JOB_BYTES);
    end_handling(hit);
}

static __always_inline void note_handling(const struct hit *hit)
{
    struct chain *chain = hit->chain;

    forget_served_rpc(hit);
    chain->serving.start_ns = bpf_ktime_get_ns();
    chain->serving.queue_ns = chain->serving.xid = chain->serving.log2_bytes = 0;
    chain->serving.depth = chain->depth;
    if (hit->thread)
        read_usage(hit->thread, chain->serving.start_ns, &chain->serving.earlier);
}

static __always_inline void note_reply_sent(const struct hit *hit, struct rpc_sample *rpc)
{
    struct chain *chain = hit->chain;

    if (!chain->serving.start_ns || !chain->key.origin.protocol)
        return;
    rpc->key.origin = chain->key.origin;
    describe_thread(&rpc->key.origin, hit->thread);
    rpc->key.is_server = true;
    rpc->total_ns = bpf_ktime_get_ns() - chain->serving.start_ns;
    rpc->queue_ns = chain->serving.queue_ns;
    rpc->key.log2_bytes = chain->serving.log2_bytes;
    add_rpc(hit, rpc, 0);
    end_handling(hit);
}

/* Returns the match bits, which stand for the xid wherever the client has set them. */
static __always_inline __u64 read_lustre_message(__u64 message, struct origin *origin)
{
    struct {
        __u32 buffers, flavour, magic, unused[5], body_bytes;
    } header = {};
    __u64 body;

    bpf_probe_read_kernel(&header, sizeof(header), (void *)message);
    if (header.magic != LUSTRE_MESSAGE_MAGIC || header.body_bytes < LUSTRE_BODY_JOB) {
        count_loss(LOSS_RPC_MESSAGES);
        return 0;
    }
    body = message + ((LUSTRE_HEADER_BYTES + 4 * header.buffers + 7) & ~7);
    origin->protocol = PROTOCOL_LUSTRE;
    origin->opcode = READ(__u32, body + LUSTRE_BODY_OPCODE);
    if (header.body_bytes >= LUSTRE_BODY_JOB + JOB_BYTES)
        bpf_probe_read_kernel_str(origin->job, JOB_BYTES, (void *)(body + LUSTRE_BODY_JOB));
    return READ(__u64, body + LUSTRE_BODY_MATCH_BITS);
}

static __always_inline __u16 log2_bulk_bytes(__u64 message)
{
    __u32 buffers = READ(__u32, message), lengths[4] = {}, extents, read = 0;
    __u64 at = message + ((LUSTRE_HEADER_BYTES + 4 * buffers + 7) & ~7), bytes = 0;

    bpf_probe_read_kernel(lengths, sizeof(lengths), (void *)(message + LUSTRE_HEADER_BYTES));
    extents = buffers > 3 ? lengths[3] / EXTENT_BYTES : 0;
    at += ((lengths[0] + 7) & ~7) + ((lengths[1] + 7) & ~7) + ((lengths[2] + 7) & ~7);
#pragma unroll
    for (__u32 i = 0; i < EXTENTS_READ; i++) {
        if (i < extents) {
            bytes += READ(__u32, at + i * EXTENT_BYTES + EXTENT_LENGTH);
            read++;
        }
    }
    return bytes > 1 ? latency_bin(bytes * extents / read - 1) + 1 : 0;
}

static __always_inline void note_lustre_message(const struct hit *hit, __u64 message)
{
    struct chain *chain = hit->chain;
    struct origin *origin = &chain->key.origin;

    chain->serving.xid = read_lustre_message(message, origin);
    if (!origin->protocol)
        return;
    mark_samples(hit, 0, origin->opcode);
    if (has_bulk_data(origin))
        chain->serving.log2_bytes = log2_bulk_bytes(message);
}

/* LNetPut(self, md, ack, target, portal, match_bits, ...) carries both requests and replies. */
static __always_inline void note_lustre_put(const struct hit *hit, const __u64 *arguments)
{
    struct chain *chain = hit->chain;
    struct rpc_in_flight rpc = {};

    if (!chain->sending.message && !chain->serving.start_ns)
        return;
    /* Up to 2.15 the target is passed by value, in two registers. Its second half is then a pid,
     * where later versions have the portal, and the portal comes in place of the match bits. */
    if ((__u32)arguments[4] < LUSTRE_PORTALS) {
        bpf_probe_read_kernel(rpc.sample.peer, NID_BYTES, (void *)arguments[3]);
        rpc.sample.key.service = arguments[4];
        rpc.sample.xid = arguments[5];
    } else {
        *(__u64 *)rpc.sample.peer = __builtin_bswap64(arguments[3]);
        rpc.sample.key.service = arguments[5];
        rpc.sample.xid = SEVENTH_ARGUMENT(arguments[6]);
    }
    if (chain->sending.message) {
        rpc.sample.xid =
            read_lustre_message(chain->sending.message, &rpc.sample.key.origin) ?: rpc.sample.xid;
        rpc.start_ns = chain->sending.start_ns;
        if (rpc.sample.key.origin.protocol)
            note_sent(hit, chain->sending.request, &rpc);
        chain->sending.request = chain->sending.message = 0;
    } else if (!IS_BULK_PORTAL(rpc.sample.key.service)) {
        rpc.sample.xid = chain->serving.xid ?: rpc.sample.xid;
        note_reply_sent(hit, &rpc.sample);
    }
}

static __always_inline void note_lustre_handling(const struct hit *hit, __u64 request)
{
    struct chain *chain = hit->chain;

    note_handling(hit);
    chain->sending.request = chain->sending.message = 0;
    chain->serving.queue_ns = queued_ns(hit->control, request, chain->serving.start_ns);
}

static __always_inline void note_nfs_send(const struct hit *hit, const __u32 *at, __u64 task)
{
    __u64 client = READ(__u64, task + at[TASK_CLIENT]);
    __u64 procedure = READ(__u64, task + at[TASK_MESSAGE] + at[MESSAGE_PROCEDURE]);
    __u64 request = READ(__u64, task + at[TASK_REQUEST]);
    struct rpc_in_flight rpc = {};

    if (READ(__u32, client + at[CLIENT_PROGRAM]) != NFS_PROGRAM)
        return;
    rpc.sample.key.origin.protocol = PROTOCOL_NFS;
    rpc.sample.key.origin.opcode = READ(__u32, procedure + at[PROCEDURE_NUMBER]);
    rpc.sample.key.service = READ(__u32, client + at[CLIENT_VERSION]);
    rpc.sample.xid = READ(__u32, request + at[REQUEST_XID]);
    note_sent(hit, task, &rpc);
}

static __always_inline void note_nfs_handling(const struct hit *hit, const __u32 *at, __u64 request)
{
    struct chain *chain = hit->chain;

    note_handling(hit);
    chain->key.origin.protocol = PROTOCOL_NFS;
    chain->key.origin.opcode = READ(__u32, request + at[SERVED_PROCEDURE]);
    chain->serving.service = READ(__u32, request + at[SERVED_VERSION]);
    chain->serving.xid = READ(__u32, request + at[SERVED_XID]);
    mark_samples(hit, chain->serving.service & 7, chain->key.origin.opcode);
}

static __always_inline void run_hook(const struct hit *hit, enum hook hook, const __u64 *arguments)
{
    struct chain *chain = hit->chain;

    if (hook == HOOK_LUSTRE_SEND) {
        chain->sending.request = arguments[0];
        chain->sending.message = 0;
        chain->sending.start_ns = bpf_ktime_get_ns();
    } else if (hook == HOOK_LUSTRE_SENT_MESSAGE && chain->sending.request) {
        chain->sending.message = arguments[0];
    } else if (hook == HOOK_LUSTRE_PUT) {
        note_lustre_put(hit, arguments);
    } else if (hook == HOOK_LUSTRE_HANDLE) {
        note_lustre_handling(hit, arguments[0]);
    } else if (hook == HOOK_LUSTRE_HANDLED_MESSAGE && chain->serving.start_ns &&
               !chain->key.origin.protocol) {
        note_lustre_message(hit, arguments[0]);
    } else if (hook == HOOK_NFS_SEND) {
        note_nfs_send(hit, hit->control->nfs_offsets, arguments[0]);
    } else if (hook == HOOK_NFS_HANDLE) {
        note_nfs_handling(hit, hit->control->nfs_offsets, arguments[0]);
    } else if (hook == HOOK_NFS_REPLY) {
        struct rpc_sample rpc = {.xid = chain->serving.xid, .key.service = chain->serving.service};

        note_reply_sent(hit, &rpc);
        forget_served_rpc(hit);
    } else if (hook == HOOK_REPLY_READ) {
        note_reply_read(hit, arguments[0]);
    }
}
