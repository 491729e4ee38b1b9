/* SPDX-License-Identifier: BSD-3-Clause */
/* The thread that has the peers map a rank's loans, and unmap them again. */
#include "config.h"

#include <stdlib.h>
#include <unistd.h>

#include "cuda/loans.h"
#include "net/descriptor.h"
#include "net/socket.h"
#include "util/sync.h"

static int lender_connect(struct gpu_loans *loans, int peer)
{
    const struct tutti_patience patience = {.member = &loans->member};
    const struct tutti_secret name = tutti_loans_derive(loans, "borrower", peer);
    struct gpu_greeting greeting = {.rank = loans->gpu->view.rank};
    memcpy(greeting.proof, tutti_loans_derive(loans, "lender", greeting.rank).bytes,
           sizeof(greeting.proof));
    int fd = tutti_socket_connect(name.bytes);
    int rc = fd < 0 ? tutti_fail_errno("connecting to a Unix socket") : TUTTI_OK;
    /* Anyone may take over the name of a peer that has gone. */
    if (!rc && !tutti_socket_is_same_user(fd))
        rc = tutti_fail(TUTTI_ERR_USAGE, "its process is another user's");
    if (!rc)
        rc = tutti_socket_send(&patience, fd, peer, &greeting, sizeof(greeting), -1);
    if (rc)
        tutti_descriptor_close(&fd);
    loans->outgoing[peer] = fd;
    return rc;
}

static int lender_send(struct gpu_loans *loans, int peer, const struct gpu_parcel *parcel, int fd)
{
    const struct tutti_patience patience = {.member = &loans->member};
    const int rc = loans->outgoing[peer] < 0 ? lender_connect(loans, peer) : TUTTI_OK;
    return rc ? rc
              : tutti_socket_send(&patience, loans->outgoing[peer], peer, parcel, sizeof(*parcel),
                                  fd);
}

/* The peers work side by side. Each that fails, or cannot be asked, leaves an address of 0. */
static void lender_ask(struct gpu_loans *loans, const struct gpu_parcel *parcel, int fd,
                       CUdeviceptr *addresses)
{
    const struct tutti_patience patience = {.member = &loans->member};
    const struct tutti_gpu_view *view = &loans->gpu->view;
    for (int peer = 0; peer < view->ranks; peer++) {
        const bool stranger = parcel->kind == PARCEL_RECALL && loans->outgoing[peer] < 0;
        addresses[peer] = peer != view->rank && !stranger && !lender_send(loans, peer, parcel, fd);
    }
    for (int peer = 0; peer < view->ranks; peer++) {
        if (addresses[peer] && tutti_socket_receive(&patience, loans->outgoing[peer], peer,
                                                    &addresses[peer], sizeof(*addresses), NULL))
            addresses[peer] = 0;
    }
    addresses[view->rank] = parcel->start;
}

