/* SPDX-License-Identifier: BSD-3-Clause */
/* The one-sided calls. */
#include "config.h"

#include <inttypes.h>

#include "api/group.h"
#include "comm/annex.h"
#include "comm/register.h"

/* Which signal, and whose. */
struct sided_address {
    int peer;
    int index;
    int context;
    unsigned flags;
};

static int sided_check_below(int value, int limit, const char *name, const char *bound)
{
    if (value >= 0 && value < limit)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_ARGUMENT, "%s is %d, but must be at least 0 and below %s (%d)",
                      name, value, bound, limit);
}

static int sided_read(const struct tutti_comm *comm, struct sided_address given,
                      struct tutti_call *call)
{
    int rc = sided_check_below(given.peer, comm->member.ranks, "peer", "nranks");
    if (!rc)
        rc = sided_check_below(given.index, comm->options.signals, "sigIdx", "numRmaSig");
    if (!rc)
        rc = sided_check_below(given.context, comm->options.contexts, "ctx", "numRmaCtx");
    if (!rc && given.flags)
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "flags is %u, but must be 0", given.flags);
    if (!rc)
        rc = tutti_api_check_call(comm, call->stream);
    call->peer = given.peer;
    call->signal = (uint64_t)given.context << 32 | (uint32_t)given.index;
    return rc ? rc : tutti_annex_check(comm);
}

static ncclResult_t sided_leave(struct tutti_comm *comm, enum tutti_kind kind, int status)
{
    tutti_member_label(&comm->member, status);
    tutti_comm_leave(comm);
    return tutti_group_result(tutti_traits[kind].name, status);
}

static int sided_read_put(const struct tutti_registration *target, size_t count,
                          ncclDataType_t datatype, struct tutti_call *call)
{
    const uint64_t room = target->window.panes[call->peer].bytes;
    const int rc = tutti_api_check_type(datatype);
    if (rc)
        return rc;
    if (__builtin_mul_overflow(count, tutti_type_size((enum tutti_type)datatype), &call->bytes) ||
        !tutti_range_holds(0, room, call->offset, call->bytes))
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "count %zu at peerWinOffset %" PRIu64 " does not fit into rank %d's "
                          "window of %" PRIu64 " bytes",
                          count, call->offset, call->peer, room);
    call->window = target->window.number;
    return call->bytes ? tutti_api_require(call->input, "localbuff") : TUTTI_OK;
}

ncclResult_t pncclPutSignal(const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                            ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                            unsigned int flags, ncclComm_t comm, cudaStream_t stream)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    struct tutti_call call = {
        .kind = TUTTI_PUT, .input = localbuff, .offset = peerWinOffset, .stream = stream};
    int rc = tutti_api_enter(self);
    if (rc)
        return tutti_group_result("ncclPutSignal", rc);
    rc = tutti_registration_check_window(self, peerWin, "peerWin");
    if (!rc)
        rc = sided_read(self, (struct sided_address){peer, sigIdx, ctx, flags}, &call);
    if (!rc)
        rc = sided_read_put((struct tutti_registration *)peerWin, count, datatype, &call);
    return sided_leave(self, TUTTI_PUT, rc ? rc : tutti_group_add_call(self, &call));
}
TUTTI_EXPORT(ncclPutSignal);

ncclResult_t pncclSignal(int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm,
                         cudaStream_t stream)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    struct tutti_call call = {.kind = TUTTI_SIGNAL, .stream = stream};
    int rc = tutti_api_enter(self);
    if (rc)
        return tutti_group_result("ncclSignal", rc);
    rc = sided_read(self, (struct sided_address){peer, sigIdx, ctx, flags}, &call);
    return sided_leave(self, TUTTI_SIGNAL, rc ? rc : tutti_group_add_call(self, &call));
}
TUTTI_EXPORT(ncclSignal);

static int sided_add_wait(struct tutti_comm *comm, const ncclWaitSignalDesc_t *given, void *stream)
{
    struct tutti_call call = {
        .kind = TUTTI_WAIT, .bytes = (uint64_t)given->opCnt, .stream = stream};
    const int rc =
        given->opCnt > 0
            ? sided_read(comm, (struct sided_address){given->peer, given->sigIdx, given->ctx, 0},
                         &call)
            : tutti_fail(TUTTI_ERR_ARGUMENT, "opCnt is %d, but must be at least 1", given->opCnt);
    return rc ? rc : tutti_group_add_call(comm, &call);
}

/* The descriptors make a group of their own, so a bad one leaves every signal where it is. */
ncclResult_t pncclWaitSignal(int nDesc, ncclWaitSignalDesc_t *signalDescs, ncclComm_t comm,
                             cudaStream_t stream)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_api_enter(self);
    if (rc)
        return tutti_group_result("ncclWaitSignal", rc);
    rc = nDesc > 0 ? tutti_api_require(signalDescs, "signalDescs")
                   : tutti_fail(TUTTI_ERR_ARGUMENT, "nDesc is %d, but must be at least 1", nDesc);
    tutti_group_open();
    for (int i = 0; i < nDesc && !rc; i++) {
        rc = sided_add_wait(self, &signalDescs[i], stream);
        if (rc)
            tutti_error_describe("signalDescs[%d]: %s", i, tutti_error_text());
    }
    tutti_group_fail(rc);
    const int closed = tutti_group_close();
    return sided_leave(self, TUTTI_WAIT, closed ? closed : rc);
}
TUTTI_EXPORT(ncclWaitSignal);
