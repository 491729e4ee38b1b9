/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which ranks of a communicator are still there. It travels apart from the data, and is consulted
 * only by a rank that has waited for a while: a departure fails nobody who does not need that rank.
 */
#ifndef TUTTI_NET_ROSTER_H
#define TUTTI_NET_ROSTER_H

#include "net/bootstrap.h"
#include "net/placard.h"

enum tutti_presence {
    TUTTI_PRESENT,
    TUTTI_DESTROYED,
    TUTTI_ABORTED,
    TUTTI_FAILED,
    TUTTI_DISAGREED, /* failed, as the ranks made different calls */
};

/* Collective. */
int tutti_roster_create(struct tutti_bootstrap *bootstrap, int ranks,
                        struct tutti_roster **rosterp);
void tutti_roster_destroy(struct tutti_roster *roster);

/* Tells the peers that this rank will send nothing more. The first word counts. Accepts NULL. */
void tutti_roster_depart(struct tutti_roster *roster, enum tutti_presence how, const char *cause);

bool tutti_roster_is_gone(const struct tutti_roster *roster, int peer);

/* Whether a peer's handle or process has ended. One that has only departed can still shrink. */
bool tutti_roster_has_ended(const struct tutti_roster *roster, int peer);

/* How a peer that is gone has departed. After a failure *cause is its first cause. */
enum tutti_presence tutti_roster_fate(const struct tutti_roster *roster, int peer,
                                      const char **cause);

/* Shows the peers this rank's call in a dispute, and looks for one of theirs. */
void tutti_roster_testify(struct tutti_roster *roster, struct tutti_signature call);
bool tutti_roster_hear(const struct tutti_roster *roster, int peer, struct tutti_signature *call);

struct tutti_placard *tutti_roster_placard(const struct tutti_roster *roster, int rank);

#endif
