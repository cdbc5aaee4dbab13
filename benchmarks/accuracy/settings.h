#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void require(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

/* The number in the word NAME=NUMBER, or 0. */
static inline double setting(char **words, const char *name)
{
    size_t length = strlen(name);

    for (; *words; words++)
        if (!strncmp(*words, name, length) && (*words)[length] == '=')
            return atof(*words + length + 1);
    return 0;
}
