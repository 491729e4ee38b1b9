/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each rank holds a lock on its own byte of the shared file. The kernel drops the lock when the
 * process ends, however it ends and in whatever PID namespace.
 */
#include "config.h"

#include "net/roster.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "net/segment.h"
#include "util/sync.h"
#include "util/thread.h"

struct roster_entry {
    uint64_t presence;  /* released after the cause is written */
    uint64_t testified; /* released after the call is written */
    struct tutti_signature call;
    bool locked;
    char cause[TUTTI_ERROR_TEXT];
};

struct tutti_roster {
    struct tutti_segment segment;
    struct roster_entry *entries;
    char *placards; /* they follow the entries */
    size_t placard_size;
    int rank;
    int fd;
    atomic_bool departed;
    LIST_ENTRY(tutti_roster) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_roster) rosters;

static void rosters_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void rosters_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A forked child shares its parent's locks, and would keep a dead parent looking alive. */
static void rosters_disown(void)
{
    for (struct tutti_roster *roster = LIST_FIRST(&rosters); roster;
         roster = LIST_NEXT(roster, link)) {
        close(roster->fd);
        roster->fd = -1;
    }
    rosters_unlock();
}

static void rosters_watch_forks(void)
{
    pthread_atfork(rosters_lock, rosters_unlock, rosters_disown);
}

static struct flock roster_byte(int rank)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

/* A lock belongs to an open file, and a passed descriptor shares one, so open the file again. */
static void roster_sign(struct tutti_roster *roster, int shared)
{
    char path[64];
    struct flock byte = roster_byte(roster->rank);
    struct roster_entry *entry = &roster->entries[roster->rank];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", shared);
    rosters_lock();
    roster->fd = open(path, O_RDWR | O_CLOEXEC);
    rosters_unlock();
    entry->locked = roster->fd >= 0 && fcntl(roster->fd, F_OFD_SETLK, &byte) == 0;
    if (!entry->locked)
        tutti_warn(TUTTI_MESSAGE_NO_LIVENESS,
                   "cannot lock %s, so peers will not notice if rank %d dies", path, roster->rank);
}

int tutti_roster_create(struct tutti_bootstrap *bootstrap, int ranks, struct tutti_roster **rosterp)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct tutti_roster *roster = calloc(1, sizeof(*roster));
    if (!roster)
        return tutti_fail_memory();
    roster->rank = tutti_bootstrap_rank(bootstrap);
    roster->fd = -1;
    pthread_once(&once, rosters_watch_forks);
    rosters_lock();
    LIST_INSERT_HEAD(&rosters, roster, link);
    rosters_unlock();

    int shared;
    roster->placard_size = tutti_placard_size(ranks);
    const int rc = tutti_segment_share(
        bootstrap, (size_t)ranks * (sizeof(struct roster_entry) + roster->placard_size),
        &roster->segment, &shared);
    if (rc) {
        tutti_roster_destroy(roster);
        return rc;
    }
    roster->entries = (struct roster_entry *)roster->segment.base;
    roster->placards = (char *)(roster->entries + ranks);
    roster_sign(roster, shared);
    close(shared);
    *rosterp = roster;
    return TUTTI_OK;
}

void tutti_roster_destroy(struct tutti_roster *roster)
{
    if (!roster)
        return;
    rosters_lock();
    LIST_REMOVE(roster, link);
    if (roster->fd >= 0)
        close(roster->fd);
    rosters_unlock();
    tutti_segment_unmap(&roster->segment);
    free(roster);
}

void tutti_roster_depart(struct tutti_roster *roster, enum tutti_presence how, const char *cause)
{
    if (!roster || atomic_exchange(&roster->departed, true))
        return;
    struct roster_entry *entry = &roster->entries[roster->rank];
    snprintf(entry->cause, sizeof(entry->cause), "%s", cause);
    /* Pairs with the acquires below: who sees the departure sees all that was sent before it. */
    tutti_release(&entry->presence, how);
}

bool tutti_roster_has_ended(const struct tutti_roster *roster, int peer)
{
    struct flock byte = roster_byte(peer);
    return peer != roster->rank && roster->entries[peer].locked &&
           fcntl(roster->fd, F_OFD_GETLK, &byte) == 0 && byte.l_type == F_UNLCK;
}

bool tutti_roster_is_gone(const struct tutti_roster *roster, int peer)
{
    return peer != roster->rank &&
           (tutti_acquire(&roster->entries[peer].presence) != TUTTI_PRESENT ||
            tutti_roster_has_ended(roster, peer));
}

enum tutti_presence tutti_roster_fate(const struct tutti_roster *roster, int peer,
                                      const char **cause)
{
    *cause = roster->entries[peer].cause;
    return (enum tutti_presence)tutti_acquire(&roster->entries[peer].presence);
}

void tutti_roster_testify(struct tutti_roster *roster, struct tutti_signature call)
{
    struct roster_entry *entry = &roster->entries[roster->rank];
    if (entry->testified)
        return;
    entry->call = call;
    /* Pairs with the acquire in tutti_roster_hear(). */
    tutti_release(&entry->testified, true);
}

bool tutti_roster_hear(const struct tutti_roster *roster, int peer, struct tutti_signature *call)
{
    if (!tutti_acquire(&roster->entries[peer].testified))
        return false;
    *call = roster->entries[peer].call;
    return true;
}

struct tutti_placard *tutti_roster_placard(const struct tutti_roster *roster, int rank)
{
    return (struct tutti_placard *)(roster->placards + (size_t)rank * roster->placard_size);
}
