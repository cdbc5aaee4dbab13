// The static libelf of elfutils 0.192, which Debian 13 has, calls these two and lacks them
// (sourceware bug 32293). Its tree starts with the root, and the collector never adds a node.
#include <search.h>
#include <stddef.h>

__attribute__((weak)) void eu_search_tree_init(void **root)
{
    *root = NULL;
}

__attribute__((weak)) void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
}
