/* A growing hash table from non-zero 64-bit keys to 64-bit values. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table_entry {
    uint64_t key, value;
};

struct table {
    struct table_entry *entries;
    size_t capacity, count;
};

/* Returns 0 for a missing key. */
uint64_t table_get(const struct table *table, uint64_t key);
void table_set(struct table *table, uint64_t key, uint64_t value);
void table_clear(struct table *table);
uint64_t hash_step(uint64_t hash, uint64_t value);
/* Never 0, so that it can be a key. */
uint64_t hash_text(const char *text);
