/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A peer whose host does not answer. The links go on trying by themselves. A rank that needs the
 * peer says so, and gives up once every path has been dead for too long.
 */
#include "config.h"

#include <inttypes.h>

#include "span/mail.h"
#include "tcp/tcp.h"
#include "util/sync.h"

/* For how long a NIC would retry under these settings. */
static uint64_t silence_retry_budget(const struct tutti_settings *settings)
{
    if (settings->ib_timeout == 0 || settings->ib_timeout > 31)
        return UINT64_MAX;
    return (4096ULL << settings->ib_timeout) * (tutti_min((uint64_t)settings->ib_retries, 7) + 1);
}

uint64_t tutti_silence_limit(const struct tutti_mail *mail)
{
    const struct tutti_settings *settings = &mail->member->settings;
    if (settings->link_timeout == 0)
        return UINT64_MAX;
    return tutti_max((uint64_t)settings->link_timeout * TUTTI_SECOND,
                     mail->far == mail->tcp ? 0 : silence_retry_budget(settings));
}

static bool silence_is_bypassed(const struct tutti_mail *mail, const struct tutti_contact *contact)
{
    return contact->link->ops->vouches && contact->link->ops->vouches(mail->far, contact->rank);
}

int tutti_silence_judge(const struct tutti_mail *mail, struct tutti_contact *contact)
{
    char name[TUTTI_NAME_TEXT];
    struct tutti_error trouble;
    const uint64_t silence = tutti_tcp_silence(mail->tcp, contact->rank);
    const bool is_news = !contact->silent;
    contact->silent = silence > 0;
    if (!silence)
        return TUTTI_OK;
    tutti_error_save(TUTTI_ERR_SYSTEM, &trouble);
    const uint64_t now = tutti_now();
    if (silence_is_bypassed(mail, contact))
        contact->vouched = now;
    tutti_member_name(mail->member, contact->rank, name);
    if (tutti_min(silence, now - contact->vouched) >= tutti_silence_limit(mail))
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "%s has been unreachable for %" PRIu64
                          " s, which is past TUTTI_LINK_TIMEOUT: %s",
                          name, (uint64_t)(silence / TUTTI_SECOND), trouble.text);
    if (is_news)
        tutti_warn_about(
            tutti_member_tags(mail->member, TUTTI_MESSAGE_UNREACHABLE, contact->rank, NULL),
            "%s%s has been unreachable over TCP for %" PRIu64 " s, and rank %d waits on: %s",
            mail->member->label, name, (uint64_t)(silence / TUTTI_SECOND), mail->member->rank,
            trouble.text);
    return TUTTI_OK;
}
