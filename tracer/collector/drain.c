#include "drain.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "stream.h"
#include "memory.h"

#define DRAIN_BATCH 256

struct drain {
    int map;
    size_t key_size, value_size;
    char *keys, *values;
    entry_visitor *visit;
    void *context;
    size_t count;
};

static bool drain_in_batches(struct drain *drain)
{
    __u64 position;
    int error = 0;

    for (void *from = NULL; !error; from = &position) {
        __u32 count = DRAIN_BATCH;

        error = bpf_map_lookup_and_delete_batch(drain->map, from, &position, drain->keys,
                                                drain->values, &count, NULL);
        if (error && error != -ENOENT)
            return false;
        drain->count += count;
        for (__u32 i = 0; i < count; i++)
            drain->visit(drain->context, drain->keys + i * drain->key_size,
                         drain->values + i * drain->value_size);
    }
    return true;
}

static void drain_one_by_one(struct drain *drain)
{
    char *key = drain->keys, *next = drain->keys + drain->key_size;
    bool more = !bpf_map_get_next_key(drain->map, NULL, next);

    while (more) {
        memcpy(key, next, drain->key_size);
        more = !bpf_map_get_next_key(drain->map, key, next);
        if (!bpf_map_lookup_elem(drain->map, key, drain->values))
            drain->visit(drain->context, key, drain->values);
        bpf_map_delete_elem(drain->map, key);
        drain->count++;
    }
}

double drain_map(struct probes *probes, const char *pair, unsigned generation, entry_visitor *visit,
                 void *context)
{
    struct bpf_map *map = probes_map_of_pair(probes, pair, generation);
    struct drain drain = {
        .map = bpf_map__fd(map),
        .key_size = bpf_map__key_size(map),
        .value_size = bpf_map__value_size(map),
        .keys = reallocate(NULL, DRAIN_BATCH, bpf_map__key_size(map)),
        .values = reallocate(NULL, DRAIN_BATCH, bpf_map__value_size(map)),
        .visit = visit,
        .context = context,
    };

    if (probes->can_batch && !drain_in_batches(&drain)) {
        probes->can_batch = false;
        stream_fallback("batch");
    }
    if (!probes->can_batch)
        drain_one_by_one(&drain);
    free(drain.keys);
    free(drain.values);
    return (double)drain.count / bpf_map__max_entries(map);
}
