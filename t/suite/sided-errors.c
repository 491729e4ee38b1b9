/* SPDX-License-Identifier: BSD-3-Clause */
/* One-sided calls with bad arguments, and with peers that leave or take their windows back. */
#include "config.h"

#include "scene.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define BAD(call, words) REFUSED(call, ncclInvalidArgument, words)

static void arguments_check(const struct member *m, void *buffer, ncclWindow_t window)
{
    ncclComm_t comm = m->seats[0].comm;
    cudaStream_t stream = m->streams[0];
    ncclWaitSignalDesc_t waits[] = {{1, 0, 0, 0}, {1, crew.team, 0, 0}, {0, 0, 0, 0}, {1, 0, 1, 0}};
    ncclWindow_t other = (ncclWindow_t)waits;
    BAD(ncclPutSignal(NULL, 1, ncclInt8, 0, window, 0, 0, 0, 0, comm, stream), "localbuff");
    BAD(ncclPutSignal(buffer, 1, ncclNumTypes, 0, window, 0, 0, 0, 0, comm, stream), "datatype");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, -1, window, 0, 0, 0, 0, comm, stream), "peer");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, 0, NULL, 0, 0, 0, 0, comm, stream), "peerWin");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, 0, other, 0, 0, 0, 0, comm, stream), "peerWin");
    BAD(ncclPutSignal(buffer, 2, ncclInt8, 0, window, SIZE_MAX, 0, 0, 0, comm, stream), "window");
    BAD(ncclPutSignal(buffer, SIZE_MAX / 4 + 2, ncclInt32, 0, window, 0, 0, 0, 0, comm, stream),
        "count");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, 0, window, 0, 0, 0, 0, NULL, stream), "comm");
    BAD(ncclSignal(0, 1, 0, 0, comm, stream), "sigIdx numRmaSig");
    BAD(ncclSignal(0, 0, 1, 0, comm, stream), "ctx numRmaCtx");
    BAD(ncclSignal(0, 0, 0, 1, comm, stream), "flags");
    BAD(ncclWaitSignal(0, waits, comm, stream), "nDesc");
    BAD(ncclWaitSignal(1, NULL, comm, stream), "signalDescs");
    BAD(ncclWaitSignal(2, waits, comm, stream), "peer");
    BAD(ncclWaitSignal(1, waits + 2, comm, stream), "opCnt");
    BAD(ncclWaitSignal(1, waits + 3, comm, stream), "sigIdx");
    BAD(ncclWinGetUserPtr(comm, other, &buffer), "win");
    BAD(ncclWinGetUserPtr(comm, window, NULL), "outUserPtr");
    BAD(ncclCommWindowRegister(comm, buffer, 64, &other, 16), "winFlags");
    RETURNS(ncclCommWindowDeregister(comm, (ncclWindow_t)waits), ncclInvalidUsage);
}

static void case_arguments(int)
{
    /* A process has one last error, so only one thread makes mistakes. */
    const struct member *m = crew.members;
    if (crew.index == 0)
        REFUSED(ncclSignal(0, 0, 0, 0, m->seats[0].comm, m->streams[0]), ncclInvalidUsage,
                "ncclCommWindowRegister");
    struct scene *scene = scene_open(MEMORY_PLAIN, KIB);
    if (crew.index == 0)
        arguments_check(m, scene->memory[m->rank], scene->windows[m->rank]);
    scene_draw(scene, 8);
    scene_issue_puts(scene);
    scene_issue_waits(scene);
    scene_check(scene);
    scene_close(scene);
}

/* The bytes of ncclCommProperties_t, as programs of two releases have it. */
static void case_properties(int)
{
    ncclResult_t (*query)(ncclComm_t, void *);
    *(void **)&query = dlsym(RTLD_DEFAULT, "ncclCommQueryProperties");
    FOR_MEMBERS (m) {
        for (size_t size = 40; size <= 152; size += 112) {
            const unsigned head[] = {0xcafebeef, size > 40 ? 23203 : 22902};
            int words[40];
            memset(words, 1, sizeof(words));
            REFUSED(query(m->seats[0].comm, words), ncclInvalidUsage, "props");
            memcpy(words, &size, sizeof(size));
            memcpy(words + 2, head, sizeof(head));
            MUST(query(m->seats[0].comm, words));
            EXPECT(words[4] == m->rank && words[5] == crew.team && words[6] == m->device);
            EXPECT(words[7] == m->device || !suite.backend->modelled);
            /* No device-side API, multimem or GIN; then hostRmaSupport; then no feature either. */
            EXPECT(words[8] == 0 && words[9] == 0 && words[size / 4] == 0x01010101);
            EXPECT(size == 40 || ((unsigned char *)words)[44] == 1);
            for (size_t i = 16; i < size / 4; i++)
                EXPECT(words[i] == 0);
        }
    }
}

