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

/* One of our BPF programs. With bpf_jit_harden, as on RHEL, kallsyms leaves them out. */
struct program {
    uint64_t start, end;
    char name[32];
    uint32_t id;
};

#define RECENT_ADDRESSES 4093

struct looked_up {
    uint64_t address;
    struct symbol *symbol;
};

struct symbols {
    struct looked_up recent[RECENT_ADDRESSES];
    struct symbol *sorted;
    size_t count;
    char *names;
    size_t names_size, names_capacity;
    struct symbol unknown;
    struct program *programs; /* sorted */
    size_t program_count;
    unsigned trampoline_id, last_id;
    unsigned long modules_when_read;
    pthread_t reader;
    bool has_reader;
};

/* Reads /proc/kallsyms, the first time and whenever a module has come or gone. True if it did. */
bool symbols_refresh(struct symbols *symbols);
/* The same in a thread. Nothing may use the symbols between these two calls. */
void symbols_begin_reading(struct symbols *symbols);
void symbols_finish_reading(struct symbols *symbols);
void symbols_add_program(struct symbols *symbols, int program);
/* Of the function that holds `address`. One that has no name starts at 0. */
const char *symbols_name(struct symbols *symbols, uint64_t address);
const char *symbols_module(struct symbols *symbols, uint64_t address);
uint64_t symbols_start(struct symbols *symbols, uint64_t address);
bool symbols_is_return_trampoline(struct symbols *symbols, uint64_t address);
bool symbols_is_thunk(struct symbols *symbols, uint64_t address);
/* The stream's id for the function that holds `address`, which is announced on first use. */
unsigned symbols_id(struct symbols *symbols, uint64_t address, bool is_from_probe_call);
/* Whether this is the return from the call at the very start of a function. */
bool symbols_is_probe_call(struct symbols *symbols, uint64_t return_address);
