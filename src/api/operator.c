/* SPDX-License-Identifier: BSD-3-Clause */
/* Reduction operators, built in and the user's. */
#include "config.h"

#include <stdlib.h>

#include "api/api.h"

/* A user operator's value holds its index, below a tag that tells communicators apart. */
enum {
    INDEX_BITS = 20,
    MOST_OPS = 1 << INDEX_BITS,
    TAGS = 2047
};

static unsigned operator_tag(const struct tutti_comm *comm)
{
    return (unsigned)(comm->serial % TAGS + 1) << INDEX_BITS;
}

static int operator_find(const struct tutti_comm *comm, ncclRedOp_t op,
                         struct tutti_user_op **found)
{
    const size_t index = (unsigned)op - operator_tag(comm);
    if (index >= comm->user_op_count || !comm->user_ops[index].live)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "op %d is not a user operator of this communicator",
                          (int)op);
    *found = &comm->user_ops[index];
    return TUTTI_OK;
}

static uint64_t operator_reciprocal(enum tutti_type type, int ranks)
{
    /* Integer division, so that the caller's rounding mode has no say. */
    const int mantissa = type == TUTTI_F64 ? 52 : 23;
    const int bias = type == TUTTI_F64 ? 1023 : 127;
    const int exponent = ranks > 1 ? 32 - __builtin_clz((unsigned)ranks - 1) : 0;
    const unsigned __int128 scaled = (unsigned __int128)1 << (mantissa + exponent);
    const uint64_t significand = (uint64_t)((scaled + (unsigned)ranks / 2) / (unsigned)ranks);
    return ((uint64_t)(bias - exponent - 1) << mantissa) + significand;
}

int tutti_api_read_op(const struct tutti_comm *comm, ncclRedOp_t op, struct tutti_call *call)
{
    if ((unsigned)op < ncclNumOps) {
        call->op = (enum tutti_operator)op;
        if (tutti_operator_scales(call->op, call->type))
            call->scale = operator_reciprocal(call->type, comm->member.ranks);
        return TUTTI_OK;
    }
    struct tutti_user_op *user;
    const int rc = operator_find(comm, op, &user);
    if (rc)
        return rc;
    if (user->type != call->type)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "op was made for %s, but datatype is %s",
                          tutti_type_name(user->type), tutti_type_name(call->type));
    call->op = TUTTI_PREMULSUM;
    call->scale = user->scale;
    call->scale_address = user->scale_address;
    return TUTTI_OK;
}

static int operator_add(struct tutti_comm *comm, struct tutti_user_op user, ncclRedOp_t *op)
{
    size_t index = 0;
    while (index < comm->user_op_count && comm->user_ops[index].live)
        index++;
    if (index == MOST_OPS)
        return tutti_fail(TUTTI_ERR_USAGE, "comm has %d operators already; destroy some", MOST_OPS);
    if (index == comm->user_op_count) {
        struct tutti_user_op *grown = reallocarray(comm->user_ops, index + 1, sizeof(*grown));
        if (!grown)
            return tutti_fail_memory();
        comm->user_ops = grown;
        comm->user_op_count++;
    }
    comm->user_ops[index] = user;
    *op = (ncclRedOp_t)(operator_tag(comm) + index);
    return TUTTI_OK;
}

static int operator_create(struct tutti_comm *comm, ncclRedOp_t *op, const void *scalar,
                           ncclDataType_t datatype, ncclScalarResidence_t residence)
{
    struct tutti_user_op user = {.live = true, .type = (enum tutti_type)datatype};
    int rc = tutti_api_require(op, "op");
    if (!rc)
        rc = tutti_api_require(scalar, "scalar");
    if (!rc)
        rc = tutti_api_check_type(datatype);
    if (rc)
        return rc;
    if (residence == ncclScalarDevice) {
        user.scale_address = scalar;
    } else if (residence == ncclScalarHostImmediate) {
        user.scale = tutti_scale_read(user.type, scalar);
    } else {
        return tutti_fail(TUTTI_ERR_ARGUMENT, "residence %d is not an ncclScalarResidence_t",
                          (int)residence);
    }
    return operator_add(comm, user, op);
}

ncclResult_t pncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
                                       ncclScalarResidence_t residence, ncclComm_t comm)
{
    int rc = tutti_api_enter(tutti_api_comm(comm));
    if (!rc) {
        rc = operator_create(tutti_api_comm(comm), op, scalar, datatype, residence);
        tutti_comm_leave(tutti_api_comm(comm));
    }
    return tutti_api_result("ncclRedOpCreatePreMulSum", rc);
}
TUTTI_EXPORT(ncclRedOpCreatePreMulSum);

ncclResult_t pncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm)
{
    int rc = tutti_comm_enter(tutti_api_comm(comm));
    if (!rc) {
        struct tutti_user_op *user;
        rc = operator_find(tutti_api_comm(comm), op, &user);
        if (!rc)
            user->live = false;
        tutti_comm_leave(tutti_api_comm(comm));
    }
    return tutti_api_result("ncclRedOpDestroy", rc);
}
TUTTI_EXPORT(ncclRedOpDestroy);
