/* How to get from a frame to its caller's, as libdw reads it from a program's .eh_frame.
 *
 * Users choose those files, so a child with no more rights than theirs opens and parses them. That
 * also reaches the homes that root cannot read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "shared.h"

enum recovery {
    RECOVERY_NONE,
    RECOVERY_SAME,
    RECOVERY_FROM_CFA, /* it was saved at this offset from the frame's address */
    RECOVERY_FROM_FP,
};

struct frame_rule {
    bool is_known;
    bool is_outermost;
    bool cfa_is_saved;    /* as in a frame that realigns the stack */
    uint8_t cfa_register; /* enum user_register */
    int32_t cfa_offset;
    struct {
        int32_t how, offset; /* enum recovery */
    } registers[USER_REGISTERS];
};

/* Call it before anything is loaded, since the child keeps a copy of our memory. */
int frame_rules_start(uid_t user);
/* Closes `channel`, and makes it -1, if the child has died or hangs. */
struct frame_rule frame_rules_ask(int *channel, pid_t pid, const char *path, uint64_t offset);
