#include "module_types.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "memory.h"

static int handle_of(const char *module)
{
    for (__u32 id = 0; !bpf_btf_get_next_id(id, &id);) {
        char name[64] = "";
        struct bpf_btf_info info = {.name = (uintptr_t)name, .name_len = sizeof(name)};
        __u32 size = sizeof(info);
        int handle = bpf_btf_get_fd_by_id(id);

        if (handle < 0)
            continue;
        if (!bpf_obj_get_info_by_fd(handle, &info, &size) && info.kernel_btf &&
            !strcmp(name, module))
            return handle;
        close(handle);
    }
    return -1;
}

static struct module_types load(const char *module)
{
    char path[PATH_MAX];
    struct btf *kernel;

    if (!*module)
        return (struct module_types){btf__load_vmlinux_btf(), 0};
    snprintf(path, sizeof(path), "/sys/kernel/btf/%s", module);
    kernel = access(path, R_OK) ? NULL : module_types_of("").btf;
    if (!kernel)
        return (struct module_types){};
    return (struct module_types){btf__load_module_btf(module, kernel), handle_of(module)};
}

struct module_types module_types_of(const char *module)
{
    struct loaded {
        char *module;
        struct module_types types;
    };
    static struct loaded *loaded;
    static size_t count;
    struct module_types types;

    for (size_t i = 0; i < count; i++)
        if (!strcmp(loaded[i].module, module))
            return loaded[i].types;
    types = load(module);
    loaded = reallocate(loaded, count + 1, sizeof(*loaded));
    loaded[count++] = (struct loaded){copy_text(module), types};
    return types;
}

int module_types_offset(const struct btf *btf, const char *type, const char *member, int size)
{
    int id = btf__find_by_name_kind(btf, type, BTF_KIND_STRUCT);
    const struct btf_type *whole = id > 0 ? btf__type_by_id(btf, id) : NULL;

    for (int i = 0; whole && i < btf_vlen(whole); i++) {
        const struct btf_member *field = btf_members(whole) + i;

        if (!strcmp(btf__name_by_offset(btf, field->name_off), member) &&
            !btf_member_bitfield_size(whole, i) &&
            (!size || btf__resolve_size(btf, field->type) == size))
            return btf_member_bit_offset(whole, i) / 8;
    }
    return -1;
}
