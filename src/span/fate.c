/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What has become of a peer. A rank that has waited probes it over TCP with its own call. That
 * shows a peer whose plan differs, is answered by one that has left, and fails if the process is
 * gone.
 */
#include "config.h"

#include <stdio.h>

#include "span/mail.h"
#include "tcp/tcp.h"

/* Fails with what a peer has said of itself, once all that it sent before is here. */
static int fate_read_farewell(const struct tutti_contact *contact)
{
    const struct tutti_frame *frame = &contact->farewell->frame;
    if (frame->value == TUTTI_DESTROYED && contact->taken < frame->number)
        return TUTTI_OK;
    if (frame->value < TUTTI_FAILED)
        return tutti_fail(TUTTI_ERR_REMOTE, "rank %d has %s its communicator", contact->rank,
                          frame->value == TUTTI_ABORTED ? "aborted or revoked" : "ended");
    /* A disagreement has one result code, whichever rank finds it first. */
    return tutti_fail(frame->value == TUTTI_DISAGREED ? TUTTI_ERR_USAGE : TUTTI_ERR_REMOTE,
                      "rank %d has failed: %.*s", contact->rank, (int)frame->bytes,
                      contact->farewell->payload);
}

static int fate_inquire(const struct tutti_mail *mail, const struct tutti_contact *contact)
{
    int rc = contact->farewell ? fate_read_farewell(contact) : TUTTI_OK;
    if (rc)
        return rc;
    rc = tutti_tcp_check(mail->tcp, contact->rank);
    if (rc == TUTTI_ERR_REMOTE)
        return tutti_fail(rc, "rank %d has exited, was killed or has ended its communicator (%s)",
                          contact->rank, tutti_error_text());
    return rc ? tutti_fail(rc, "rank %d cannot be reached: %s", contact->rank, tutti_error_text())
              : TUTTI_OK;
}

/* The first cause is what goes on to other ranks, so that the story does not grow with each. */
static int fate_conclude(struct tutti_mail *mail, const struct tutti_contact *contact,
                         struct tutti_signature mine)
{
    char call[TUTTI_SIGNATURE_TEXT];
    const struct tutti_letter *farewell = contact->farewell;
    const int rc = fate_inquire(mail, contact);
    if (!rc)
        return rc;
    if (farewell && farewell->frame.value >= TUTTI_FAILED)
        snprintf(mail->first_cause, sizeof(mail->first_cause), "%.*s", (int)farewell->frame.bytes,
                 farewell->payload);
    else
        snprintf(mail->first_cause, sizeof(mail->first_cause), "%s", tutti_error_text());
    return tutti_fail(rc, "rank %d cannot finish %s, because %s", mail->member->rank,
                      tutti_signature_describe(mine, call), tutti_error_text());
}

int tutti_mail_review(struct tutti_mail *mail, const struct tutti_request *request, bool probes)
{
    struct tutti_contact *contact = mail->contacts[request->frame.target];
    if (contact->reviewed == mail->reviews)
        return TUTTI_OK;
    /* What it sent before it left may still be unread, so it is first only a suspect. */
    const bool suspect = contact->suspect && contact->reviewed + 1 == mail->reviews;
    contact->reviewed = mail->reviews;
    if (suspect)
        return fate_conclude(mail, contact, request->frame.signature);
    contact->suspect = fate_inquire(mail, contact) != TUTTI_OK;
    struct tutti_frame probe = request->frame;
    probe.kind = TUTTI_FRAME_PROBE;
    return probes && !contact->suspect ? tutti_tcp_probe(mail->tcp, &probe) : TUTTI_OK;
}

void tutti_mail_depart(struct tutti_mail *mail, enum tutti_presence how, const char *cause)
{
    if (mail->departed || !mail->tcp)
        return;
    mail->departed = true;
    if (*mail->first_cause)
        cause = mail->first_cause;
    if (mail->near)
        mail->near->ops->stop(mail->near);
    if (mail->far != mail->tcp)
        mail->far->ops->stop(mail->far);
    mail->tcp->ops->stop(mail->tcp);
    for (struct tutti_contact *contact = SLIST_FIRST(&mail->met); contact;
         contact = SLIST_NEXT(contact, next)) {
        const struct tutti_frame farewell = {.comm = mail->comm,
                                             .source = mail->member->rank,
                                             .target = contact->rank,
                                             .kind = TUTTI_FRAME_FAREWELL,
                                             .bytes = (uint32_t)strlen(cause),
                                             .number = contact->given,
                                             .value = how};
        tutti_tcp_tell(mail->tcp, &farewell, cause);
    }
    tutti_tcp_depart(mail->tcp, how, cause);
}
