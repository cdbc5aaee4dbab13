/* writers FILE ROUNDS: in each round `many` makes 9 writes of 16 bytes, and `few` 1 of 4,096. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPAQUE static __attribute__((noipa))

static const char data[4096];

/* Both go through this, so the syscall's own caller does not tell them apart. */
OPAQUE int put(int file, size_t size)
{
    return pwrite(file, data, size, 0) != (ssize_t)size;
}

OPAQUE int many(int file)
{
    int failed = 0;

    for (int i = 0; i < 9; i++)
        failed |= put(file, 16);
    return failed;
}

/* Its frame is large, realigned and of no fixed size, and holds text that must stay private. */
OPAQUE int few(int file, int room)
{
    _Alignas(64) char aligned[12000];
    char note[room];

    strcpy(note, "only-on-the-stack");
    __asm__ volatile("" : : "r"(aligned), "r"(note) : "memory");
    return put(file, sizeof(data)) + !note[0];
}

int main(int argc, char **argv)
{
    int file = argc == 3 ? open(argv[1], O_WRONLY | O_CREAT, 0600) : -1, failed = file < 0;

    for (long left = failed ? 0 : atol(argv[2]); left && !failed; left--)
        failed = many(file) | few(file, 32 * argc);
    return failed;
}
