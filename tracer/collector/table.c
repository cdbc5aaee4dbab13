#include "table.h"

#include <stdlib.h>

#include "memory.h"

uint64_t hash_step(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

uint64_t hash_text(const char *text)
{
    uint64_t hash = 0;

    while (*text)
        hash = hash_step(hash, *text++);
    return hash | 1;
}

static struct table_entry *place_of(const struct table *table, uint64_t key)
{
    size_t mask = table->capacity - 1, index = hash_step(0, key) & mask;

    while (table->entries[index].key && table->entries[index].key != key)
        index = (index + 1) & mask;
    return &table->entries[index];
}

static void grow(struct table *table)
{
    struct table old = *table;

    table->capacity = old.capacity ? 2 * old.capacity : 256;
    table->entries = allocate(table->capacity, sizeof(*table->entries));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *place_of(table, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

uint64_t table_get(const struct table *table, uint64_t key)
{
    return table->capacity && key ? place_of(table, key)->value : 0;
}

void table_set(struct table *table, uint64_t key, uint64_t value)
{
    struct table_entry *entry;

    if (2 * table->count >= table->capacity)
        grow(table);
    entry = place_of(table, key);
    table->count += !entry->key;
    *entry = (struct table_entry){key, value};
}

void table_clear(struct table *table)
{
    free(table->entries);
    *table = (struct table){};
}
