/* Kernel symbols. Addresses change with every boot, so only names leave the collector. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct symbol {
    uint64_t address;
    uint32_t name, module; /* offsets into `names` */
    uint32_t id;           /* 0 until it has been streamed */
};

struct symbols {
    struct symbol *sorted;
    size_t count;
    char *names;
    size_t names_size, names_capacity;
    struct symbol unknown;
    unsigned last_id;
    unsigned long modules_when_read;
    pthread_t reader;
    bool has_reader;
};

/* Reads /proc/kallsyms, the first time and whenever a module has come or gone. */
void symbols_refresh(struct symbols *symbols);
/* The same in a thread. Nothing may use the symbols between these two calls. */
void symbols_begin_reading(struct symbols *symbols);
void symbols_finish_reading(struct symbols *symbols);
bool symbols_is_thunk(struct symbols *symbols, uint64_t address);
/* The stream's id for the function that holds `address`, which is announced on first use. */
unsigned symbols_id(struct symbols *symbols, uint64_t address);
