/* SPDX-License-Identifier: BSD-3-Clause */
/* The list of a rank's loans, as its program's threads use it. */
#include "config.h"

#include "cuda/loans.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "net/descriptor.h"
#include "net/socket.h"
#include "util/sync.h"
#include "util/thread.h"

/* Peers usually unmap in a moment, and the memory is then free as soon as the program frees it. */
#define RECALL_PATIENCE (50 * TUTTI_MILLISECOND)

enum {
    SHELF_RECORDS = 512
};

struct tutti_secret tutti_loans_derive(const struct gpu_loans *loans, const char *purpose, int rank)
{
    return tutti_secret_derive(&loans->secret, purpose, &rank, sizeof(rank));
}

static int loans_open(struct gpu_loans *loans, const struct gpu_card *cards)
{
    const int ranks = loans->gpu->view.ranks;
    loans->cards = calloc((size_t)ranks, sizeof(*cards));
    loans->outgoing = calloc((size_t)ranks, sizeof(*loans->outgoing));
    loans->incoming = calloc((size_t)ranks + 1, sizeof(*loans->incoming));
    if (!loans->cards || !loans->outgoing || !loans->incoming)
        return tutti_fail_memory();
    memcpy(loans->cards, cards, (size_t)ranks * sizeof(*cards));
    for (int rank = 0; rank <= ranks; rank++)
        loans->incoming[rank] = (struct pollfd){-1, POLLIN, 0};
    memset(loans->outgoing, -1, (size_t)ranks * sizeof(*loans->outgoing));
    const struct tutti_secret name = tutti_loans_derive(loans, "borrower", loans->gpu->view.rank);
    int *listener = &loans->incoming[ranks].fd;
    int rc = tutti_socket_listen(name.bytes, listener);
    if (!rc && *listener < 0)
        rc = tutti_fail(TUTTI_ERR_SYSTEM, "the name of the socket for registered buffers is taken");
    if (!rc)
        rc = tutti_thread_start(tutti_borrower_run, loans, &loans->borrower);
    loans->borrows = !rc;
    if (rc)
        tutti_descriptor_close(listener);
    return rc;
}