static int lender_export(CUdeviceptr base, struct gpu_parcel *parcel, int *fd)
{
    CUmemGenericAllocationHandle handle;
    parcel->kind = tutti_buffer_is_plain(base) ? PARCEL_PLAIN : PARCEL_MAPPING;
    if (parcel->kind == PARCEL_PLAIN)
        return parcel->bytes == parcel->extent
                   ? TUTTI_CUDA(cuIpcGetMemHandle, &parcel->handle, base)
                   : tutti_fail(TUTTI_ERR_ARGUMENT, "it lies in several allocations");
    int rc = TUTTI_CUDA(cuMemRetainAllocationHandle, &handle, tutti_device_address(base));
    if (rc)
        return rc;
    rc = TUTTI_CUDA(cuMemExportToShareableHandle, fd, handle,
                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    cu.cuMemRelease(handle);
    return rc;
}

/* Sends the parcel that starts at its offset. */
static int lender_deliver(struct gpu_loans *loans, struct gpu_parcel *parcel,
                          CUdeviceptr *addresses)
{
    CUdeviceptr base;
    size_t bytes = 0;
    int fd = -1;
    int rc = TUTTI_CUDA(cuMemGetAddressRange, &base, &bytes, parcel->start + parcel->offset);
    parcel->bytes = bytes;
    if (!rc)
        rc = lender_export(base, parcel, &fd);
    if (rc)
        return rc;
    lender_ask(loans, parcel, tutti_descriptor_guard(fd), addresses);
    tutti_descriptor_close(&fd);
    for (int peer = 0; peer < loans->gpu->view.ranks; peer++) {
        if (!addresses[peer])
            return tutti_fail(TUTTI_ERR_REMOTE, "rank %d of the host cannot map it", peer);
    }
    return TUTTI_OK;
}

static int lender_offer(struct gpu_loans *loans, struct gpu_loan *loan, CUdeviceptr *addresses)
{
    struct gpu_parcel parcel = {.serial = loan->serial};
    CUdeviceptr last = 0;
    size_t bytes = 0;
    int rc = TUTTI_CUDA(cuMemGetAddressRange, &parcel.start, &bytes, loan->base);
    if (!rc)
        rc = TUTTI_CUDA(cuMemGetAddressRange, &last, &bytes, loan->base + loan->bytes - 1);
    parcel.extent = last + bytes - parcel.start;
    loan->shown = !rc;
    for (; !rc && parcel.offset < parcel.extent; parcel.offset += parcel.bytes)
        rc = lender_deliver(loans, &parcel, addresses);
    return rc;
}

static void lender_withdraw(struct gpu_loans *loans, struct gpu_loan *loan, CUdeviceptr *addresses)
{
    const struct gpu_parcel parcel = {.kind = PARCEL_RECALL, .serial = loan->serial};
    if (loan->shown)
        lender_ask(loans, &parcel, -1, addresses);
    loan->shown = false;
}

/* Each half of a cell carries the serial, so a kernel may read the record at any moment. */
static void lender_publish(const struct gpu_loans *loans, const struct gpu_loan *loan,
                           const CUdeviceptr *addresses)
{
    const struct tutti_gpu_view *view = &loans->gpu->view;
    for (int word = 0; word < 2 * view->ranks; word++) {
        const uint64_t shift = addresses[word / 2] - addresses[view->rank];
        tutti_release(&loan->record[word],
                      (uint64_t)loan->serial << 32 | (uint32_t)(shift >> word % 2 * 32));
    }
}

/* These two need the lock, and let go of it meanwhile. */

static void lender_lend(struct gpu_loans *loans, struct gpu_loan *loan, CUdeviceptr *addresses)
{
    pthread_mutex_unlock(&loans->lock);
    const int rc = lender_offer(loans, loan, addresses);
    tutti_log(TUTTI_LOG_REG, "rank %d's buffer at %#llx (%zu bytes) %s%s", loans->member.rank,
              loan->base, loan->bytes, rc ? "will be copied: " : "is mapped by its host's ranks",
              rc ? tutti_error_text() : "");
    if (rc)
        lender_withdraw(loans, loan, addresses);
    pthread_mutex_lock(&loans->lock);
    if (loan->state == LOAN_PENDING)
        loan->state = rc || loans->ended ? LOAN_REFUSED : LOAN_MAPPED;
    if (loan->state == LOAN_MAPPED)
        lender_publish(loans, loan, addresses);
}

static void lender_recall(struct gpu_loans *loans, struct gpu_loan *loan, CUdeviceptr *addresses)
{
    pthread_mutex_unlock(&loans->lock);
    if (!tutti_loans_outlast(loans))
        lender_withdraw(loans, loan, addresses);
    pthread_mutex_lock(&loans->lock);
    LIST_REMOVE(loan, link);
    LIST_INSERT_HEAD(&loans->spare, loan, link);
    atomic_fetch_sub(&loans->count, 1);
    loans->recalls--;
}

/* Recalls go first, as they free memory. The oldest loan is the last of the list. */
static struct gpu_loan *lender_choose(const struct gpu_loans *loans)
{
    const enum gpu_loan_state wanted = loans->recalls ? LOAN_RECALLED : LOAN_PENDING;
    struct gpu_loan *chosen = NULL;
    for (struct gpu_loan *loan = LIST_FIRST(&loans->lent); loan; loan = LIST_NEXT(loan, link))
        chosen = loan->state == wanted ? loan : chosen;
    return chosen;
}

void *tutti_lender_run(void *argument)
{
    struct gpu_loans *loans = argument;
    CUdeviceptr addresses[TUTTI_GPU_RANKS] = {0};
    struct tutti_scope scope;
    tutti_log_set_device(loans->gpu->place.device);
    tutti_scope_enter(&scope, loans->gpu->place.context);
    tutti_scope_relax(&scope);
    pthread_mutex_lock(&loans->lock);
    while (!atomic_load(&loans->member.aborted)) {
        struct gpu_loan *loan = lender_choose(loans);
        if (!loan)
            pthread_cond_wait(&loans->changed, &loans->lock);
        else if (loan->state == LOAN_PENDING)
            lender_lend(loans, loan, addresses);
        else
            lender_recall(loans, loan, addresses);
    }
    pthread_mutex_unlock(&loans->lock);
    tutti_scope_leave(&scope);
    return NULL;
}
