/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns a call's arithmetic and signature, and a flagged plan, into the kernels' parameters. */
#include "config.h"

#include "cuda/rank.h"

/* An element in every place of a word. */
static uint64_t encode_repeat(uint64_t element, unsigned size)
{
    for (unsigned bits = 8 * size; bits < 64; bits *= 2)
        element |= element << bits;
    return element;
}

static uint64_t encode_one(enum tutti_type type)
{
    if (!tutti_type_is_float(type))
        return 1;
    if (type == TUTTI_F64)
        return 0x3ff0000000000000;
    return type == TUTTI_F32 ? tutti_float_bits(1.0F) : tutti_minifloat_narrow(type, 1.0F);
}

struct tutti_gpu_fold tutti_encode_fold(enum tutti_type type, enum tutti_operator op)
{
    const unsigned size = tutti_type_size(type);
    const bool real = tutti_type_is_float(type);
    const uint64_t signs = encode_repeat(1ULL << (8 * size - 1), size);
    struct tutti_gpu_fold fold = {
        .identity = real ? signs : 0, /* x + -0 is x for every x, which x + 0 is not */
        .method = tutti_operator_scales(op, type) ? TUTTI_METHOD_SCALE : TUTTI_METHOD_ADD,
        .format = (uint8_t)(real ? TUTTI_FORMAT_F16 + type - TUTTI_F16 : size / 4),
        .type = (uint8_t)type,
        .divides = op == TUTTI_AVG && !real,
    };
    if (op == TUTTI_PROD) {
        fold.method = TUTTI_METHOD_MULTIPLY;
        fold.identity = encode_repeat(encode_one(type), size);
    } else if (op == TUTTI_MIN || op == TUTTI_MAX) {
        /* After the flip, the wanted operand is the least, and the identity the greatest or a NaN.
         */
        fold.method = TUTTI_METHOD_LEAST;
        fold.flip = tutti_type_is_signed(type) ? signs : 0;
        if (op == TUTTI_MAX)
            fold.flip ^= real ? signs : UINT64_MAX;
        fold.identity = ~fold.flip;
    }
    return fold;
}

void tutti_encode_call(const struct tutti_call *call, struct tutti_gpu_call *op)
{
    *op = (struct tutti_gpu_call){
        .scale_is_address = call->scale_address != NULL,
        .input = call->input,
        .output = call->output,
        .signature = tutti_call_signature(call),
        .scale = call->scale_address ? (uintptr_t)call->scale_address : call->scale,
        /* Adding zeros to the one operand of a broadcast copies it. */
        .fold = {.method = TUTTI_METHOD_ADD, .format = TUTTI_FORMAT_64},
    };
    if (tutti_traits[call->kind].reduces)
        op->fold = tutti_encode_fold(call->type, call->op);
}

void tutti_encode_head(const struct tutti_call *call, const struct tutti_plan *plan, size_t size,
                       struct tutti_gpu_call *op)
{
    tutti_encode_call(call, op);
    op->size = (uint32_t)size;
    op->lanes = plan->lanes;
    op->chunk = plan->chunk;
}

static unsigned encode_mask(const struct tutti_gpu_view *view, int32_t set)
{
    if (set != TUTTI_EVERY_RANK)
        return 1U << (set ^ view->rank);
    unsigned mask = 0;
    for (int rank = 0; rank < view->ranks; rank++)
        mask |= 1U << (rank ^ view->rank);
    return mask;
}

/* No two signatures have the same mark. PreMulSum needs its peers' headers anyway. */
static uint32_t encode_mark(const struct tutti_call *call)
{
    enum {
        ARITHMETICS = TUTTI_TYPES * TUTTI_PREMULSUM,
        REDUCTIONS = (2 + TUTTI_FLAGGED_RANKS) * ARITHMETICS,
    };
    static_assert(REDUCTIONS + TUTTI_SEND * TUTTI_FLAGGED_RANKS <= 1 << 10, "a form has ten bits");
    const bool reduces = tutti_traits[call->kind].reduces;
    if (!call->bytes || call->bytes >> 22 || call->guise ||
        (reduces && call->op == TUTTI_PREMULSUM))
        return 0;
    const unsigned root = (unsigned)call->peer;
    const unsigned reduction =
        call->kind == TUTTI_REDUCE ? 2 + root : call->kind == TUTTI_ALL_REDUCE;
    const unsigned form = reduces ? reduction * ARITHMETICS + call->op * TUTTI_TYPES + call->type
                                  : REDUCTIONS + call->kind * TUTTI_FLAGGED_RANKS + root;
    return (uint32_t)call->bytes << 10 | form;
}

