/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "scene.h"

#include <stdlib.h>
#include <string.h>

enum {
    FILLER = 0x5a
};

size_t scene_window(const struct scene *scene)
{
    return (size_t)crew.team * scene->stripe;
}

static void scene_pattern(const struct scene *scene, int rank, size_t start, size_t bytes,
                          unsigned char *to)
{
    const uint64_t seed = mix(crew.seed + scene->round, (uint64_t)rank) | 1;
    for (size_t i = start; i < start + bytes; i++)
        *to++ = (unsigned char)(((i + 1) * seed ^ i << 43) >> 53);
}

/* The driver would copy host memory synchronously, which ranks that share a context must avoid. */
static void scene_copy(const struct scene *scene, const struct member *m, void *to,
                       const void *from)
{
    const size_t bytes = scene_window(scene) + scene->stripe;
    suite.backend->wait(m);
    if (scene->kind >= MEMORY_PINNED)
        backend_host.copy(m, to, from, bytes);
    else
        suite.backend->copy(m, to, from, bytes);
    suite.backend->wait(m);
}

ncclResult_t member_wait(const struct member *m, int peer, int count)
{
    doing("waiting for %d signals of rank %d", count, peer);
    return ncclWaitSignal(1, &(ncclWaitSignalDesc_t){count, peer, 0, 0}, m->seats[0].comm,
                          m->streams[0]);
}

void scene_load(struct scene *scene)
{
    scene->round++;
    FOR_MEMBERS (m) {
        unsigned char *stage = scene->stage[m->rank];
        memset(stage, FILLER, scene_window(scene));
        scene_pattern(scene, m->rank, 0, scene->stripe, stage + scene_window(scene));
        scene_copy(scene, m, scene->memory[m->rank], stage);
        /* ThreadSanitizer sees no order that passes through a peer, but it sees this one. */
        if (!suite.backend->gpu) {
            MUST(ncclSignal(m->rank, 0, 0, 0, m->seats[0].comm, NULL));
            MUST(member_wait(m, m->rank, 1));
        }
    }
    crew_barrier();
}

struct scene *scene_open(enum memory kind, size_t stripe)
{
    struct scene *scene = allocate(sizeof(*scene));
    *scene = (struct scene){.kind = kind, .stripe = stripe};
    const size_t bytes = scene_window(scene) + stripe;
    crew_barrier();
    FOR_MEMBERS (m) {
        scene->memory[m->rank] = suite.backend->allocate(m, kind, bytes);
        scene->stage[m->rank] = suite.backend->allocate(m, MEMORY_PINNED, bytes);
    }
    doing("registering a window");
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(ncclCommWindowRegister(m->seats[0].comm, scene->memory[m->rank], scene_window(scene),
                                    &scene->windows[m->rank], NCCL_WIN_COLL_SYMMETRIC));
    crew_group_end();
    scene_load(scene);
    return scene;
}

void scene_close(struct scene *scene)
{
    crew_barrier();
    FOR_MEMBERS (m) {
        if (m->seats[0].comm)
            MUST(ncclCommWindowDeregister(m->seats[0].comm, scene->windows[m->rank]));
        suite.backend->release(m, scene->kind, scene->memory[m->rank]);
        suite.backend->release(m, MEMORY_PINNED, scene->stage[m->rank]);
    }
    crew_barrier();
    free(scene);
}

ncclResult_t scene_put(const struct scene *scene, const struct member *m, struct put put)
{
    const bool wide = put.bytes % 4 == 0;
    return ncclPutSignal(scene->memory[m->rank] + scene_window(scene) + put.source,
                         put.bytes / (wide ? 4 : 1), wide ? ncclFloat32 : ncclUint8, put.to,
                         (put.aliased ? scene->aliases : scene->windows)[m->rank],
                         (size_t)m->rank * scene->stripe + put.offset, 0, 0, 0, m->seats[0].comm,
                         m->streams[0]);
}

void scene_issue_puts(const struct scene *scene)
{
    doing("issuing %d puts", scene->count);
    FOR_MEMBERS (m) {
        MUST(ncclGroupStart());
        for (const struct put *put = scene->puts; put < scene->puts + scene->count; put++) {
            if (put->from == m->rank && !put->joined) {
                MUST(ncclGroupEnd());
                MUST(ncclGroupStart());
            }
            if (put->from == m->rank)
                MUST(scene_put(scene, m, *put));
        }
        MUST(ncclGroupEnd());
    }
}

void scene_issue_waits(const struct scene *scene)
{
    doing("waiting for its part of %d puts", scene->count);
    FOR_MEMBERS (m) {
        ncclWaitSignalDesc_t waits[MAX_RANKS] = {{0}};
        int count = 0;
        for (int peer = 0; peer < crew.team; peer++) {
            waits[count].peer = peer;
            for (int i = 0; i < scene->count; i++)
                waits[count].opCnt += scene->puts[i].from == peer && scene->puts[i].to == m->rank;
            count += waits[count].opCnt > 0;
        }
        if (count)
            MUST(ncclWaitSignal(count, waits, m->seats[0].comm, m->streams[0]));
    }
}

void scene_check_member(const struct scene *scene, const struct member *m)
{
    const size_t bytes = scene_window(scene) + scene->stripe;
    const unsigned char *got = scene->stage[m->rank];
    unsigned char *expected = allocate(bytes);
    memset(expected, FILLER, scene_window(scene));
    scene_pattern(scene, m->rank, 0, scene->stripe, expected + scene_window(scene));
    for (const struct put *put = scene->puts; put < scene->puts + scene->count; put++) {
        if (put->to == m->rank)
            scene_pattern(scene, put->from, put->source, put->bytes,
                          expected + (size_t)put->from * scene->stripe + put->offset);
    }
    scene_copy(scene, m, scene->stage[m->rank], scene->memory[m->rank]);
    if (memcmp(got, expected, bytes) != 0) {
        size_t at = 0;
        while (got[at] == expected[at])
            at++;
        fail("rank %d has %#x, not %#x, at byte %zu, with stripes of %zu", m->rank, got[at],
             expected[at], at, scene->stripe);
    }
    free(expected);
}

void scene_check(const struct scene *scene)
{
    FOR_MEMBERS (m)
        scene_check_member(scene, m);
    crew_barrier();
}

void scene_draw(struct scene *scene, int count)
{
    scene->count = count;
    for (int i = 0; i < count; i++) {
        const uint64_t dice = mix(crew.seed + scene->round, (uint64_t)i);
        const size_t unit = dice & 1 ? 16 : 1;
        const size_t most = dice >> 1 & 1 ? scene->stripe : scene->stripe >> (dice >> 2) % 21;
        const size_t bytes = mix(dice, 0) % (most + 1) / unit * unit;
        const size_t room = scene->stripe - bytes + 1;
        scene->puts[i] = (struct put){.from = (int)(mix(dice, 1) % (uint64_t)crew.team),
                                      .to = (int)(mix(dice, 2) % (uint64_t)crew.team),
                                      .source = mix(dice, 3) % room / unit * unit,
                                      .offset = mix(dice, 4) % room / unit * unit,
                                      .bytes = bytes,
                                      .joined = (dice >> 40) % 3 > 0};
    }
}
