/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/member.h"

#include <inttypes.h>
#include <string.h>

#include "net/roster.h"
#include "util/sync.h"

int tutti_member_label(const struct tutti_member *member, int status)
{
    if (status && strncmp(tutti_error_text(), member->label, strlen(member->label)) != 0)
        tutti_error_describe("%s%s", member->label, tutti_error_text());
    return status;
}

bool tutti_member_fail(struct tutti_member *member, int status)
{
    if (atomic_exchange(&member->failing, true))
        return false;
    /* Peers quote the cause under their own labels. */
    struct tutti_error bare;
    tutti_error_save(status, &bare);
    tutti_error_save(tutti_member_label(member, status), &member->cause);
    /* Pairs with the load in tutti_member_check(). */
    atomic_store(&member->status, status);
    tutti_roster_depart(member->roster, status == TUTTI_ERR_USAGE ? TUTTI_DISAGREED : TUTTI_FAILED,
                        bare.text);
    return true;
}

int tutti_member_check(struct tutti_member *member)
{
    if (atomic_load(&member->status))
        return tutti_error_restore(&member->cause);
    if (atomic_load(&member->aborted))
        return tutti_fail(TUTTI_ERR_USAGE,
                          "rank %d was stopped by ncclCommAbort, ncclCommRevoke or ncclCommShrink",
                          member->rank);
    return TUTTI_OK;
}

int tutti_member_mismatch(const struct tutti_member *member, int peer, uint64_t number,
                          struct tutti_signature mine, struct tutti_signature theirs)
{
    char my_call[TUTTI_SIGNATURE_TEXT];
    char their_call[TUTTI_SIGNATURE_TEXT];
    return tutti_fail(TUTTI_ERR_USAGE,
                      "ranks disagree on %s %" PRIu64 ": rank %d called %s, but rank %d called %s",
                      tutti_kind_is_transfer(mine.form & 0xff) ? "message" : "collective", number,
                      peer, tutti_signature_describe(theirs, their_call), member->rank,
                      tutti_signature_describe(mine, my_call));
}

int tutti_member_lost(const struct tutti_member *member, int peer, struct tutti_signature mine)
{
    char call[TUTTI_SIGNATURE_TEXT];
    char fate[TUTTI_ERROR_TEXT];
    /* A disagreement has one result code, whichever rank finds it first. */
    const bool disagreed =
        tutti_roster_describe(member->roster, peer, fate, sizeof(fate)) == TUTTI_DISAGREED;
    return tutti_fail(disagreed ? TUTTI_ERR_USAGE : TUTTI_ERR_REMOTE,
                      "rank %d cannot finish %s, because %s", member->rank,
                      tutti_signature_describe(mine, call), fate);
}

uint64_t tutti_stall_due(struct tutti_stall *stall, const struct tutti_member *member)
{
    const uint64_t first = (uint64_t)member->settings.stall_report;
    const uint64_t seconds = (tutti_now() - stall->since) / TUTTI_SECOND;
    if (first == 0 || seconds < first || seconds < 2 * stall->reported)
        return 0;
    stall->reported = seconds;
    return seconds;
}

void tutti_member_report_stall(const struct tutti_member *member, int peer,
                               struct tutti_signature mine, uint64_t seconds)
{
    char call[TUTTI_SIGNATURE_TEXT];
    tutti_log(TUTTI_LOG_WARN, "%srank %d has waited %" PRIu64 " s for rank %d in %s, and waits on",
              member->label, member->rank, seconds, peer, tutti_signature_describe(mine, call));
}
