#include "user_stacks.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "arch.h"
#include "calls.h"
#include "memory.h"
#include "stream.h"

#define MOST_USER_FRAMES 64
#define GROWTH 1024
/* Past this, rules are asked for again and paths get new ids, so that memory stays flat. */
#define MOST_REMEMBERED 200000
/* So that a flood of stacks cannot keep the collector from its slices. */
#define MOST_AT_ONCE 4096

struct walk {
    const struct user_stack *stack;
    uint64_t registers[USER_REGISTERS];
    struct code_location frames[MOST_USER_FRAMES]; /* leaf first */
    unsigned depth;
};

static unsigned read_at_once;

/* 0 where the copy does not reach. */
static uint64_t word_at(const struct user_stack *stack, uint64_t address)
{
    uint64_t offset = address - (stack->registers[USER_SP] & -(uint64_t)USER_PAGE_BYTES), word = 0;

    if (offset < stack->bytes && offset + sizeof(word) <= stack->bytes)
        memcpy(&word, stack->memory + offset, sizeof(word));
    return word;
}

static struct frame_rule rule_at(struct user_stacks *stacks, pid_t pid, struct code_location at)
{
    uint64_t key = hash_step(hash_step(0, at.object), at.offset) | 1;
    size_t position = table_get(&stacks->rule_positions, key);

    if (!position) {
        position = stacks->rule_positions.count + 1;
        if (position % GROWTH == 1)
            stacks->rules = reallocate(stacks->rules, position + GROWTH, sizeof(*stacks->rules));
        stacks->rules[position] = frame_rules_ask(&stacks->channel, pid, at.path, at.offset);
        table_set(&stacks->rule_positions, key, position);
    }
    return stacks->rules[position];
}

static bool step_to_caller(struct walk *walk, const struct frame_rule *rule)
{
    uint64_t *registers = walk->registers, fp = registers[USER_FP], cfa;

    if (!rule->is_known || rule->cfa_register >= USER_REGISTERS)
        return false;
    cfa = registers[rule->cfa_register] + rule->cfa_offset;
    if (rule->cfa_is_saved)
        cfa = word_at(walk->stack, cfa);
    /* Only a leaf can have no frame, or its return address still in a register. */
    if (cfa < registers[USER_SP] + (walk->depth > 1) ||
        (rule->registers[USER_LINK].how == RECOVERY_SAME && walk->depth > 1))
        return false;
    for (int which = USER_LINK; which < USER_REGISTERS; which++) {
        int32_t how = rule->registers[which].how, offset = rule->registers[which].offset;

        if (how == RECOVERY_NONE)
            registers[which] = 0;
        else if (how != RECOVERY_SAME)
            registers[which] = word_at(walk->stack, (how == RECOVERY_FROM_FP ? fp : cfa) + offset);
    }
    registers[USER_SP] = cfa;
    registers[USER_PC] = registers[USER_LINK] & USER_ADDRESS_MASK;
    return true;
}

/* Returns whether it reached the outermost frame. */
static bool unwind(struct user_stacks *stacks, struct walk *walk)
{
    pid_t pid = walk->stack->pid;
    struct frame_rule rule;

    memcpy(walk->registers, walk->stack->registers, sizeof(walk->registers));
    do {
        /* Each address is one past its call or syscall, which may end its function. */
        struct code_location at =
            mappings_locate(stacks->mappings, pid, walk->registers[USER_PC] - 1);

        if (!at.object)
            return false;
        walk->frames[walk->depth++] = at;
        rule = rule_at(stacks, pid, at);
        if (rule.is_outermost)
            return true;
    } while (walk->depth < MOST_USER_FRAMES && step_to_caller(walk, &rule));
    return false;
}

static unsigned path_id(struct user_stacks *stacks, const struct walk *walk, bool is_whole)
{
    uint64_t hash = is_whole;
    unsigned id;

    for (unsigned i = 0; i < walk->depth; i++)
        hash = hash_step(hash_step(hash, walk->frames[i].object), walk->frames[i].offset);
    id = table_get(&stacks->path_ids, hash | 1);
    if (id)
        return id;
    id = ++stacks->last_path_id;
    table_set(&stacks->path_ids, hash | 1, id);
    stream_begin("userpath");
    stream_number(id);
    stream_number(is_whole);
    stream_open_list();
    for (unsigned i = walk->depth; i--;) {
        stream_open_list();
        stream_number(walk->frames[i].object);
        stream_number(walk->frames[i].offset);
        stream_close_list();
    }
    stream_close_list();
    stream_end();
    return id;
}

static struct site_row *row_for(struct site_rows *rows, struct site_row site)
{
    uint64_t key = hash_step(hash_step(hash_step(0, site.slot), site.call), site.path) | 1;
    size_t position = table_get(&rows->positions, key);

    if (!position) {
        if (rows->count % GROWTH == 0)
            rows->list = reallocate(rows->list, rows->count + GROWTH, sizeof(*rows->list));
        rows->list[rows->count] = site;
        table_set(&rows->positions, key, position = ++rows->count);
    }
    return &rows->list[position - 1];
}

static int take_stack(void *context, void *record, size_t size)
{
    struct user_stacks *stacks = context;
    const struct user_stack *stack = record;
    struct walk walk = {.stack = stack};
    bool is_whole = unwind(stacks, &walk);
    struct site_row *row = row_for(&stacks->rows[stack->generation % 2],
                                   (struct site_row){.slot = stack->slot,
                                                     .call = stack->call,
                                                     .path = path_id(stacks, &walk, is_whole)});

    (void)size;
    row->samples += 1;
    row->count += stack->weight;
    row->total_ns += stack->weight * stack->ns;
    row->bytes += stack->weight * stack->moved_bytes;
    return ++read_at_once < MOST_AT_ONCE ? 0 : -EAGAIN;
}

void user_stacks_open(struct user_stacks *stacks, const struct probes *probes,
                      struct mappings *mappings)
{
    stacks->mappings = mappings;
    stacks->ring = ring_buffer__new(probes_map(probes, "user_stacks"), take_stack, stacks, NULL);
    if (!stacks->ring)
        fail("map", errno, "user_stacks");
}

int user_stacks_descriptor(const struct user_stacks *stacks)
{
    return stacks->ring ? ring_buffer__epoll_fd(stacks->ring) : -1;
}

void user_stacks_read(struct user_stacks *stacks)
{
    read_at_once = 0;
    if (stacks->ring)
        ring_buffer__consume(stacks->ring);
}

void user_stacks_stream_slice(struct user_stacks *stacks, const struct threads *threads,
                              unsigned slice)
{
    struct site_rows *rows = &stacks->rows[slice % 2];

    if (!stacks->ring)
        return;
    for (const struct site_row *row = rows->list; row < rows->list + rows->count; row++) {
        const struct known_thread *thread = threads_in_slot(threads, row->slot);

        if (!thread) {
            stacks->without_thread += row->samples;
            continue;
        }
        stream_begin("site");
        stream_number(slice);
        stream_number(thread->id);
        calls_stream_name(row->call);
        stream_number(row->path);
        stream_number(row->samples);
        stream_number(row->count);
        stream_number(row->total_ns);
        stream_number(row->bytes);
        stream_end();
    }
    rows->count = 0;
    table_clear(&rows->positions);
    if (stacks->rule_positions.count > MOST_REMEMBERED)
        table_clear(&stacks->rule_positions);
    if (stacks->path_ids.count > MOST_REMEMBERED)
        table_clear(&stacks->path_ids);
}
