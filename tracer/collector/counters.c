#include "counters.h"

#include <glob.h>
#include <stdio.h>

#include "functions.h"
#include "stream.h"
#include "memory.h"

/* Lustre has been moving its files from /proc to debugfs. The list is fixed, since the collector
 * must not read just any file on behalf of a user who lacks its privilege. */
#define LUSTRE "/{proc/fs,sys/kernel/debug}/lustre/"

static const struct {
    enum protocol protocol;
    const char *pattern;
} sources[] = {
    {PROTOCOL_LUSTRE, LUSTRE "{llite/*,mdc/*,mds/MDS/*,ost/OSS/*,mgs/MGS/*}/stats"},
    {PROTOCOL_LUSTRE, LUSTRE "mdt/*/md_stats"},
    {PROTOCOL_LUSTRE, "/sys/fs/lustre/jobid_var"},
    {PROTOCOL_LUSTRE, "/sys/kernel/debug/lnet/nis"},
    {PROTOCOL_NFS, "/proc/net/rpc/{nfs,nfsd}"},
};

static void stream_file(const char *when, const char *path)
{
    static char text[1 << 16];
    FILE *file = fopen(path, "re");

    if (!file)
        return;
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);
    stream_begin("counters");
    stream_text(when);
    stream_text(path);
    stream_text(text);
    stream_end();
}

void counters_stream(unsigned protocols, const char *when)
{
    for (size_t i = 0; i < COUNT(sources); i++) {
        glob_t found = {};

        if (protocols & 1u << sources[i].protocol &&
            !glob(sources[i].pattern, GLOB_BRACE, NULL, &found))
            for (size_t j = 0; j < found.gl_pathc; j++)
                stream_file(when, found.gl_pathv[j]);
        globfree(&found);
    }
}
