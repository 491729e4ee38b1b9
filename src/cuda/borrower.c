/* SPDX-License-Identifier: BSD-3-Clause */
/* The thread that maps the peers' loans, for as long as their connections last. */
#include "config.h"

#include <sodium.h>
#include <stdlib.h>

#include "cuda/loans.h"
#include "net/descriptor.h"
#include "net/socket.h"
#include "util/sync.h"

enum {
    LULL_MILLISECONDS = 2 /* between tries */
};

static bool borrower_shares_process(const struct gpu_loans *loans, int owner)
{
    return tutti_cards_share_process(&loans->cards[owner], &loans->cards[loans->gpu->view.rank]);
}

/* Needs the lock. A serial of 0 stands for any. */
static struct gpu_mapping *borrower_find(const struct gpu_loans *loans, int owner, uint32_t serial)
{
    struct gpu_mapping *mapping = LIST_FIRST(&loans->mappings);
    while (mapping && (mapping->owner != owner || (serial && mapping->first.serial != serial)))
        mapping = LIST_NEXT(mapping, link);
    return mapping;
}

/* A process cannot open its own handles, and needs none. */
static int borrower_open(const struct gpu_loans *loans, struct gpu_mapping *mapping)
{
    const struct gpu_parcel *first = &mapping->first;
    if (first->kind == PARCEL_MAPPING)
        return TUTTI_CUDA(cuMemAddressReserve, &mapping->address, first->extent, 2 * TUTTI_MIB, 0,
                          0);
    if (!borrower_shares_process(loans, mapping->owner))
        return TUTTI_CUDA(cuIpcOpenMemHandle, &mapping->address, first->handle,
                          CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    mapping->address = first->start;
    return tutti_buffers_reach(loans->gpu, loans->cards[mapping->owner].context);
}

static int borrower_extend(const struct gpu_loans *loans, struct gpu_mapping *mapping,
                           const struct gpu_parcel *parcel, int fd)
{
    const CUmemAccessDesc access = tutti_memory_access(loans->gpu->place.device);
    const CUdeviceptr at = mapping->address + parcel->offset;
    CUmemGenericAllocationHandle handle;
    int rc = tutti_memory_import(fd, &handle);
    if (rc)
        return rc;
    rc = TUTTI_CUDA(cuMemMap, at, parcel->bytes, 0, handle, 0);
    cu.cuMemRelease(handle);
    if (rc)
        return rc;
    mapping->mapped += parcel->bytes;
    return TUTTI_CUDA(cuMemSetAccess, at, parcel->bytes, &access, 1);
}

static int borrower_add(struct gpu_loans *loans, int owner, const struct gpu_parcel *parcel,
                        struct gpu_mapping **mappingp)
{
    struct gpu_mapping *mapping = malloc(sizeof(*mapping));
    if (!mapping)
        return tutti_fail_memory();
    *mapping = (struct gpu_mapping){.owner = owner, .first = *parcel};
    const int rc = borrower_open(loans, mapping);
    if (rc) {
        free(mapping);
        return rc;
    }
    pthread_mutex_lock(&loans->lock);
    LIST_INSERT_HEAD(&loans->mappings, mapping, link);
    pthread_mutex_unlock(&loans->lock);
    *mappingp = mapping;
    return TUTTI_OK;
}

/* Only this thread changes the list, so it reads it without the lock. */
static CUdeviceptr borrower_map(struct gpu_loans *loans, int owner, const struct gpu_parcel *parcel,
                                int fd)
{
    struct gpu_mapping *mapping = borrower_find(loans, owner, parcel->serial);
    int rc = mapping ? TUTTI_OK : borrower_add(loans, owner, parcel, &mapping);
    if (!rc && parcel->kind == PARCEL_MAPPING)
        rc = borrower_extend(loans, mapping, parcel, fd);
    if (rc)
        tutti_log(TUTTI_LOG_REG, "rank %d cannot map a peer's buffer: %s", loans->member.rank,
                  tutti_error_text());
    return rc ? 0 : mapping->address;
}

static void borrower_unmap(struct gpu_loans *loans, struct gpu_mapping *mapping)
{
    pthread_mutex_lock(&loans->lock);
    while (mapping->holds && !atomic_load(&loans->member.aborted))
        pthread_cond_wait(&loans->changed, &loans->lock);
    LIST_REMOVE(mapping, link);
    pthread_mutex_unlock(&loans->lock);
    if (mapping->first.kind == PARCEL_PLAIN && !borrower_shares_process(loans, mapping->owner)) {
        LIST_INSERT_HEAD(&loans->closing, mapping, link);
        return;
    }
    if (mapping->mapped)
        cu.cuMemUnmap(mapping->address, mapping->mapped);
    if (mapping->first.kind == PARCEL_MAPPING)
        cu.cuMemAddressFree(mapping->address, mapping->first.extent);
    free(mapping);
}

void tutti_borrower_close(struct gpu_loans *loans)
{
    for (struct gpu_mapping *mapping = LIST_FIRST(&loans->closing), *next; mapping;
         mapping = next) {
        next = LIST_NEXT(mapping, link);
        cu.cuIpcCloseMemHandle(mapping->address);
        free(mapping);
    }
    LIST_INIT(&loans->closing);
}

static void borrower_tidy(struct gpu_loans *loans)
{
    CUcontext context = loans->gpu->place.context;
    if (LIST_EMPTY(&loans->closing) || !tutti_lull_begin(context))
        return;
    tutti_borrower_close(loans);
    tutti_lull_end(context);
}

void tutti_borrower_drop(struct gpu_loans *loans, int owner)
{
    for (struct gpu_mapping *mapping; (mapping = borrower_find(loans, owner, 0));)
        borrower_unmap(loans, mapping);
}

/*
 * The owner may have left an offer behind. A collective takes that up only if it makes one itself,
 * but any receive may read a send's. So without a farewell the mappings stay until this rank ends.
 */
static void borrower_bury(struct gpu_loans *loans, int owner, bool farewell)
{
    tutti_descriptor_close(&loans->incoming[owner].fd);
    pthread_mutex_lock(&loans->lock);
    loans->ended = true;
    for (struct gpu_loan *loan = LIST_FIRST(&loans->lent); loan; loan = LIST_NEXT(loan, link))
        tutti_loan_conceal(loans, loan);
    pthread_mutex_unlock(&loans->lock);
    if (farewell && !tutti_loans_outlast(loans))
        tutti_borrower_drop(loans, owner);
}

static int borrower_serve(struct gpu_loans *loans, int owner)
{
    const struct tutti_patience patience = {.member = &loans->member};
    const int socket = loans->incoming[owner].fd;
    struct gpu_parcel parcel;
    struct gpu_mapping *recalled = NULL;
    CUdeviceptr address = 0;
    int fd = -1;
    const int rc = tutti_socket_receive(&patience, socket, owner, &parcel, sizeof(parcel), &fd);
    tutti_descriptor_guard(fd);
    if (!rc && parcel.kind == PARCEL_FAREWELL) {
        borrower_bury(loans, owner, true);
        return TUTTI_OK;
    }
    if (!rc && parcel.kind != PARCEL_RECALL)
        address = borrower_map(loans, owner, &parcel, fd);
    else if (!rc && (recalled = borrower_find(loans, owner, parcel.serial)))
        borrower_unmap(loans, recalled);
    tutti_descriptor_close(&fd);
    if (recalled)
        borrower_tidy(loans);
    return rc ? rc : tutti_socket_send(&patience, socket, owner, &address, sizeof(address), -1);
}

static void borrower_admit(struct gpu_loans *loans, int listener)
{
    const struct tutti_patience patience = {.member = &loans->member,
                                            .deadline = tutti_now() + 5 * TUTTI_SECOND};
    struct gpu_greeting greeting;
    int fd = tutti_socket_accept(listener);
    /* Without a descriptor to spare, the listener stays ready. */
    if (fd < 0 && !atomic_load(&loans->member.aborted))
        tutti_back_off(0);
    if (fd >= 0 && tutti_socket_is_same_user(fd) &&
        !tutti_socket_receive(&patience, fd, -1, &greeting, sizeof(greeting), NULL) &&
        sodium_memcmp(greeting.proof, tutti_loans_derive(loans, "lender", greeting.rank).bytes,
                      sizeof(greeting.proof)) == 0 &&
        (unsigned)greeting.rank < (unsigned)loans->gpu->view.ranks &&
        loans->incoming[greeting.rank].fd < 0)
        loans->incoming[greeting.rank].fd = fd;
    else
        tutti_descriptor_close(&fd);
}

static void borrower_attend(struct gpu_loans *loans)
{
    const int ranks = loans->gpu->view.ranks;
    for (int owner = 0; owner < ranks; owner++) {
        if (loans->incoming[owner].revents && borrower_serve(loans, owner))
            borrower_bury(loans, owner, false);
    }
    if (loans->incoming[ranks].revents)
        borrower_admit(loans, loans->incoming[ranks].fd);
}

void *tutti_borrower_run(void *argument)
{
    struct gpu_loans *loans = argument;
    tutti_log_set_device(loans->gpu->place.device);
    for (;;) {
        struct tutti_scope scope;
        const int ready = poll(loans->incoming, (nfds_t)loans->gpu->view.ranks + 1,
                               LIST_EMPTY(&loans->closing) ? -1 : LULL_MILLISECONDS);
        if (atomic_load(&loans->member.aborted))
            return NULL;
        tutti_scope_enter(&scope, loans->gpu->place.context);
        tutti_scope_relax(&scope);
        if (ready > 0)
            borrower_attend(loans);
        else
            borrower_tidy(loans);
        tutti_scope_leave(&scope);
    }
}

char *tutti_gpu_hold_loan(struct tutti_gpu *gpu, int owner, uint32_t serial, uint64_t theirs)
{
    struct gpu_loans *loans = gpu->loans;
    pthread_mutex_lock(&loans->lock);
    struct gpu_mapping *mapping = borrower_find(loans, owner, serial);
    if (mapping)
        mapping->holds++;
    pthread_mutex_unlock(&loans->lock);
    return mapping ? tutti_device_address(mapping->address + theirs - mapping->first.start) : NULL;
}

void tutti_gpu_release_loan(struct tutti_gpu *gpu, int owner, uint32_t serial)
{
    struct gpu_loans *loans = gpu->loans;
    pthread_mutex_lock(&loans->lock);
    borrower_find(loans, owner, serial)->holds--;
    pthread_cond_broadcast(&loans->changed);
    pthread_mutex_unlock(&loans->lock);
}