static int loans_allocate(struct tutti_gpu *gpu, const struct gpu_card *cards,
                          const unsigned char *secret)
{
    struct gpu_loans *loans = malloc(sizeof(*loans));
    if (!loans)
        return tutti_fail_memory();
    *loans = (struct gpu_loans){.gpu = gpu,
                                .member.rank = gpu->member->rank,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .fetching = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    memcpy(loans->secret.bytes, secret, sizeof(loans->secret.bytes));
    gpu->loans = loans;
    return loans_open(loans, cards);
}

int tutti_loans_create(struct tutti_gpu *gpu, const struct gpu_card *cards,
                       struct tutti_bootstrap *bootstrap)
{
    unsigned char secret[TUTTI_SECRET_BYTES];
    void *all = NULL;
    randombytes_buf(secret, sizeof(secret));
    int rc = tutti_bootstrap_gather(bootstrap, secret, sizeof(secret), &all);
    if (!rc)
        rc = loans_allocate(gpu, cards, all);
    free(all);
    rc = tutti_bootstrap_agree(bootstrap, rc);
    if (rc) {
        tutti_loans_destroy(gpu->loans, true);
        gpu->loans = NULL;
    }
    return rc;
}

/* Without loans, puts are carried. */
void tutti_gpu_allow_loans(struct tutti_gpu *gpu, struct tutti_bootstrap *near)
{
    struct gpu_cards cards = {0};
    struct tutti_scope scope;
    if (gpu->loans || !tutti_gpu_has_peer_access(gpu))
        return;
    const int rc = tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    tutti_cards_exchange(gpu, near, rc, &cards);
    if (cards.all)
        tutti_loans_create(gpu, cards.all, near);
    tutti_cards_release(&cards);
    tutti_scope_leave(&scope);
}

static void loans_stop(struct gpu_loans *loans, bool drained)
{
    static const struct gpu_parcel farewell = {.kind = PARCEL_FAREWELL};
    const int ranks = loans->gpu->view.ranks;
    pthread_mutex_lock(&loans->lock);
    atomic_store(&loans->member.aborted, true);
    pthread_cond_broadcast(&loans->changed);
    pthread_mutex_unlock(&loans->lock);
    shutdown(loans->incoming[ranks].fd, SHUT_RDWR);
    if (loans->lends)
        pthread_join(loans->lender, NULL);
    /* This is how the peers learn that every loan is over. */
    for (int rank = 0; rank < ranks; rank++) {
        if (drained && loans->outgoing[rank] >= 0)
            send(loans->outgoing[rank], &farewell, sizeof(farewell), MSG_NOSIGNAL | MSG_DONTWAIT);
        tutti_descriptor_close(&loans->outgoing[rank]);
    }
    pthread_join(loans->borrower, NULL);
    for (int rank = 0; rank <= ranks; rank++) {
        tutti_descriptor_close(&loans->incoming[rank].fd);
        tutti_borrower_drop(loans, rank);
    }
    tutti_borrower_close(loans);
}

static void loans_free_from(struct gpu_loan *loan)
{
    for (struct gpu_loan *next; loan; loan = next) {
        next = LIST_NEXT(loan, link);
        free(loan);
    }
}

void tutti_loans_destroy(struct gpu_loans *loans, bool drained)
{
    if (!loans)
        return;
    if (loans->borrows)
        loans_stop(loans, drained);
    loans_free_from(LIST_FIRST(&loans->lent));
    loans_free_from(LIST_FIRST(&loans->spare));
    while (!SLIST_EMPTY(&loans->shelves)) {
        struct gpu_shelf *shelf = SLIST_FIRST(&loans->shelves);
        SLIST_REMOVE_HEAD(&loans->shelves, link);
        cu.cuMemFreeHost(shelf->records);
        free(shelf);
    }
    free(loans->cards);
    free(loans->outgoing);
    free(loans->incoming);
    free(loans);
}

void tutti_loan_conceal(const struct gpu_loans *loans, const struct gpu_loan *loan)
{
    for (int word = 0; word < 2 * loans->gpu->view.ranks; word++)
        tutti_release(&loan->record[word], 0);
}

/* Both threads use the one pinned word. A copy is not held up by kernels, as a gate could be. */
static int loans_fetch(struct gpu_loans *loans, CUstream stream, size_t offset, uint64_t *word)
{
    struct tutti_gpu *gpu = loans->gpu;
    pthread_mutex_lock(&loans->fetching);
    int rc = TUTTI_CUDA(cuMemcpyAsync, tutti_device_pointer(&gpu->status->fetched),
                        tutti_device_pointer(gpu->view.state) + offset, sizeof(*word), stream);
    if (!rc)
        rc = tutti_stream_await(gpu, stream, NULL);
    *word = gpu->status->fetched;
    pthread_mutex_unlock(&loans->fetching);
    return rc;
}

static int loans_pause(struct gpu_loans *loans, uint64_t since)
{
    tutti_back_off(since);
    return tutti_member_check(&loans->member);
}

static int loans_await_count(struct gpu_loans *loans, CUstream stream, size_t offset,
                             uint64_t wanted)
{
    uint64_t count = 0;
    int rc = TUTTI_OK;
    for (const uint64_t since = tutti_now(); !rc && count < wanted;) {
        rc = loans_fetch(loans, stream, offset, &count);
        if (!rc && count < wanted)
            rc = loans_pause(loans, since);
    }
    return rc;
}

/* Each count is odd while a lookup may be under way: first the host's, and then a kernel's. */
int tutti_loans_outlast(struct gpu_loans *loans)
{
    struct tutti_gpu *gpu = loans->gpu;
    const size_t begun = gpu->view.docket_offset + offsetof(struct tutti_gpu_docket, begun);
    CUstream stream = NULL;
    uint64_t turn = 0;
    if (!gpu->shape.mapped || gpu->peer_devices)
        return TUTTI_OK;
    /* Pairs with the fences in tutti_citations_look_up() and docket_open(). */
    tutti_fence();
    const uint64_t steps = atomic_load(&gpu->lull.steps);
    int rc = TUTTI_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    for (const uint64_t since = tutti_now();
         !rc && steps % 2 && atomic_load(&gpu->lull.steps) == steps;)
        rc = loans_pause(loans, since);
    if (!rc)
        rc = loans_await_count(loans, stream, offsetof(struct tutti_gpu_state, finished),
                               atomic_load(&gpu->offered_until));
    if (!rc)
        rc = loans_fetch(loans, stream, begun, &turn);
    if (!rc && turn % 2)
        rc = loans_await_count(loans, stream, begun, turn + 1);
    if (stream)
        cu.cuStreamDestroy(stream);
    return rc;
}

/* Ids are never reused, and memory that the driver does not know has the id 0. */
static void loan_identify(CUdeviceptr base, size_t bytes, unsigned long long ids[2])
{
    CUpointer_attribute wanted = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    for (int end = 0; end < 2; end++) {
        void *answer = &ids[end];
        ids[end] = 0;
        cu.cuPointerGetAttributes(1, &wanted, &answer, end ? base + bytes - 1 : base);
    }
}

/* Needs the lock. */
static void loan_recall(struct gpu_loans *loans, struct gpu_loan *loan)
{
    tutti_loan_conceal(loans, loan);
    loan->state = LOAN_RECALLED;
    loans->recalls++;
    pthread_cond_broadcast(&loans->changed);
}

bool tutti_loan_is_live(struct gpu_loans *loans, struct gpu_loan *loan)
{
    unsigned long long ids[2];
    if (loan->state > LOAN_MAPPED)
        return false;
    loan_identify(loan->base, loan->bytes, ids);
    if (memcmp(ids, loan->allocations, sizeof(ids)) != 0)
        loan_recall(loans, loan);
    return loan->state != LOAN_RECALLED;
}

static int loans_add_shelf(size_t words, struct gpu_shelf **shelfp)
{
    const size_t bytes = SHELF_RECORDS * words * sizeof(uint64_t);
    struct gpu_shelf *shelf = calloc(1, sizeof(*shelf));
    if (!shelf)
        return tutti_fail_memory();
    const int rc =
        TUTTI_CUDA(cuMemHostAlloc, (void **)&shelf->records, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    if (rc) {
        free(shelf);
        return rc;
    }
    memset(shelf->records, 0, bytes);
    *shelfp = shelf;
    return TUTTI_OK;
}

/* Needs the lock, and lets go of it to allocate. */
static int loans_stock(struct gpu_loans *loans)
{
    const size_t words = 2 * (size_t)loans->gpu->view.ranks;
    struct gpu_shelf *shelf = SLIST_FIRST(&loans->shelves);
    if (!shelf || shelf->used == SHELF_RECORDS) {
        pthread_mutex_unlock(&loans->lock);
        const int rc = loans_add_shelf(words, &shelf);
        pthread_mutex_lock(&loans->lock);
        if (rc)
            return rc;
        SLIST_INSERT_HEAD(&loans->shelves, shelf, link);
    }
    struct gpu_loan *loan = calloc(1, sizeof(*loan));
    if (!loan)
        return tutti_fail_memory();
    loan->record = shelf->records + shelf->used++ * words;
    LIST_INSERT_HEAD(&loans->spare, loan, link);
    return TUTTI_OK;
}

static int loans_add(struct gpu_loans *loans, CUdeviceptr base, size_t bytes, uint32_t *serial)
{
    int rc = LIST_EMPTY(&loans->spare) ? loans_stock(loans) : TUTTI_OK;
    if (!rc && !loans->lends)
        rc = tutti_thread_start(tutti_lender_run, loans, &loans->lender);
    if (rc)
        return rc;
    loans->lends = true;
    struct gpu_loan *loan = LIST_FIRST(&loans->spare);
    LIST_REMOVE(loan, link);
    *serial = loans->serials = loans->serials % UINT32_MAX + 1;
    *loan = (struct gpu_loan){*serial, LOAN_PENDING, base, bytes, .record = loan->record};
    loan_identify(base, bytes, loan->allocations);
    LIST_INSERT_HEAD(&loans->lent, loan, link);
    atomic_fetch_add(&loans->count, 1);
    pthread_cond_broadcast(&loans->changed);
    return TUTTI_OK;
}

int tutti_gpu_lend(struct tutti_gpu *gpu, const void *base, size_t bytes, bool for_puts,
                   uint32_t *serial)
{
    struct gpu_loans *loans = gpu->loans;
    struct tutti_scope scope;
    *serial = 0;
    if (!loans || (!for_puts && (gpu->desk || gpu->peer_devices)) ||
        !tutti_buffer_can_be_lent(gpu, tutti_device_pointer(base)))
        return TUTTI_OK;
    int rc = tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    pthread_mutex_lock(&loans->lock);
    for (struct gpu_loan *loan = LIST_FIRST(&loans->lent); loan; loan = LIST_NEXT(loan, link))
        tutti_loan_is_live(loans, loan);
    if (!rc)
        rc = loans_add(loans, tutti_device_pointer(base), bytes, serial);
    pthread_mutex_unlock(&loans->lock);
    tutti_scope_leave(&scope);
    return rc;
}

/* Needs the lock. */
static struct gpu_loan *loans_find(const struct gpu_loans *loans, uint32_t serial)
{
    struct gpu_loan *loan = LIST_FIRST(&loans->lent);
    while (loan && loan->serial != serial)
        loan = LIST_NEXT(loan, link);
    return loan;
}

/* Whether the lending thread has nothing left to do for a loan. */
static bool loans_have_settled(struct gpu_loans *loans, uint32_t serial, bool *mapped)
{
    pthread_mutex_lock(&loans->lock);
    const struct gpu_loan *loan = loans_find(loans, serial);
    *mapped = loan && loan->state == LOAN_MAPPED;
    const bool settled = !loan || *mapped || loan->state == LOAN_REFUSED;
    pthread_mutex_unlock(&loans->lock);
    return settled;
}

int tutti_gpu_await_loan(struct tutti_gpu *gpu, uint32_t serial, bool *mapped)
{
    int rc = TUTTI_OK;
    for (const uint64_t since = tutti_now(); !rc && !loans_have_settled(gpu->loans, serial, mapped);
         rc = tutti_member_check(gpu->member))
        tutti_back_off(since);
    return rc;
}

void tutti_gpu_recall(struct tutti_gpu *gpu, uint32_t serial)
{
    struct gpu_loans *loans = gpu->loans;
    bool mapped;
    pthread_mutex_lock(&loans->lock);
    struct gpu_loan *loan = loans_find(loans, serial);
    /* Behind a recall that has outlasted its caller, this one would be slow. */
    const bool prompt = loans->recalls == 0;
    if (loan && loan->state != LOAN_RECALLED)
        loan_recall(loans, loan);
    pthread_mutex_unlock(&loans->lock);
    for (const uint64_t since = tutti_now(); prompt && tutti_now() - since < RECALL_PATIENCE &&
                                             !loans_have_settled(loans, serial, &mapped);)
        tutti_back_off(since);
}
