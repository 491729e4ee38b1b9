/* SPDX-License-Identifier: BSD-3-Clause */
/* A call cites the loans that its buffers lie in, whose records say where peers have them. */
#include "config.h"

#include "cuda/loans.h"
#include "util/sync.h"

/* Needs the lock. */
static bool citations_find(struct gpu_loans *loans, const char *buffer, uint64_t bytes,
                           const uint64_t **record, uint32_t *serial)
{
    const CUdeviceptr address = tutti_device_pointer(buffer);
    if (bytes == 0)
        return true;
    for (struct gpu_loan *loan = LIST_FIRST(&loans->lent); loan; loan = LIST_NEXT(loan, link)) {
        if (tutti_range_holds(loan->base, loan->bytes, address, bytes) &&
            tutti_loan_is_live(loans, loan)) {
            *record = loan->record;
            *serial = loan->serial;
            return true;
        }
    }
    return false;
}

static bool citations_are_possible(struct gpu_loans *loans)
{
    return loans && atomic_load_explicit(&loans->count, memory_order_relaxed) > 0;
}

bool tutti_citations_make(const struct tutti_gpu *gpu, const struct tutti_call *call,
                          struct tutti_gpu_staged *op)
{
    struct gpu_loans *loans = gpu->loans;
    const int rank = gpu->view.rank;
    const int ranks = gpu->view.ranks;
    if (!citations_are_possible(loans))
        return false;
    pthread_mutex_lock(&loans->lock);
    const bool lent =
        citations_find(loans, call->input, tutti_call_input_bytes(call, rank, ranks),
                       &op->citation.records[0], &op->citation.serials[0]) &&
        citations_find(loans, call->output, tutti_call_output_bytes(call, rank, ranks),
                       &op->citation.records[1], &op->citation.serials[1]);
    pthread_mutex_unlock(&loans->lock);
    if (lent)
        op->citation.found = (uint64_t *)((char *)gpu->view.state + gpu->view.docket_offset +
                                          sizeof(struct tutti_gpu_docket));
    return lent;
}

void tutti_citations_make_send(const struct tutti_gpu *gpu, struct tutti_gpu_transfer *send)
{
    struct gpu_loans *loans = gpu->loans;
    if (!citations_are_possible(loans))
        return;
    pthread_mutex_lock(&loans->lock);
    if (citations_find(loans, send->input, send->bytes, &send->record, &send->serial))
        send->route = TUTTI_ROUTE_CITED;
    pthread_mutex_unlock(&loans->lock);
}

/* Says whether a peer has mapped a buffer, and where. One that a call does not use has no record.
 */
static bool citations_read(const uint64_t *record, uint32_t serial, int peer, const char *buffer,
                           uint64_t *offer)
{
    const uint64_t low = record ? tutti_acquire(&record[2 * peer]) : 0;
    const uint64_t high = record ? tutti_acquire(&record[2 * peer + 1]) : 0;
    *offer = (uintptr_t)buffer + (high << 32 | (uint32_t)low);
    return low >> 32 == serial && high >> 32 == serial;
}

bool tutti_citations_look_up(const struct tutti_gpu *gpu, const struct tutti_gpu_staged *op,
                             uint64_t *offers)
{
    const char *const buffers[] = {op->call.input, op->call.output};
    bool mapped = true;
    /* Pairs with the fence in tutti_loans_outlast(): it sees this launch, or we its change. */
    tutti_fence();
    for (int i = 0; i < 2 * gpu->view.ranks; i++)
        mapped &= citations_read(op->citation.records[i % 2], op->citation.serials[i % 2], i / 2,
                                 buffers[i % 2], &offers[i]);
    return mapped;
}

bool tutti_citations_look_up_send(struct tutti_gpu_transfer *send)
{
    /* As above. */
    tutti_fence();
    const bool mapped =
        citations_read(send->record, send->serial, send->peer, send->input, &send->offer);
    send->route = mapped ? TUTTI_ROUTE_LENT : TUTTI_ROUTE_STAGED;
    return mapped;
}
