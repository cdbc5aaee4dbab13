#include "memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "stream.h"

static void *checked(void *memory)
{
    if (!memory)
        fail("memory", ENOMEM, "");
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(count, size));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count, size));
}

char *copy_text(const char *text)
{
    return checked(strdup(text));
}
