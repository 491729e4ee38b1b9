/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns calls into the kernels' parameters. */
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

static struct tutti_gpu_fold encode_fold(const struct tutti_call *call)
{
    const unsigned size = tutti_type_size(call->type);
    const bool real = tutti_type_is_float(call->type);
    const uint64_t signs = encode_repeat(1ULL << (8 * size - 1), size);
    struct tutti_gpu_fold fold = {
        .identity = real ? signs : 0, /* x + -0 is x for every x, which x + 0 is not */
        .method =
            tutti_operator_scales(call->op, call->type) ? TUTTI_METHOD_SCALE : TUTTI_METHOD_ADD,
        .format = (uint8_t)(real ? TUTTI_FORMAT_F16 + call->type - TUTTI_F16 : size / 4),
        .type = (uint8_t)call->type,
        .divides = call->op == TUTTI_AVG && !real,
    };
    if (call->op == TUTTI_PROD) {
        fold.method = TUTTI_METHOD_MULTIPLY;
        fold.identity = encode_repeat(encode_one(call->type), size);
    } else if (call->op == TUTTI_MIN || call->op == TUTTI_MAX) {
        /* After the flip, the wanted operand is the least, and the identity the greatest or a NaN.
         */
        fold.method = TUTTI_METHOD_LEAST;
        fold.flip = tutti_type_is_signed(call->type) ? signs : 0;
        if (call->op == TUTTI_MAX)
            fold.flip ^= real ? signs : UINT64_MAX;
        fold.identity = ~fold.flip;
    }
    return fold;
}

void tutti_encode_collective(const struct tutti_gpu *gpu, const struct tutti_call *call,
                             struct tutti_gpu_collective *op)
{
    *op = (struct tutti_gpu_collective){
        .plan.extent = call->bytes,
        .signature = tutti_call_signature(call),
        .fold.method = TUTTI_METHOD_COPY,
        .input = call->input,
        .output = call->output,
        .scale = call->scale_address ? (uintptr_t)call->scale_address : call->scale,
        .scale_is_address = call->scale_address != NULL,
    };
    if (tutti_traits[call->kind].reduces)
        op->fold = encode_fold(call);
    if (gpu->shape.ranks > 1)
        tutti_plan_make(&gpu->shape, call, &op->plan);
    op->offers = op->plan.direct && tutti_buffers_are_shared(gpu, call);
}

uint32_t tutti_encode_transfers(const struct tutti_gpu *gpu, const struct tutti_call *calls,
                                size_t count, struct tutti_gpu_transfer *transfers)
{
    uint32_t first = 0;
    size_t head = 0;
    for (size_t i = 0; i < count; i++) {
        const struct tutti_spread spread = tutti_plan_spread(&gpu->shape, calls[i].bytes);
        transfers[i] = (struct tutti_gpu_transfer){
            .input = calls[i].input,
            .output = calls[i].output,
            .bytes = calls[i].bytes,
            .share = spread.share,
            .first = first,
            .channels = (uint16_t)spread.channels,
            .peer = calls[i].peer,
            .kind = (uint8_t)calls[i].kind,
            .last = i + 1 == count || !tutti_batch_same_chain(&calls[i], &calls[i + 1]),
        };
        /* Kernels find a chain by its head, so only that needs the width. */
        transfers[head].width = (uint16_t)tutti_max(transfers[head].width, spread.channels);
        if (transfers[i].last) {
            first += transfers[head].width;
            head = i + 1;
        }
    }
    return first;
}
