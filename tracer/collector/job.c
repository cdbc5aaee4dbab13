#include "job.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "stream.h"

/* In either version, a step's cgroup is called step_NAME and lies directly within its job's. */
static void take_line(struct job *job, char *line)
{
    char *step = strstr(line, "/step_"), *name;
    unsigned version = !strncmp(line, "0::", 3) ? 2 : strstr(line, ":freezer:") ? 1 : 0;

    if (!step || !version || job->cgroup_version)
        return;
    *step = '\0';
    name = strrchr(line, '/');
    if (!name || strlen(++name) >= sizeof(job->cgroup_name))
        return;
    strcpy((char *)job->cgroup_name, name);
    job->cgroup_version = version;
}

static FILE *open_of_process(pid_t pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

static void read_cgroups(struct job *job, pid_t pid)
{
    FILE *cgroups = open_of_process(pid, "cgroup");
    char line[PATH_MAX];

    if (!cgroups)
        return;
    while (fgets(line, sizeof(line), cgroups))
        take_line(job, line);
    fclose(cgroups);
}

static pid_t parent_of(pid_t pid)
{
    FILE *status = open_of_process(pid, "status");
    char line[256];
    int parent = 0;

    if (!status)
        return 0;
    while (fgets(line, sizeof(line), status) && sscanf(line, "PPid: %d", &parent) != 1)
        ;
    fclose(status);
    return parent;
}

/* pam_systemd moves sudo, and so the collector, into a session. The shell that ran it stays. */
void job_find_cgroup(struct job *job)
{
    for (pid_t pid = getpid(); pid > 1 && !job->cgroup_version; pid = parent_of(pid))
        read_cgroups(job, pid);
}

void job_stream(const struct job *job)
{
    static const char *const ways[] = {"user", "cgroup-v1", "cgroup-v2"};

    stream_begin("following");
    stream_text(ways[job->cgroup_version]);
    stream_end();
}
