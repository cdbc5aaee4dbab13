/* Allocation that fails rather than return NULL. */
#pragma once

#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* The memory is zeroed. */
void *allocate(size_t count, size_t size);
void *reallocate(void *memory, size_t count, size_t size);
char *copy_text(const char *text);
