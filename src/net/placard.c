/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/placard.h"

#include <pthread.h>

#include "util/number.h"
#include "util/sync.h"
#include "util/thread.h"

/* A round that has a dead rank in it ends sooner, and its ranks may then come to the other. */
#define GRACE (2 * TUTTI_SECOND)

/* What stands for a round. Real ones are hashes. */
enum {
    NO_ROUND, /* or several at once, any of which may end */
    DISAGREED,
};

struct tutti_placard {
    uint64_t round;
    uint64_t open;      /* rounds */
    uint64_t awaited[]; /* a bit for each rank */
};

/* Of the writers. A reader that sees a torn placard does not see it again after the grace. */
TUTTI_INNERMOST_LOCK(lock);

size_t tutti_placard_size(int ranks)
{
    return sizeof(struct tutti_placard) + tutti_divide_up(ranks, 64) * sizeof(uint64_t);
}

static void placard_list(struct tutti_placard *placard, int ranks,
                         const struct tutti_circle *circle)
{
    for (int first = 0, i = 0; first < ranks; first += 64) {
        uint64_t word = 0;
        for (; i < circle->count && tutti_circle_rank(circle, i) < first + 64; i++)
            word |= 1ULL << tutti_circle_rank(circle, i) % 64;
        tutti_release(&placard->awaited[first / 64], word);
    }
}

int tutti_placard_raise(struct tutti_placard *placard, int ranks, uint64_t round,
                        const struct tutti_circle *circle)
{
    pthread_mutex_lock(&lock);
    const bool disagreed = tutti_acquire(&placard->round) == DISAGREED;
    placard->open++;
    if (!disagreed) {
        placard_list(placard, ranks, circle);
        /* Pairs with the acquire in tutti_placard_read(). */
        tutti_release(&placard->round, placard->open == 1 ? round : NO_ROUND);
    }
    pthread_mutex_unlock(&lock);
    return disagreed ? tutti_fail(TUTTI_ERR_USAGE,
                                  "comm's ranks have disagreed on an earlier shrink or split")
                     : TUTTI_OK;
}

void tutti_placard_lower(struct tutti_placard *placard)
{
    pthread_mutex_lock(&lock);
    placard->open--;
    if (tutti_acquire(&placard->round) != DISAGREED)
        tutti_release(&placard->round, NO_ROUND);
    pthread_mutex_unlock(&lock);
}

uint64_t tutti_placard_read(const struct tutti_placard *placard, int reader)
{
    const uint64_t round = tutti_acquire(&placard->round);
    const bool awaits = tutti_acquire(&placard->awaited[reader / 64]) >> reader % 64 & 1;
    return awaits || round == DISAGREED ? round : NO_ROUND;
}

/* Returns whether a peer has been in the same other round for long enough. */
static bool suspicion_follow(struct tutti_suspicion *suspicion, int peer, uint64_t other)
{
    if (suspicion->since && suspicion->rank != peer)
        return false;
    if (other == NO_ROUND || other != suspicion->round)
        *suspicion = (struct tutti_suspicion){peer, other, other == NO_ROUND ? 0 : tutti_now()};
    return suspicion->since && tutti_now() - suspicion->since >= GRACE;
}

int tutti_placard_compare(struct tutti_placard *own, const struct tutti_member *member, int peer,
                          uint64_t theirs, struct tutti_suspicion *suspicion)
{
    char name[TUTTI_NAME_TEXT];
    const uint64_t mine = tutti_acquire(&own->round);
    if (theirs != DISAGREED &&
        !suspicion_follow(suspicion, peer, mine == NO_ROUND || mine == theirs ? NO_ROUND : theirs))
        return TUTTI_OK;
    pthread_mutex_lock(&lock);
    tutti_release(&own->round, DISAGREED);
    pthread_mutex_unlock(&lock);
    return tutti_fail(TUTTI_ERR_USAGE,
                      "ranks disagree on who takes part in this call, as when each passes another "
                      "excludeRanksList to ncclCommShrink: rank %d waits for %s, which %s",
                      member->rank, tutti_member_name(member, peer, name),
                      theirs == DISAGREED ? "has found the same"
                                          : "waits for it among other ranks");
}
