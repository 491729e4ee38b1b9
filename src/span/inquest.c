/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a span hears the third ranks of a dispute. A rank that finds a mismatch probes a few jurors
 * with its call. The odd rank's probe draws them in too, and all who are in answer one another.
 */
#include "config.h"

#include "span/mail.h"

enum {
    JURORS = 5
};

static int inquest_jurors(const struct tutti_mail *mail)
{
    return mail->member->ranks < JURORS ? mail->member->ranks : JURORS;
}

/* A rank that cannot be asked is only one voice fewer. */
static void inquest_ask(struct tutti_mail *mail, int rank)
{
    const struct tutti_member *member = mail->member;
    const struct tutti_frame probe = {.comm = mail->comm,
                                      .source = member->rank,
                                      .target = rank,
                                      .kind = TUTTI_FRAME_PROBE,
                                      .number = member->dispute.number,
                                      .signature = member->dispute.mine.call};
    struct tutti_contact *contact;
    if (rank != member->rank && !tutti_mail_contact(mail, rank, &contact))
        mail->tcp->ops->post(mail->tcp, &probe, NULL, NULL);
}

bool tutti_inquest_open(struct tutti_mail *mail)
{
    const struct tutti_member *member = mail->member;
    const int jurors = inquest_jurors(mail);
    if (mail->inquires || !member->dispute.since || tutti_dispute_is_over(member, jurors))
        return false;
    mail->inquires = true;
    inquest_ask(mail, member->dispute.theirs.rank);
    /* They are spread out, in case it is a whole host that differs. */
    for (int i = 0; i < jurors; i++)
        inquest_ask(mail, i * member->ranks / jurors);
    return true;
}

void tutti_inquest_hear(struct tutti_mail *mail, struct tutti_contact *contact,
                        const struct tutti_frame *frame)
{
    const struct tutti_dispute *dispute = &mail->member->dispute;
    if (contact->heard || contact->rank == dispute->theirs.rank ||
        frame->number != dispute->number || tutti_frame_is_transfer(frame))
        return;
    contact->heard = true;
    tutti_dispute_hear(mail->member, frame->signature);
    /* It may have taken the first probe before it knew of any dispute. */
    inquest_ask(mail, contact->rank);
}

int tutti_inquest_advance(struct tutti_mail *mail)
{
    const int rc = tutti_mail_poll(mail);
    if (rc || tutti_dispute_is_over(mail->member, inquest_jurors(mail)))
        return tutti_dispute_fail(mail->member);
    return mail->herald && mail->herald->farewell->frame.value == TUTTI_DISAGREED
               ? tutti_mail_mourn(mail, mail->herald, mail->member->dispute.mine.call)
               : TUTTI_OK;
}
