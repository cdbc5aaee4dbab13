#include "frame_rules.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch.h"
#include "memory.h"
#include "stream.h"
#include "table.h"

#define PATIENCE_S 10
#define NO_GROUP 65534
#define MOST_GROUPS 1024

struct question {
    uint64_t offset;
    pid_t pid;
    char path[PATH_MAX];
};

struct object {
    Elf *elf;
    Dwarf_CFI *frames;
};

static const int dwarf_numbers[USER_REGISTERS] = {USER_DWARF_NUMBERS};

/* A static program cannot ask a directory service for the groups, so they are the process's. */
static void become(uid_t user, pid_t pid)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
    gid_t group = NO_GROUP, groups[MOST_GROUPS];
    char line[16 * MOST_GROUPS], *rest;
    unsigned owner = 0, count = 0;
    FILE *status;

    if (!user)
        return;
    snprintf(line, sizeof(line), "/proc/%d/status", pid);
    status = fopen(line, "re");
    while (status && fgets(line, sizeof(line), status)) {
        if (sscanf(line, "Uid: %u", &owner) == 1 || owner != user ||
            sscanf(line, "Gid: %u", &group) == 1 || strncmp(line, "Groups:", 7))
            continue;
        for (char *word = strtok_r(line + 7, " \t\n", &rest); word && count < MOST_GROUPS;
             word = strtok_r(NULL, " \t\n", &rest))
            groups[count++] = strtoul(word, NULL, 10);
    }
    if (status)
        fclose(status);
    if (!geteuid() && (setgroups(count, groups) || setgid(group) || setuid(user)))
        _exit(1);
    if (syscall(SYS_capset, &header, none))
        _exit(1);
}

static const struct object *object_at(const char *path)
{
    static struct table known;
    struct object *object = (void *)table_get(&known, hash_text(path));
    struct stat status;
    int file;

    if (object)
        return object;
    object = allocate(1, sizeof(*object));
    table_set(&known, hash_text(path), (uintptr_t)object);
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return object;
    file = open(path, O_RDONLY | O_NONBLOCK);
    object->elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    if (object->elf && gelf_getclass(object->elf) == ELFCLASS64)
        object->frames = dwarf_getcfi_elf(object->elf);
    close(file); /* it stays mapped */
    return object;
}

static Dwarf_Frame *frame_at(const struct object *object, uint64_t offset)
{
    Dwarf_Frame *frame = NULL;
    GElf_Phdr part;

    for (int i = 0; object->frames && gelf_getphdr(object->elf, i, &part); i++)
        if (part.p_type == PT_LOAD && offset - part.p_offset < part.p_filesz)
            return dwarf_cfi_addrframe(object->frames, offset - part.p_offset + part.p_vaddr,
                                       &frame)
                       ? NULL
                       : frame;
    return NULL;
}

/* The register that an operation adds `offset` to, or USER_REGISTERS for any other. */
static enum user_register base_of(const Dwarf_Op *operation, int32_t *offset)
{
    bool is_long = operation->atom == DW_OP_bregx;
    enum user_register base = 0;

    *offset = is_long ? operation->number2 : operation->number;
    while (base < USER_REGISTERS &&
           dwarf_numbers[base] !=
               (is_long ? (int)operation->number : operation->atom - DW_OP_breg0))
        base++;
    return base;
}

static bool read_cfa(Dwarf_Frame *frame, struct frame_rule *rule)
{
    Dwarf_Op *operations;
    size_t count;

    if (dwarf_frame_cfa(frame, &operations, &count) || !count)
        return false;
    rule->cfa_register = base_of(operations, &rule->cfa_offset);
    rule->cfa_is_saved = count == 2 && operations[1].atom == DW_OP_deref;
    return rule->cfa_register < USER_REGISTERS && count == 1u + rule->cfa_is_saved;
}

static void read_register(Dwarf_Frame *frame, enum user_register which, struct frame_rule *rule)
{
    int32_t *how = &rule->registers[which].how, *offset = &rule->registers[which].offset;
    Dwarf_Op room[3], *operations;
    size_t count;

    if (dwarf_frame_register(frame, dwarf_numbers[which], room, &operations, &count))
        return;
    if (!count) {
        /* Where a file is silent, libdw takes even some callee-saved registers for lost. */
        *how = operations && which == USER_LINK ? RECOVERY_NONE : RECOVERY_SAME;
        rule->is_outermost |= *how == RECOVERY_NONE;
        return;
    }
    if (operations->atom == DW_OP_call_frame_cfa) {
        if (count == 1 || (count == 2 && operations[1].atom == DW_OP_plus_uconst)) {
            *how = RECOVERY_FROM_CFA;
            *offset = count == 2 ? operations[1].number : 0;
            return;
        }
        operations++, count--;
    }
    if (count == 1 && base_of(operations, offset) == USER_FP)
        *how = RECOVERY_FROM_FP;
}

static struct frame_rule rule_for(const struct question *question)
{
    Dwarf_Frame *frame = frame_at(object_at(question->path), question->offset);
    struct frame_rule rule = {};

    if (frame && read_cfa(frame, &rule)) {
        rule.is_known = true;
        for (enum user_register which = USER_LINK; which < USER_REGISTERS; which++)
            read_register(frame, which, &rule);
    }
    free(frame);
    return rule;
}

static _Noreturn void answer(int channel, uid_t user)
{
    struct question question;

    /* Whoever reads the capture waits for its last writer. */
    for (int file = 0; file < channel; file++)
        close(file);
    syscall(SYS_close_range, channel + 1, ~0u, 0);
    elf_version(EV_CURRENT);
    for (bool is_first = true; recv(channel, &question, sizeof(question), 0) > 0;
         is_first = false) {
        struct frame_rule rule;

        if (is_first)
            become(user, question.pid);
        rule = rule_for(&question);
        send(channel, &rule, sizeof(rule), MSG_NOSIGNAL);
    }
    _exit(0);
}

int frame_rules_start(uid_t user)
{
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    int channel[2];
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) || (child = fork()) < 0)
        fail("user-stacks", errno, "");
    if (!child) {
        close(channel[0]);
        answer(channel[1], user);
    }
    close(channel[1]);
    setsockopt(channel[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    return channel[0];
}

struct frame_rule frame_rules_ask(int *channel, pid_t pid, const char *path, uint64_t offset)
{
    struct question question = {.offset = offset, .pid = pid};
    struct frame_rule rule = {};

    if (*channel < 0)
        return rule;
    snprintf(question.path, sizeof(question.path), "%s", path);
    if (send(*channel, &question, sizeof(question), MSG_NOSIGNAL) > 0 &&
        recv(*channel, &rule, sizeof(rule), 0) == sizeof(rule))
        return rule;
    close(*channel);
    *channel = -1;
    stream_fallback("unwinder");
    return (struct frame_rule){};
}