/* What rank 0 has put before it left still counts. */
static void case_peer_leaves(int killed)
{
    struct scene *scene = scene_open(MEMORY_PLAIN, 300 * KIB);
    scene->puts[scene->count++] = (struct put){.to = 1, .bytes = scene->stripe};
    scene_issue_puts(scene);
    FOR_MEMBERS (m) {
        if (m->rank == 0) {
            suite.backend->wait(m);
            if (killed)
                crew_expect_death();
            else
                team_leave();
            crew_signal();
            if (killed)
                raise(SIGKILL);
            continue;
        }
        crew_await(1);
        scene_issue_waits(scene);
        scene_check_member(scene, m);
        REFUSED(outcome_await(m, member_wait(m, 0, 1)), ncclRemoteError, "ncclWaitSignal rank 0");
        MUST(ncclCommWindowDeregister(m->seats[0].comm, scene->windows[1]));
        member_abort(m);
    }
    if (killed)
        free(scene);
    else
        scene_close(scene);
}

enum {
    ABORTS,
    DEREGISTERS
};

/* Rank 1 takes its memory back, and only then does rank 0 put. */
static void case_withdrawn(int how)
{
    struct scene *scene = scene_open(MEMORY_PLAIN, 300 * KIB);
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        if (m->rank == 0) {
            crew_await(1);
            const ncclResult_t result =
                scene_put(scene, m, (struct put){.to = 1, .bytes = scene->stripe});
            REFUSED(outcome_await(m, result), how == ABORTS ? ncclRemoteError : ncclInvalidUsage,
                    how == ABORTS ? "ncclPutSignal rank 1" : "ncclPutSignal deregistered");
            member_abort(m);
            crew_signal();
            continue;
        }
        if (how == ABORTS)
            member_abort(m);
        else
            MUST(ncclCommWindowDeregister(comm, scene->windows[1]));
        crew_signal();
        crew_await(2);
        scene_check_member(scene, m);
        if (how == DEREGISTERS) {
            REFUSED(comm_poll(comm), ncclInvalidUsage, "deregistered");
            member_abort(m);
        }
    }
    scene_close(scene);
}

static void case_abort_wait(int)
{
    struct scene *scene = scene_open(MEMORY_PLAIN, KIB);
    FOR_MEMBERS (m) {
        if (m->rank > 0)
            continue;
        if (suite.backend->gpu)
            MUST(member_wait(m, 1, 1));
        const pthread_t watchdog = watchdog_start(&m->seats[0].comm);
        if (!suite.backend->gpu)
            EXPECT(member_wait(m, 1, 1) != ncclSuccess);
        suite.backend->wait(m);
        pthread_join(watchdog, NULL);
        m->seats[0].comm = NULL;
    }
    scene_close(scene);
}

void sided_errors_register(void)
{
    case_add((struct test_case){.run = case_arguments, .ranks = 2}, "sided/arguments");
    case_add((struct test_case){.run = case_properties, .ranks = 2}, "sided/properties");
    case_add((struct test_case){case_peer_leaves, false, 2, NEEDS_THREADS, "", ""},
             "sided/peer-leaves");
    case_add((struct test_case){case_peer_leaves, true, 2, NEEDS_PROCESSES | FATAL, "", ""},
             "fatal/sided-peer-killed");
    case_add((struct test_case){case_withdrawn, ABORTS, 2, NEEDS_THREADS, "", ""},
             "sided/target-aborts");
    case_add((struct test_case){case_withdrawn, DEREGISTERS, 2, NEEDS_THREADS, "", ""},
             "sided/target-deregisters");
    case_add((struct test_case){case_abort_wait, 0, 2, NEEDS_THREADS, "", ""}, "sided/abort-wait");
}
