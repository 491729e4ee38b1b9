/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/member.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "net/ledger.h"
#include "net/roster.h"
#include "util/sync.h"

struct tutti_tags tutti_member_tags(const struct tutti_member *member, enum tutti_message message,
                                    int peer, const struct tutti_signature *call)
{
    struct tutti_tags tags = {member->id, member->rank, peer, message, ""};
    if (call)
        snprintf(tags.operation, sizeof(tags.operation), "%s", tutti_signature_name(*call));
    return tags;
}

int tutti_member_label(const struct tutti_member *member, int status)
{
    if (!status)
        return status;
    struct tutti_tags tags = tutti_error_tags();
    if (strncmp(tutti_error_text(), member->label, strlen(member->label)) != 0)
        tutti_error_describe("%s%s", member->label, tutti_error_text());
    if (tags.comm != member->id || tags.rank != member->rank)
        tags = tutti_member_tags(member, (enum tutti_message)status, TUTTI_NO_PEER, NULL);
    tutti_error_tag(tags);
    return status;
}

const char *tutti_member_name(const struct tutti_member *member, int rank,
                              char text[TUTTI_NAME_TEXT])
{
    const struct tutti_whereabouts *all = member->whereabouts;
    if (all)
        snprintf(text, TUTTI_NAME_TEXT, "rank %d (pid %d on %.*s)", rank, all[rank].pid,
                 (int)sizeof(all->host), all[rank].host);
    else
        snprintf(text, TUTTI_NAME_TEXT, "rank %d", rank);
    return text;
}

static bool member_fail(struct tutti_member *member, int status, const char *first_cause)
{
    if (atomic_exchange(&member->failing, true))
        return false;
    snprintf(member->first_cause, sizeof(member->first_cause), "%s", first_cause);
    tutti_error_save(tutti_member_label(member, status), &member->cause);
    /* Pairs with the load in tutti_member_check(). */
    atomic_store(&member->status, status);
    tutti_roster_depart(member->roster, status == TUTTI_ERR_USAGE ? TUTTI_DISAGREED : TUTTI_FAILED,
                        member->first_cause);
    tutti_ledger_fail(member, member->cause.text);
    return true;
}

bool tutti_member_fail(struct tutti_member *member, int status)
{
    char name[TUTTI_NAME_TEXT];
    char text[TUTTI_ERROR_TEXT];
    if (status == TUTTI_ERR_USAGE)
        return member_fail(member, status, tutti_error_text());
    snprintf(text, sizeof(text), "%s has failed: %.380s",
             tutti_member_name(member, member->rank, name), tutti_error_text());
    return member_fail(member, status, text);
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

int tutti_member_inherit(struct tutti_member *member, int peer, int status,
                         struct tutti_signature mine)
{
    char call[TUTTI_SIGNATURE_TEXT];
    struct tutti_error first;
    tutti_error_save(status, &first);
    tutti_error_describe("rank %d cannot finish %s, because %s", member->rank,
                         tutti_signature_describe(mine, call), first.text);
    tutti_error_tag(tutti_member_tags(
        member, status == TUTTI_ERR_USAGE ? TUTTI_MESSAGE_MISMATCH : TUTTI_MESSAGE_RANK_LOST, peer,
        &mine));
    if (!atomic_load(&member->aborted))
        member_fail(member, status, first.text);
    return status;
}

int tutti_member_describe_fate(const struct tutti_member *member, int peer, uint64_t presence,
                               const char *cause, size_t length)
{
    static const char *const fates[] = {
        [TUTTI_PRESENT] = "has exited or was killed",
        [TUTTI_DESTROYED] = "has destroyed its communicator",
        [TUTTI_ABORTED] = "has aborted or revoked its communicator",
    };
    char name[TUTTI_NAME_TEXT];
    if (presence < TUTTI_FAILED)
        return tutti_fail(TUTTI_ERR_REMOTE, "%s %s", tutti_member_name(member, peer, name),
                          fates[presence]);
    /* A disagreement has one result code, whichever rank finds it first. */
    return tutti_fail(presence == TUTTI_DISAGREED ? TUTTI_ERR_USAGE : TUTTI_ERR_REMOTE, "%.*s",
                      (int)length, cause);
}

int tutti_member_lost(struct tutti_member *member, int peer, struct tutti_signature mine)
{
    const char *cause;
    const uint64_t presence = tutti_roster_fate(member->roster, peer, &cause);
    return tutti_member_inherit(
        member, peer, tutti_member_describe_fate(member, peer, presence, cause, TUTTI_ERROR_TEXT),
        mine);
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
    char name[TUTTI_NAME_TEXT];
    tutti_warn_about(tutti_member_tags(member, TUTTI_MESSAGE_STALL, peer, &mine),
                     "%srank %d has waited %" PRIu64 " s for %s in %s, and waits on", member->label,
                     member->rank, seconds, tutti_member_name(member, peer, name),
                     tutti_signature_describe(mine, call));
}