/* In aligned buffers only the last word can be ragged, unless pieces lie end to end. */
static uint16_t encode_tidy_lanes(const struct tutti_call *call, const struct tutti_plan *plan)
{
    const uint64_t stride = plan->scatters || plan->gathers ? plan->piece : 0;
    if (((uintptr_t)call->input | (uintptr_t)call->output | stride) % 8)
        return 0;
    return (uint16_t)(plan->extent % 8 ? (plan->extent - 1) % plan->piece / plan->chunk
                                       : plan->lanes);
}

void tutti_encode_flagged(const struct tutti_gpu *gpu, const struct tutti_call *call,
                          const struct tutti_plan *plan, struct tutti_gpu_flagged *op)
{
    const struct tutti_gpu_view *view = &gpu->view;
    const unsigned me = 1;
    const unsigned all = encode_mask(view, TUTTI_EVERY_RANK);
    const unsigned sources = encode_mask(view, plan->source);
    const unsigned sinks = encode_mask(view, plan->sink);
    const unsigned collectors = plan->relays ? all : sinks;
    const uint64_t bits = (uintptr_t)call->input | (uintptr_t)call->output | plan->extent | 8;
    *op = (struct tutti_gpu_flagged){
        .piece = (int32_t)plan->piece,
        .input_bytes = (int32_t)tutti_call_input_bytes(call, view->rank, view->ranks),
        .output_bytes = (int32_t)tutti_call_output_bytes(call, view->rank, view->ranks),
        .mark = encode_mark(call),
        .peers = (uint8_t)(all & ~me),
        .loads = (uint8_t)(sources & me ? (plan->scatters ? all : me) : 0),
        .pushes = (uint8_t)(sources & me ? collectors & ~me : 0),
        .collects = (uint8_t)(collectors & me ? sources & ~me : 0),
        .relays = (uint8_t)(plan->relays ? sinks & ~me : 0),
        .finishes = (uint8_t)(plan->relays && (sinks & me) ? all & ~me : 0),
        .stores = (uint8_t)(sinks & me ? (plan->gathers ? all : me) : 0),
        .folds = plan->relays || !plan->gathers,
        .unit = (uint8_t)(bits & -bits),
        .tidy_lanes = encode_tidy_lanes(call, plan),
        .course = plan->relays     ? TUTTI_RELAYED
                  : plan->scatters ? TUTTI_SCATTERED
                                   : TUTTI_SPREAD,
    };
    tutti_encode_head(call, plan, sizeof(*op), &op->call);
}

static enum tutti_kernel encode_brief(enum tutti_gpu_knack knack, unsigned course)
{
    return TUTTI_KERNEL_BRIEF + knack * TUTTI_COURSES + course;
}

enum tutti_kernel tutti_encode_kernel(const struct tutti_gpu_flagged *op)
{
    const struct tutti_gpu_fold *fold = &op->call.fold;
    /* A peer may run the call in a batch, and then relays each row before it sends the next. */
    if (op->call.chunk > 8 * TUTTI_TEAM)
        return op->course == TUTTI_RELAYED ? TUTTI_KERNEL_SINGLE : TUTTI_KERNEL_LONG;
    if (!op->mark || fold->method != TUTTI_METHOD_ADD || fold->divides)
        return TUTTI_KERNEL_SINGLE;
    switch (fold->format) {
    case TUTTI_FORMAT_BF16:
        return encode_brief(TUTTI_ADDS_BF16, op->course);
    case TUTTI_FORMAT_F32:
        return encode_brief(TUTTI_ADDS_F32, op->course);
    case TUTTI_FORMAT_F16:
        return encode_brief(TUTTI_ADDS_F16, op->course);
    case TUTTI_FORMAT_64:
        return encode_brief(op->folds ? TUTTI_ADDS_64 : TUTTI_KEEPS, op->course);
    default:
        return TUTTI_KERNEL_SINGLE;
    }
}
