/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/dispute.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/member.h"
#include "util/sync.h"

/* A rank that takes longer to reach the call is late, and the error does not wait for it. */
#define HEARING_TIME (250 * TUTTI_MILLISECOND)

enum {
    PARTY_TEXT = TUTTI_NAME_TEXT + TUTTI_SIGNATURE_TEXT + 32
};

static bool dispute_is_of_message(const struct tutti_dispute *dispute)
{
    return tutti_kind_is_transfer(dispute->mine.call.form & 0xff);
}

int tutti_member_mismatch(struct tutti_member *member, int peer, uint64_t number,
                          struct tutti_signature mine, struct tutti_signature theirs)
{
    const uint64_t since = member->dispute.since ? member->dispute.since : tutti_now();
    member->dispute =
        (struct tutti_dispute){since, number, {mine, member->rank, 1}, {theirs, peer, 1}, 2};
    return tutti_dispute_fail(member);
}

void tutti_dispute_hear(struct tutti_member *member, struct tutti_signature call)
{
    struct tutti_dispute *dispute = &member->dispute;
    dispute->mine.count += memcmp(&call, &dispute->mine.call, sizeof(call)) == 0;
    dispute->theirs.count += memcmp(&call, &dispute->theirs.call, sizeof(call)) == 0;
    dispute->heard++;
}

bool tutti_dispute_is_over(const struct tutti_member *member, int quorum)
{
    const struct tutti_dispute *dispute = &member->dispute;
    return dispute_is_of_message(dispute) || dispute->heard >= quorum ||
           tutti_now() - dispute->since >= HEARING_TIME;
}

static const char *party_describe(const struct tutti_member *member,
                                  const struct tutti_party *party, char text[PARTY_TEXT])
{
    char name[TUTTI_NAME_TEXT];
    char call[TUTTI_SIGNATURE_TEXT];
    const char *words = tutti_signature_describe(party->call, call);
    if (party->count > 1)
        snprintf(text, PARTY_TEXT, "rank %d and %d more called %s", party->rank, party->count - 1,
                 words);
    else
        snprintf(text, PARTY_TEXT, "%s called %s", tutti_member_name(member, party->rank, name),
                 words);
    return text;
}

int tutti_dispute_fail(const struct tutti_member *member)
{
    const struct tutti_dispute *dispute = &member->dispute;
    const bool outnumbered = dispute->mine.count < dispute->theirs.count;
    const struct tutti_party *few = outnumbered ? &dispute->mine : &dispute->theirs;
    const struct tutti_party *many = outnumbered ? &dispute->theirs : &dispute->mine;
    char texts[2][PARTY_TEXT];
    char verdict[48] = "";
    if (few->count == 1 && many->count > 1)
        snprintf(verdict, sizeof(verdict), ", and the odd one is rank %d", few->rank);
    const int rc = tutti_fail(TUTTI_ERR_USAGE, "ranks disagree on %s %" PRIu64 "%s: %s, but %s",
                              dispute_is_of_message(dispute) ? "message" : "collective",
                              dispute->number, verdict, party_describe(member, few, texts[0]),
                              party_describe(member, many, texts[1]));
    tutti_error_tag(tutti_member_tags(member, TUTTI_MESSAGE_MISMATCH, dispute->theirs.rank,
                                      &dispute->mine.call));
    return rc;
}
