/* Gives each input to the collector's readers of /proc/kallsyms and /proc/PID/maps. */
#include <stdio.h>
#include <stdlib.h>

static char input[1 << 16];
static unsigned input_size;

#define fopen(path, mode) fmemopen(input, input_size, "r")
#include "mappings.c"
#include "symbols.c"

static void read_kallsyms(void)
{
    static struct symbols symbols;

    symbols.count = 0;
    if (read_if_changed(&symbols))
        return;
    for (size_t i = 0; i < symbols.count && i < 8; i++)
        for (int beside = -1; beside <= 1; beside++) {
            uint64_t address = symbols.sorted[i].address + beside;

            symbols_id(&symbols, address, symbols_is_probe_call(&symbols, address));
            symbols_is_thunk(&symbols, address);
            symbols_is_return_trampoline(&symbols, address);
        }
}

static void read_maps(void)
{
    static struct mappings mappings;

    mappings_locate(&mappings, 1, 0x1800);
    mappings_locate(&mappings, 1, 0x3800);
    mappings_exit(&mappings, 1);
    for (int i = 0; i <= SLICES_KEPT_AFTER_EXIT; i++)
        mappings_end_slice(&mappings);
}

int main(void)
{
    while (fread(&input_size, sizeof(input_size), 1, stdin) && input_size <= sizeof(input) &&
           fread(input, 1, input_size, stdin) == input_size) {
        read_kallsyms();
        read_maps();
        stream_begin("end");
        stream_end();
        stream_flush();
    }
    return 0;
}
