/* Runs the parsers of --serve's requests and of the collector's options on texts from stdin, each
 * after its length. It starts no process and traces nothing. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static jmp_buf ended;

#define exit(status) ((void)(status), longjmp(ended, 1))
#define fork() 0
#define socketpair(family, type, protocol, ends) ((ends)[0] = (ends)[1] = -1, 0)
#define alarm(seconds) (void)(seconds)

#include "options.c"
#include "serve.c"

void host_state_stream(const char *moment)
{
    (void)moment;
}

static int only_parse(struct caller caller, int count, char **words)
{
    static struct options options;

    (void)caller;
    options_parse(&options, count, words);
    return 0;
}

int main(void)
{
    static struct server server = {.trace = only_parse, .token = "token", .channel = -1};
    static char text[1 << 16];
    FILE *texts = fdopen(dup(STDIN_FILENO), "r");
    int requests = memfd_create("requests", 0);
    uint32_t size;

    dup2(requests, STDIN_FILENO);
    stdout = stderr = server.unframed = fopen("/dev/null", "w");
    while (fread(&size, sizeof(size), 1, texts) && size <= sizeof(text) &&
           fread(text, 1, size, texts) == size) {
        if (ftruncate(requests, size) || pwrite(requests, text, size, 0) != size ||
            lseek(requests, 0, SEEK_SET))
            return 1;
        server.request_bytes = 0;
        if (!setjmp(ended))
            take_requests(&server);
        if (write(STDOUT_FILENO, "\n", 1) != 1)
            return 1;
    }
    return 0;
}
