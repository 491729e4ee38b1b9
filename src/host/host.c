/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up and tears down a host rank. */
#include "config.h"

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/island.h"

/* Stand in where the kernel does not tell. */
#define USUAL_CORE_CACHE TUTTI_MIB
#define USUAL_SHARED_CACHE (32 * TUTTI_MIB)

/* Of level 2 or 3. sysconf() would add up caches that this core cannot use. */
static uint64_t host_cache(int level, uint64_t usual)
{
    char text[80];
    snprintf(text, sizeof(text), "/sys/devices/system/cpu/cpu%d/cache/index%d/size", sched_getcpu(),
             level);
    FILE *file = fopen(text, "re");
    if (!file)
        return usual;
    const uint64_t kib = fgets(text, sizeof(text), file) ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return kib ? kib * TUTTI_KIB : usual;
}

/* core_cache is the same on all ranks. */
static void host_shape(struct tutti_host *host, uint64_t core_cache)
{
    const struct tutti_member *member = host->member;
    const uint64_t ranks = (uint64_t)member->ranks;
    /* All of a rank's channels stay in 4 MiB. */
    const uint64_t channel = tutti_round_down(2 * TUTTI_MIB / ranks, HOST_LINE);
    /*
     * A round touches two slots, and as much of the input and of the output. They take half.
     * Crowded ranks lose that cache at each round anyway, and gain by fewer rounds.
     */
    const uint64_t slot =
        tutti_round_down(tutti_min(core_cache, 2 * TUTTI_MIB) / (host->crowded ? 2 : 8), HOST_LINE);
    host->shape = (struct tutti_shape){
        .ranks = member->ranks,
        .lanes = 1,
        .grain = 64 * TUTTI_KIB,
        .slot = (uint32_t)tutti_max(slot, ranks * 4 * TUTTI_KIB),
        /* What a core copies while a signal crosses to another, or while it changes processes. */
        .staged_hop = (host->crowded ? 128 : 16) * TUTTI_KIB,
        .channels = 1,
        .channel_slot = (uint32_t)tutti_min(64 * TUTTI_KIB, tutti_max(channel, 4 * TUTTI_KIB)),
        .forced = (enum tutti_protocol)member->settings.protocol,
    };
    const enum tutti_protocol forced = host->shape.forced;
    if (ranks > 1 && (forced == TUTTI_PROTOCOL_AUTO || forced == TUTTI_PROTOCOL_ONE_STEP))
        host->brief = tutti_min(host->shape.staged_hop, host->shape.slot) / (ranks - 1);
    /* A quarter of the shared cache is left to the programs' other data. */
    host->cache = core_cache + host_cache(3, USUAL_SHARED_CACHE) / 4 * 3 / ranks;
}

int tutti_host_select_fold(const char *simd, tutti_fold_fn *fold)
{
    char isa[sizeof(((struct tutti_settings *)0)->simd)];
    for (size_t i = 0; i < sizeof(isa); i++)
        isa[i] = (char)tolower((unsigned char)simd[i]);
    *fold = tutti_fold_select(isa);
    if (!*fold)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "TUTTI_SIMD is \"%s\", but must be auto, portable, "
                          "or whichever of avx2, avx512 and neon this processor has",
                          simd);
    return TUTTI_OK;
}

static int host_allocate(struct tutti_host *host)
{
    const size_t ranks = (size_t)host->member->ranks;
    host->pairs = calloc(ranks, sizeof(*host->pairs));
    host->operands = calloc(ranks, sizeof(*host->operands));
    host->scales = calloc(ranks, sizeof(*host->scales));
    host->chains = calloc(2 * ranks, sizeof(*host->chains));
    if (!host->pairs || !host->operands || !host->scales || !host->chains)
        return tutti_fail_memory();
    return tutti_host_select_fold(host->member->settings.simd, &host->fold);
}

int tutti_host_count_processors(struct tutti_bootstrap *bootstrap, int ranks, int *count)
{
    cpu_set_t mine;
    cpu_set_t *all = NULL;
    if (sched_getaffinity(0, sizeof(mine), &mine) != 0)
        memset(&mine, 0xff, sizeof(mine));
    const int rc = bootstrap ? tutti_bootstrap_gather(bootstrap, &mine, sizeof(mine), (void **)&all)
                             : TUTTI_OK;
    for (int rank = 0; all && rank < ranks; rank++)
        CPU_OR(&mine, &mine, &all[rank]);
    *count = CPU_COUNT(&mine);
    free(all);
    return rc;
}

/* Pages are touched on first use, so the channels of pairs that never talk cost nothing. */
static int host_map(struct tutti_host *host, struct tutti_bootstrap *bootstrap)
{
    const struct tutti_shape *shape = &host->shape;
    const size_t ranks = (size_t)shape->ranks;
    const size_t bells = sizeof(struct host_bells) + ranks * sizeof(struct host_bell);
    host->slot_stride =
        HOST_LINE + (tutti_host_trades(host) ? HOST_PLACES * shape->slot
                                             : shape->slot + tutti_shape_part(shape));
    host->channel_stride = HOST_LINE + 2 * ((size_t)HOST_LINE + shape->channel_slot);
    const size_t slots = ranks * 2 * host->slot_stride;
    const int rc = tutti_segment_share(
        bootstrap, bells + slots + ranks * ranks * host->channel_stride, &host->segment, NULL);
    if (rc)
        return rc;
    host->bells = (struct host_bells *)host->segment.base;
    host->slots = host->segment.base + bells;
    host->channels = host->slots + slots;
    return TUTTI_OK;
}

/* Cores may differ, and the smallest cache counts. */
static int host_survey(struct tutti_host *host, struct tutti_bootstrap *bootstrap,
                       uint64_t *core_cache)
{
    const int ranks = host->member->ranks;
    int processors = 0;
    uint64_t *all = NULL;
    int rc = tutti_host_count_processors(bootstrap, ranks, &processors);
    if (!rc)
        rc = tutti_bootstrap_gather(bootstrap, core_cache, sizeof(*core_cache), (void **)&all);
    for (int rank = 0; !rc && rank < ranks; rank++)
        *core_cache = tutti_min(*core_cache, all[rank]);
    host->crowded = processors < ranks;
    host->spins = host->crowded ? 0 : 32;
    free(all);
    return rc;
}

int tutti_host_create(struct tutti_member *member, struct tutti_bootstrap *bootstrap,
                      struct tutti_host **hostp)
{
    struct tutti_host *host = calloc(1, sizeof(*host));
    if (!host)
        return tutti_fail_memory();
    host->member = member;
    host->collective.awaited = TUTTI_EVERY_RANK;
    uint64_t core_cache = host_cache(2, USUAL_CORE_CACHE);
    int rc = host_allocate(host);
    if (bootstrap)
        rc = tutti_bootstrap_agree(bootstrap, rc);
    if (bootstrap && !rc)
        rc = host_survey(host, bootstrap, &core_cache);
    host_shape(host, core_cache);
    if (bootstrap && !rc)
        rc = host_map(host, bootstrap);
    if (rc) {
        tutti_host_destroy(host);
        return rc;
    }
    *hostp = host;
    return TUTTI_OK;
}

void tutti_host_destroy(struct tutti_host *host)
{
    if (!host)
        return;
    tutti_segment_unmap(&host->segment);
    free(host->pairs);
    free(host->operands);
    free(host->scales);
    free(host->chains);
    free(host);
}
