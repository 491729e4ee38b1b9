/* SPDX-License-Identifier: BSD-3-Clause */
/* One move of a large call's step: all that is the same in every round. */
#ifndef TUTTI_CUDA_KERNEL_ENTRY_H
#define TUTTI_CUDA_KERNEL_ENTRY_H

#include "cuda/kernel/abi.h"
#include "plan/steps.h"

/* The addresses lack the round's place, and any offer. */
struct tutti_gpu_entry {
    uint64_t from;
    uint64_t to;
    uint64_t bytes; /* of the whole piece; 0 past the step's last entry */
    unsigned source;
    unsigned target;
    bool from_slot;
    bool to_slot;
};

TUTTI_INLINE struct tutti_gpu_entry tutti_gpu_entry_of(const struct tutti_gpu_view *view,
                                                       const struct tutti_gpu_staged *op, int index,
                                                       int i)
{
    const struct tutti_gpu_step *step = &op->steps[index];
    const bool present = i < step->entries;
    const int source = present ? tutti_steps_member(step->from.first, i, view->ranks) : 0;
    const int target = present ? tutti_steps_member(step->to.first, i, view->ranks) : 0;
    const bool owns = index == TUTTI_COLLECT && op->own && source == view->rank;
    const bool relays = index == TUTTI_COLLECT && op->relay && i == 1;
    struct tutti_gpu_entry entry = {
        owns ? op->own : step->from.address + (unsigned)source * step->from.stride,
        relays ? op->relay : step->to.address + (unsigned)target * step->to.stride,
        present ? tutti_steps_piece(step->extent, step->clips ? op->piece : 0, target) : 0,
        (unsigned)source,
        (unsigned)target,
        !owns && step->from.base == TUTTI_BASE_SLOT,
        relays || step->to.base == TUTTI_BASE_SLOT,
    };
    if (index != TUTTI_STAGES && entry.from == entry.to && !step->folds && !entry.from_slot)
        entry.bytes = 0;
    return entry;
}

#endif
