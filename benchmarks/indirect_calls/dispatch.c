// SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0-only
/* Each read of /proc/dispatch makes three indirect calls, 6, 3 and 1 times in each round.
 *
 * The first is converted by -DDIRECT, by -DGUARDED to INDIRECT_CALL_1, or by -DSTATIC to a static
 * call.
 */
#include <linux/indirect_call_wrapper.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/static_call.h>

#define ROUNDS 1000
/* Keeps the compiler from seeing through a call. */
#define OPAQUE static __attribute__((noipa))
#define STEP(name, result)                                                                         \
    OPAQUE long name(long value)                                                                   \
    {                                                                                              \
        return result;                                                                             \
    }

typedef long step(long);

STEP(add, value + 3)
STEP(flip, ~value)
STEP(shift, value >> 1)
STEP(twice, value * 2)

static step *steps[] = {add, flip, flip, shift, twice};
DEFINE_STATIC_CALL(first_step, add);

OPAQUE long first(step *next, long value)
{
    for (int i = 0; i < 6 * ROUNDS; i++)
#if defined(DIRECT)
        value = add(value);
#elif defined(GUARDED)
        value = INDIRECT_CALL_1(next, add, value);
#elif defined(STATIC)
        value = static_call(first_step)(value);
#else
        value = next(value); /* site: first */
#endif
    return value;
}

OPAQUE long second(long value)
{
    for (int i = 0; i < 3 * ROUNDS; i++)
        value = READ_ONCE(steps[1 + i % 3])(value); /* site: second */
    return value;
}

OPAQUE long third(long value)
{
    for (int i = 0; i < ROUNDS; i++)
        value = READ_ONCE(steps[i % 5])(value); /* site: third */
    return value;
}

static ssize_t dispatch(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
    *position = third(second(first(READ_ONCE(steps[0]), 0))) & 1;
    return size;
}

static const struct proc_ops operations = {.proc_read = dispatch};

static int __init offer(void)
{
    return proc_create("dispatch", 0444, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit withdraw(void)
{
    remove_proc_entry("dispatch", NULL);
}

module_init(offer);
module_exit(withdraw);
MODULE_LICENSE("Dual BSD/GPL");
