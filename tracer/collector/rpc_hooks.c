#include "rpc_hooks.h"

#include "module_types.h"
#include "memory.h"

static const struct hook_site {
    enum protocol protocol;
    const char *module, *function;
    enum hook hook;
} hook_sites[] = {
    {PROTOCOL_LUSTRE, "ptlrpc", "ptl_send_rpc", HOOK_LUSTRE_SEND},
    {PROTOCOL_LUSTRE, "ptlrpc", "lustre_msg_set_conn_cnt", HOOK_LUSTRE_SENT_MESSAGE},
    {PROTOCOL_LUSTRE, "lnet", "LNetPut", HOOK_LUSTRE_PUT},
    {PROTOCOL_LUSTRE, "ptlrpc", "sptlrpc_cli_unwrap_reply", HOOK_REPLY_READ},
    {PROTOCOL_LUSTRE, "ptlrpc", "tgt_request_handle", HOOK_LUSTRE_HANDLE},
    {PROTOCOL_LUSTRE, "ptlrpc", "lustre_msg_check_version", HOOK_LUSTRE_HANDLED_MESSAGE},
    {PROTOCOL_NFS, "sunrpc", "xprt_request_enqueue_transmit", HOOK_NFS_SEND},
    {PROTOCOL_NFS, "sunrpc", "call_decode", HOOK_REPLY_READ},
    {PROTOCOL_NFS, "nfsd", "nfsd_dispatch", HOOK_NFS_HANDLE},
    {PROTOCOL_NFS, "sunrpc", "svc_send", HOOK_NFS_REPLY},
};

static const struct {
    const char *type, *member;
    int size;
} nfs_fields[NFS_FIELDS] = {
    [TASK_REQUEST] = {"rpc_task", "tk_rqstp", 8},
    [TASK_CLIENT] = {"rpc_task", "tk_client", 8},
    [TASK_MESSAGE] = {"rpc_task", "tk_msg", 0},
    [MESSAGE_PROCEDURE] = {"rpc_message", "rpc_proc", 8},
    [PROCEDURE_NUMBER] = {"rpc_procinfo", "p_proc", 4},
    [REQUEST_XID] = {"rpc_rqst", "rq_xid", 4},
    [CLIENT_PROGRAM] = {"rpc_clnt", "cl_prog", 4},
    [CLIENT_VERSION] = {"rpc_clnt", "cl_vers", 4},
    [SERVED_XID] = {"svc_rqst", "rq_xid", 4},
    [SERVED_PROCEDURE] = {"svc_rqst", "rq_proc", 4},
    [SERVED_VERSION] = {"svc_rqst", "rq_vers", 4},
};

static bool find_nfs_offsets(struct control *control)
{
    const struct btf *btf = module_types_of("sunrpc").btf;

    for (int i = 0; btf && i < NFS_FIELDS; i++) {
        int offset =
            module_types_offset(btf, nfs_fields[i].type, nfs_fields[i].member, nfs_fields[i].size);

        if (offset < 0)
            return false;
        control->nfs_offsets[i] = offset;
    }
    return btf;
}

const char *rpc_hooks_add(struct points *points, const struct symbols *symbols,
                          enum protocol protocol, struct control *control)
{
    if (protocol == PROTOCOL_NFS && !find_nfs_offsets(control))
        return "rpc-types";
    for (const struct hook_site *at = hook_sites; at < hook_sites + COUNT(hook_sites); at++) {
        struct site *site;

        if (at->protocol != protocol)
            continue;
        site = points_add_exact(points, symbols, at->module, at->function);
        /* The handler comes first among a server's hooks: without it, this is no server. */
        if (!site && (at->hook == HOOK_LUSTRE_HANDLE || at->hook == HOOK_NFS_HANDLE))
            break;
        if (!site)
            return "rpc-hooks";
        site->point.hook = at->hook;
    }
    return NULL;
}
