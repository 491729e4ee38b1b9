/* SPDX-License-Identifier: BSD-3-Clause */
/* The header of each collective, by which ranks compare their calls and pass their scales. */
#ifndef TUTTI_CUDA_KERNEL_HEADER_CUH
#define TUTTI_CUDA_KERNEL_HEADER_CUH

#include "cuda/kernel/lane.cuh"

struct header {
    tutti_signature signature;
    uint64_t scale;
    bool arrived;
};

DEV_INLINE header header_read(const tutti_gpu_line *line, uint64_t call)
{
    const auto *cells = reinterpret_cast<const dev_vector *>(line->header[call & 1]);
    const dev_vector bytes = dev_peek_pair_if(true, cells);
    const dev_vector form = dev_peek_pair_if(true, cells + 1);
    const dev_vector scale = dev_peek_pair_if(true, cells + 2);
    const auto flag = (uint32_t)call;
    const dev_vector blank = cell_pack(0, flag);
    return {{cell_payload(bytes), cell_payload(form)},
            cell_payload(scale),
            !(cell_compare(bytes, blank) | cell_compare(form, blank) | cell_compare(scale, blank))};
}

DEV_INLINE void header_write(tutti_gpu_line *line, uint64_t call, tutti_signature signature,
                             uint64_t scale)
{
    auto *cells = reinterpret_cast<dev_vector *>(line->header[call & 1]);
    dev_poke_pair_if(true, cells, cell_pack(signature.bytes, (uint32_t)call));
    dev_poke_pair_if(true, cells + 1, cell_pack(signature.form, (uint32_t)call));
    dev_poke_pair_if(true, cells + 2, cell_pack(scale, (uint32_t)call));
}

DEV_INLINE bool signature_equals(tutti_signature a, tutti_signature b)
{
    return !((a.bytes ^ b.bytes) | (a.form ^ b.form));
}

static DEV_OUTLINE uint64_t scale_load(const void *from, tutti_type type)
{
    const unsigned size = tutti_type_size(type);
    return tutti_scale_from_element(type, size == 1   ? dev_load<uint8_t>(from)
                                          : size == 2 ? dev_load<uint16_t>(from)
                                          : size == 4 ? dev_load<uint32_t>(from)
                                                      : dev_load<uint64_t>(from));
}

DEV_INLINE uint64_t collective_scale(const tutti_gpu_call &op)
{
    if (__builtin_expect(op.scale_is_address, 0))
        return scale_load(reinterpret_cast<const void *>(op.scale), (tutti_type)op.fold.type);
    return op.scale;
}

/*
 * A call starts with a header to every peer, and does not end before theirs have come. So no rank
 * is ever more than one call ahead, and what alternates by call needs no other credit. In a marked
 * call (see flagged.cuh) the data does both jobs.
 */
template <bool few> DEV_INLINE void header_publish(lane &self, const tutti_gpu_call &op)
{
    self.calls++;
    self.for_ranks<few>(LANE_SPEAKS, [&](int peer) {
        if (self.alive)
            header_write(self.line(peer, self.view.rank), self.calls, op.signature,
                         collective_scale(op));
    });
}

/*
 * The slow part of a wait is out of line, as every instruction near a kernel's path has to be
 * fetched. It returns false if the call is to be given up.
 */
static DEV_OUTLINE bool header_linger(const tutti_gpu_view *view, const tutti_gpu_call *op,
                                      uint64_t calls, int peer)
{
    const lane self(*view, calls);
    header theirs;
    for (patience waiting = {DEV_POLLS - 1};
         !(theirs = header_read(self.line(view->rank, peer), calls)).arrived;) {
        if (!waiting.pause(self.errand_of(*op), peer, self.index == 0))
            return false;
    }
    if (signature_equals(theirs.signature, op->signature))
        return true;
    errand_fail(self.errand_of(*op), self.index ? TUTTI_NO_FAULT : TUTTI_FAULT_MISMATCH, peer,
                theirs.signature);
    return false;
}

/* Checks every rank's header. After the next barrier, the scales can be read. */
template <bool few> DEV_INLINE void header_await(lane &self, const tutti_gpu_call &op)
{
    self.for_ranks<few>(LANE_LISTENS, [&](int peer) {
        const tutti_gpu_line *line = self.line(self.view.rank, peer);
        for (patience waiting; self.alive;) {
            const header theirs = header_read(line, self.calls);
            self.scales()[peer] = theirs.scale;
            if (theirs.arrived && signature_equals(theirs.signature, op.signature))
                break;
            if (waiting.is_due())
                self.alive = header_linger(&self.view, &op, self.calls, peer);
        }
    });
}

#endif
