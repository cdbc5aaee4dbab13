/* A seccomp filter that allows every syscall, slowly: a real cost that needs no special CPU. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_FILTER 2000

/* It reads an argument, so that the kernel cannot cache its answer. */
static inline bool install_slow_filter(unsigned steps)
{
    static struct sock_filter code[LONGEST_FILTER + 2];

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return false;
    for (unsigned length; steps; steps -= length) {
        length = steps < LONGEST_FILTER ? steps : LONGEST_FILTER;
        code[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                                               offsetof(struct seccomp_data, args));
        for (unsigned i = 1; i <= length; i++)
            code[i] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 31);
        code[length + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        /* Without the flag, older kernels would turn SSBD on with it. */
        if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                    &(struct sock_fprog){length + 2, code}))
            return false;
    }
    return true;
}
