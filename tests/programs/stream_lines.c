/* Writes its arguments as the collector would: each as a text, as a number and as a loss. */
#include <stdlib.h>

#include "stream.h"

int main(int argc, char **argv)
{
    stream_begin("all");
    for (int i = 1; i < argc; i++) {
        stream_open_list();
        stream_text(argv[i]);
        stream_number(strtoull(argv[i], NULL, 10));
        stream_close_list();
    }
    stream_end();
    for (int i = 1; i < argc; i++)
        stream_loss("waits", strtoull(argv[i], NULL, 10));
    stream_flush();
    return 0;
}
