/* SPDX-License-Identifier: BSD-3-Clause */
/* What the GPU ranks of one host tell one another at init. */
#include "config.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "cuda/rank.h"

/* Process ids repeat across PID namespaces, so a random number goes with ours. */
static uint64_t process_token;

static atomic_int company;

static void cards_draw_token(void)
{
    randombytes_buf(&process_token, sizeof(process_token));
}

static int cards_describe(const struct tutti_gpu *gpu, struct gpu_card *card)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct tutti_settings *settings = &gpu->member->settings;
    const int device = gpu->place.device;
    pthread_once(&once, cards_draw_token);
    memset(card, 0, sizeof(*card));
    card->process[0] = process_token;
    card->process[1] = (uint64_t)getpid();
    card->context = gpu->place.context;
    card->device = device;
    card->processors = tutti_device_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    card->cache = tutti_device_attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    card->company = atomic_load(&company);
    card->min_blocks = (int)settings->min_ctas;
    card->max_blocks = (int)settings->max_ctas;
    card->p2p_level = settings->p2p_disable ? TUTTI_DISTANCE_NONE : (int)settings->p2p_level;
    card->stream_waits = (int)settings->stream_waits;
    card->has_mps = tutti_device_attribute(device, TUTTI_ATTRIBUTE_MPS);
    const int rc = TUTTI_CUDA(cuDeviceGetUuid_v2, &card->uuid, device);
    return rc ? rc : TUTTI_CUDA(cuDeviceGetPCIBusId, card->bus, sizeof(card->bus), device);
}

bool tutti_cards_share_process(const struct gpu_card *a, const struct gpu_card *b)
{
    return memcmp(a->process, b->process, sizeof(a->process)) == 0;
}

/* Says once that ranks share a GPU, as that is often a launcher's mistake. */
static int cards_check_sharing(struct tutti_gpu *gpu, const struct gpu_card *cards)
{
    const struct gpu_card *mine = &cards[gpu->view.rank];
    int sharing = 0;
    int first = -1;
    for (int rank = 0; rank < gpu->view.ranks; rank++) {
        if (memcmp(&cards[rank].uuid, &mine->uuid, sizeof(mine->uuid)) == 0 && sharing++ == 0)
            first = rank;
        gpu->shares_context |= rank != gpu->view.rank &&
                               tutti_cards_share_process(&cards[rank], mine) &&
                               cards[rank].context == mine->context;
    }
    if (sharing > mine->processors)
        return tutti_fail(TUTTI_ERR_USAGE, "%d ranks share the GPU at %s, which has room for %d",
                          sharing, mine->bus, mine->processors);
    for (int known = 0;
         known < sharing && !atomic_compare_exchange_weak(&company, &known, sharing);)
        continue;
    if (sharing > 1 && first == gpu->view.rank)
        tutti_log(TUTTI_LOG_INFO, "%d ranks share the GPU at %s", sharing, mine->bus);
    return TUTTI_OK;
}

static int cards_gather(struct tutti_bootstrap *bootstrap, int status, const struct gpu_card *mine,
                        struct gpu_card **all)
{
    const int rc = bootstrap ? tutti_bootstrap_agree(bootstrap, status) : status;
    if (rc || bootstrap)
        return rc ? rc : tutti_bootstrap_gather(bootstrap, mine, sizeof(*mine), (void **)all);
    *all = malloc(sizeof(*mine));
    if (!*all)
        return tutti_fail_memory();
    **all = *mine;
    return TUTTI_OK;
}

/* The stream lasts no longer than init, as each one takes up a share of the hardware's queues. */
int tutti_cards_exchange(struct tutti_gpu *gpu, struct tutti_bootstrap *bootstrap, int status,
                         struct gpu_cards *cards)
{
    struct gpu_card card;
    int rc = status;
    if (!rc && gpu->view.table_length > tutti_gpu_table_length(TUTTI_GPU_RANKS))
        rc = tutti_fail(TUTTI_ERR_USAGE,
                        "nranks is %d, but a host with GPU ranks can have at most %d ranks",
                        gpu->member->ranks, TUTTI_GPU_RANKS);
    if (!rc)
        rc = cards_describe(gpu, &card);
    if (!rc)
        rc = TUTTI_CUDA(cuStreamCreate, &cards->stream, CU_STREAM_NON_BLOCKING);
    rc = cards_gather(bootstrap, rc, &card, &cards->all);
    return rc ? rc : cards_check_sharing(gpu, cards->all);
}

void tutti_cards_release(struct gpu_cards *cards)
{
    if (cards->stream)
        cu.cuStreamDestroy(cards->stream);
    free(cards->all);
}
