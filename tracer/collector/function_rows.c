#include "function_rows.h"

#include <string.h>

#include "calls.h"
#include "stream.h"
#include "threads.h"
#include "drain.h"

struct rows {
    const struct points *points;
    unsigned slice;
    bool with_queues;
};

static void stream_bounded(const char *text, int size)
{
    char ended[JOB_BYTES + 1] = "";

    stream_text(memcpy(ended, text, size));
}

static void begin_row(const struct rows *rows, const char *tag, const struct origin *origin)
{
    static const char *const protocols[] = {"", "lustre", "nfs"};

    stream_begin(tag);
    stream_number(rows->slice);
    stream_text(threads_kind_name(origin->kind));
    stream_bounded(origin->thread, NAME_BYTES);
    calls_stream_name(origin->call);
    stream_text(protocols[origin->protocol]);
    stream_number(origin->opcode);
    stream_bounded(origin->job, JOB_BYTES);
}

/* As pairs of a bin and its count, since most bins are empty. */
static void end_with_histogram(const __u32 latency[LATENCY_BINS])
{
    stream_open_list();
    for (int bin = 0; bin < LATENCY_BINS; bin++) {
        if (latency[bin]) {
            stream_number(bin);
            stream_number(latency[bin]);
        }
    }
    stream_close_list();
    stream_end();
}

static void stream_function(void *context, const void *row, const void *value)
{
    const struct rows *rows = context;
    const struct function_key *key = row;
    const struct function_totals *totals = value;
    int depth = 0;

    while (depth < MAX_DEPTH && key->path[depth])
        depth++;
    if (!depth || !rows->points->is_requested[key->path[depth - 1]])
        return;
    begin_row(rows, "function", &key->origin);
    stream_open_list();
    for (int i = 0; i < depth; i++)
        if (rows->points->is_requested[key->path[i]])
            stream_number(key->path[i]);
    stream_close_list();
    stream_number(totals->entries);
    stream_number(totals->returns);
    stream_number(totals->total_ns);
    stream_number(totals->self_ns);
    stream_number(totals->blocked_ns);
    end_with_histogram(totals->latency);
}

static void begin_rpc(const struct rows *rows, const char *tag, const struct rpc_key *key)
{
    begin_row(rows, tag, &key->origin);
    stream_text(key->is_server ? "server" : "client");
    stream_number(key->service);
}

static void stream_rpcs(void *context, const void *key, const void *value)
{
    const struct rows *rows = context;
    const struct rpc_totals *totals = value;
    uint64_t queue_ns = rows->with_queues ? totals->queue_ns : 0;
    const struct rpc_key *rpc = key;

    begin_rpc(rows, "rpcs", key);
    stream_number(totals->count);
    stream_number(totals->total_ns);
    stream_number(totals->client_ns);
    stream_number(totals->waited_ns);
    stream_number(rows->with_queues ? totals->queued : 0);
    stream_number(queue_ns);
    end_with_histogram(totals->latency);
    if (!rpc->is_server)
        return;
    begin_rpc(rows, "handled", rpc);
    stream_number(rpc->log2_bytes);
    stream_number(totals->count);
    stream_number(totals->total_ns);
    stream_number(queue_ns);
    stream_number(totals->handling.cpu_ns);
    stream_number(totals->handling.runnable_ns);
    stream_number(totals->handling.switches);
    stream_number(totals->handling.kprobe_hits);
    stream_number(totals->handling.fentry_hits);
    stream_end();
}

static void stream_one_rpc(void *context, const void *key, const void *unused)
{
    const struct rows *rows = context;
    const struct rpc_sample *rpc = key;
    char peer[2 * NID_BYTES + 1] = "";

    (void)unused;
    for (int i = 0; i < 2 * NID_BYTES; i++)
        peer[i] = "0123456789abcdef"[rpc->peer[i / 2] >> (i % 2 ? 0 : 4) & 15];
    begin_rpc(rows, "rpc", &rpc->key);
    stream_text(peer);
    stream_number(rpc->xid & INT64_MAX);
    stream_number(rpc->total_ns);
    stream_number(rpc->client_ns);
    stream_number(rows->with_queues ? rpc->queue_ns : 0);
    stream_end();
}

void function_rows_stream_slice(const struct points *points, struct probes *probes, unsigned slice,
                                bool with_queues)
{
    struct rows rows = {points, slice, with_queues};

    drain_map(probes, "functions", slice % 2, stream_function, &rows);
    drain_map(probes, "rpcs", slice % 2, stream_rpcs, &rows);
    drain_map(probes, "rpc_samples", slice % 2, stream_one_rpc, &rows);
}
