#include "host_state.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "stream.h"
#include "memory.h"

#define CPU "/sys/devices/system/cpu/"

/* The list is fixed, since the caller may lack the collector's privilege. */
static const char *const patterns[] = {
    "/proc/{version,cmdline,cpuinfo,modules,sys/kernel/random/boot_id,self/mountinfo}",
    CPU "{online,smt/active,smt/control,vulnerabilities/*,cpufreq/*/scaling_governor}",
    "/sys/devices/system/clocksource/clocksource0/current_clocksource",
    "/sys/kernel/{mm/transparent_hugepage/enabled,security/lockdown}",
    "/sys/kernel/debug/x86/{pti,ibrs,retp,ibpb,ssbd}_enabled",
    "/{sys,proc}/fs/lustre/version",
    "/{proc/fs,sys/kernel/debug}/lustre/{mdt,obdfilter}/*/recovery_status",
    "/sys/{hypervisor/type,class/dmi/id/sys_vendor,class/dmi/id/product_name}",
    "/etc/os-release",
    "/run/kptiprof-guest/accelerator",
};

/* A module's address would give away KASLR. */
static void blank_address(char *line)
{
    char *address = strstr(line, " 0x");

    if (address)
        memset(address + 3, '0', strspn(address + 3, "0123456789abcdef"));
}

static void stream_pair(const char *name, const char *text)
{
    stream_open_list();
    stream_text(name);
    stream_text(text);
    stream_close_list();
}

static void stream_file(const char *path)
{
    FILE *file = fopen(path, "re"), *kept;
    char *line = NULL, *text = NULL;
    size_t capacity, length;
    int past_first_cpu = 0;

    if (!file)
        return;
    kept = open_memstream(&text, &length);
    while (kept && getline(&line, &capacity, file) > 0) {
        if (!strcmp(path, "/proc/modules"))
            blank_address(line);
        /* Of the other CPUs, only the microcode is of use, and there may be hundreds. */
        if (!past_first_cpu || !strncmp(line, "microcode", strlen("microcode")))
            fputs(line, kept);
        past_first_cpu |= line[0] == '\n' && !strcmp(path, "/proc/cpuinfo");
    }
    if (kept && !fclose(kept))
        stream_pair(path, text);
    fclose(file);
    free(line);
    free(text);
}

void host_state_stream(const char *when)
{
    struct utsname system;
    char text[sizeof(system) + 8];

    stream_begin("state");
    stream_text(when);
    stream_open_list();
    uname(&system);
    snprintf(text, sizeof(text), "%s\n%s\n%s\n%s\n%s", system.sysname, system.nodename,
             system.release, system.version, system.machine);
    stream_pair("uname", text);
    for (size_t i = 0; i < COUNT(patterns); i++) {
        glob_t found = {};

        if (!glob(patterns[i], GLOB_BRACE, NULL, &found))
            for (size_t j = 0; j < found.gl_pathc; j++)
                stream_file(found.gl_pathv[j]);
        globfree(&found);
    }
    stream_close_list();
    stream_end();
}
