/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What has become of a peer. A rank that has waited probes it over TCP with its own call. That
 * shows a peer whose plan differs, is answered by one that has left, and fails if the process is
 * gone.
 */
#include "config.h"

#include "span/mail.h"
#include "tcp/tcp.h"
#include "util/sync.h"

/* How long a rank that has failed waits for its farewells to leave, and how many it dials for. */
#define FAREWELL_TIME (200 * TUTTI_MILLISECOND)

enum {
    MOST_FAREWELLS = 64
};

/* Fails with what a peer has said of itself, once all that it sent before is here. */
static int fate_read_farewell(const struct tutti_mail *mail, const struct tutti_contact *contact)
{
    const struct tutti_frame *frame = &contact->farewell->frame;
    if (frame->value == TUTTI_DESTROYED && contact->taken < frame->number)
        return TUTTI_OK;
    return tutti_member_describe_fate(mail->member, contact->rank, frame->value,
                                      contact->farewell->payload, frame->bytes);
}

static int fate_inquire(const struct tutti_mail *mail, struct tutti_contact *contact)
{
    int rc = contact->farewell ? fate_read_farewell(mail, contact) : TUTTI_OK;
    if (rc)
        return rc;
    rc = tutti_tcp_check(mail->tcp, contact->rank);
    char name[TUTTI_NAME_TEXT];
    tutti_member_name(mail->member, contact->rank, name);
    if (rc == TUTTI_ERR_REMOTE)
        return tutti_fail(rc, "%s has exited, was killed or has ended its communicator (%s)", name,
                          tutti_error_text());
    if (!rc && contact->link->ops->check &&
        (rc = contact->link->ops->check(contact->link, contact->rank)))
        return tutti_fail(rc, "%s cannot be reached: %s", name, tutti_error_text());
    return rc ? tutti_fail(rc, "rank %d cannot send to %s: %s", mail->member->rank, name,
                           tutti_error_text())
              : tutti_silence_judge(mail, contact);
}

int tutti_mail_mourn(struct tutti_mail *mail, struct tutti_contact *contact,
                     struct tutti_signature mine)
{
    const int rc = fate_inquire(mail, contact);
    return rc ? tutti_member_inherit(mail->member, contact->rank, rc, mine) : TUTTI_OK;
}

int tutti_mail_review(struct tutti_mail *mail, const struct tutti_request *request, bool probes)
{
    struct tutti_contact *contact = mail->contacts[request->frame.target];
    /* A collective needs every rank, so it does not wait for the news to come by its own route. */
    if (mail->herald && !tutti_frame_is_transfer(&request->frame))
        return tutti_mail_mourn(mail, mail->herald, request->frame.signature);
    if (contact->reviewed == mail->reviews)
        return TUTTI_OK;
    /* What it sent before it left may still be unread, so it is first only a suspect. */
    const bool suspect = contact->suspect && contact->reviewed + 1 == mail->reviews;
    contact->reviewed = mail->reviews;
    if (suspect)
        return tutti_mail_mourn(mail, contact, request->frame.signature);
    contact->suspect = fate_inquire(mail, contact) != TUTTI_OK;
    struct tutti_frame probe = request->frame;
    probe.kind = TUTTI_FRAME_PROBE;
    return probes && !contact->suspect ? tutti_tcp_probe(mail->tcp, &probe) : TUTTI_OK;
}

/*
 * A program may exit or abort as soon as it has its error. A peer that had not been told the cause
 * by then would blame this rank.
 */
static void fate_tell_all(struct tutti_mail *mail, enum tutti_presence how, const char *cause)
{
    struct tutti_link *tcp = mail->tcp;
    int assured = how >= TUTTI_FAILED ? MOST_FAREWELLS : 0;
    atomic_int pending = 0;
    for (struct tutti_contact *contact = SLIST_FIRST(&mail->met); contact;
         contact = SLIST_NEXT(contact, next)) {
        const struct tutti_frame farewell = {.comm = mail->comm,
                                             .source = mail->member->rank,
                                             .target = contact->rank,
                                             .kind = TUTTI_FRAME_FAREWELL,
                                             .bytes = (uint32_t)strlen(cause),
                                             .number = contact->given,
                                             .value = how};
        if (!contact->farewell && !contact->suspect && assured-- > 0)
            tcp->ops->post(tcp, &farewell, cause, &pending);
        else
            tutti_tcp_tell(tcp, &farewell, cause);
    }
    for (const uint64_t since = tutti_now();
         atomic_load(&pending) > 0 && tutti_now() - since < FAREWELL_TIME;) {
        tcp->ops->poll(tcp);
        tutti_back_off(since);
    }
    if (how >= TUTTI_FAILED)
        tcp->ops->stop(tcp);
}

void tutti_mail_depart(struct tutti_mail *mail, enum tutti_presence how, const char *cause)
{
    if (mail->departed || !mail->tcp)
        return;
    mail->departed = true;
    if (how == TUTTI_DESTROYED)
        tutti_tcp_deliver(mail->tcp, tutti_silence_limit(mail));
    if (mail->near)
        mail->near->ops->stop(mail->near);
    if (mail->far != mail->tcp)
        mail->far->ops->stop(mail->far);
    mail->tcp->ops->stop(mail->tcp);
    tutti_tcp_depart(mail->tcp, how, cause);
    fate_tell_all(mail, how, cause);
}
