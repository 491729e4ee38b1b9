/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/mail.h"

#include <stdlib.h>

/* What one rank's eager messages may take up of another's memory. */
#define WINDOW TUTTI_MIB
/* The transfers of a chain may start out of turn, and all of those must fit into the window. */
#define EAGER_TRANSFER (64 * TUTTI_KIB)

enum {
    LETTER_COST = 256,
    CREDIT_UNIT = 256,
    /* Where TCP carries no data, a system call on every poll would cost more than the data's hop.
     */
    TCP_PERIOD = 256,
};

/* An empty message counts too. No part of a longer one is empty. */
static uint64_t frame_weight(const struct tutti_frame *frame)
{
    return tutti_max(frame->landed, 1);
}

int tutti_mail_contact(struct tutti_mail *mail, int rank, struct tutti_contact **contactp)
{
    struct tutti_contact *contact = mail->contacts[rank];
    if (!contact) {
        contact = calloc(1, sizeof(*contact));
        if (!contact)
            return tutti_fail_memory();
        const int *host_of = mail->map->host_of;
        contact->link = host_of[rank] != host_of[mail->member->rank] ? mail->far
                        : mail->near                                 ? mail->near
                                                                     : mail->tcp;
        contact->rank = rank;
        TAILQ_INIT(&contact->requests);
        SLIST_INSERT_HEAD(&mail->met, contact, next);
        mail->contacts[rank] = contact;
    }
    *contactp = contact;
    return TUTTI_OK;
}

static int mail_post(const struct tutti_contact *contact, struct tutti_frame frame,
                     enum tutti_frame_kind kind, const void *payload, uint32_t bytes,
                     atomic_int *pending)
{
    frame.kind = kind;
    frame.bytes = bytes;
    return contact->link->ops->post(contact->link, &frame, payload, pending);
}

static void request_unlist(struct tutti_contact *contact, struct tutti_request *request)
{
    TAILQ_REMOVE(&contact->requests, request, link);
    request->listed = false;
}

static bool request_has_credit(const struct tutti_contact *contact,
                               const struct tutti_request *request)
{
    return contact->owed[tutti_frame_is_transfer(&request->frame)] < WINDOW;
}

static int request_send_eagerly(struct tutti_contact *contact, struct tutti_request *request)
{
    struct tutti_frame frame = request->frame;
    const bool window = tutti_frame_is_transfer(&frame);
    request_unlist(contact, request);
    frame.credit = (uint16_t)(contact->used[window] / CREDIT_UNIT);
    contact->used[window] %= CREDIT_UNIT;
    contact->owed[window] += LETTER_COST + frame.landed;
    contact->given += frame_weight(&frame);
    return mail_post(contact, frame, TUTTI_FRAME_EAGER, request->address, frame.landed,
                     &request->pending);
}

static int request_put(struct tutti_contact *contact, struct tutti_request *request,
                       const struct tutti_letter *clear)
{
    struct tutti_landing landing;
    struct tutti_frame frame = request->frame;
    memcpy(&landing, clear->payload, sizeof(landing));
    frame.kind = TUTTI_FRAME_LANDED;
    request_unlist(contact, request);
    contact->given += frame_weight(&frame);
    return contact->link->ops->put(contact->link, &frame, request->address, &landing,
                                   &request->pending);
}

static int request_receive(struct tutti_contact *contact, struct tutti_request *request,
                           const struct tutti_letter *letter)
{
    const struct tutti_frame *theirs = &letter->frame;
    request->left -= theirs->landed;
    if (request->scale)
        *request->scale = theirs->value;
    if (request->left == 0 && request->expected)
        contact->link->ops->forget(contact->link, request->ticket);
    if (request->left == 0)
        request_unlist(contact, request);
    if (!request->eager)
        return TUTTI_OK;
    if (theirs->bytes)
        memcpy(request->address + theirs->spare, letter->payload, theirs->bytes);
    uint64_t *used = &contact->used[tutti_frame_is_transfer(theirs)];
    *used += (theirs->spare ? 0 : LETTER_COST) + theirs->landed;
    /* In most collectives a message soon goes the other way, and takes the credit along. */
    if (*used < (tutti_frame_is_transfer(theirs) ? WINDOW / 4 : WINDOW / 2))
        return TUTTI_OK;
    struct tutti_frame credit = request->frame;
    credit.value = *used;
    *used = 0;
    return mail_post(contact, credit, TUTTI_FRAME_CREDIT, NULL, 0, NULL);
}

/* Whether a letter comes from the other end of a request's call. */
static bool letter_concerns(const struct tutti_letter *letter, const struct tutti_request *request)
{
    const struct tutti_frame *theirs = &letter->frame;
    if (theirs->number != request->frame.number ||
        tutti_frame_is_transfer(theirs) != tutti_frame_is_transfer(&request->frame))
        return false;
    return !tutti_frame_is_transfer(theirs) ||
           (theirs->signature.form & 0xff) == (request->sends ? TUTTI_RECV : TUTTI_SEND);
}

static int letter_compare(const struct tutti_mail *mail, const struct tutti_letter *letter,
                          struct tutti_signature mine)
{
    const struct tutti_frame *theirs = &letter->frame;
    if (theirs->signature.bytes == mine.bytes &&
        (tutti_frame_is_transfer(theirs) || theirs->signature.form == mine.form))
        return TUTTI_OK;
    return tutti_member_mismatch(mail->member, theirs->source, theirs->number, mine,
                                 theirs->signature);
}

static bool letter_answers(const struct tutti_letter *letter, const struct tutti_request *request)
{
    const uint32_t wanted = request->sends   ? TUTTI_FRAME_CLEAR
                            : request->eager ? TUTTI_FRAME_EAGER
                                             : TUTTI_FRAME_LANDED;
    return letter->frame.kind == wanted && letter->frame.tag == request->frame.tag;
}

/* Ranks that agree on a call make the same plan, so a size that differs is a fault of ours. */
static bool letter_fits(const struct tutti_letter *letter, const struct tutti_request *request)
{
    const struct tutti_frame *theirs = &letter->frame;
    if (request->sends)
        return theirs->landed == request->left && theirs->bytes == sizeof(struct tutti_landing);
    return theirs->landed <= request->left &&
           (!theirs->bytes || (theirs->bytes == theirs->landed &&
                               theirs->spare <= request->frame.landed - theirs->bytes));
}

/* Sets *used if the letter has served its purpose. */
static int letter_offer(struct tutti_mail *mail, struct tutti_contact *contact,
                        const struct tutti_letter *letter, struct tutti_request *request,
                        bool *used)
{
    if (!letter_concerns(letter, request))
        return TUTTI_OK;
    const int rc = letter_compare(mail, letter, request->frame.signature);
    *used = !rc && (letter->frame.kind == TUTTI_FRAME_PROBE || letter_answers(letter, request));
    if (!*used || letter->frame.kind == TUTTI_FRAME_PROBE)
        return rc;
    if (!letter_fits(letter, request))
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d has a message of %u bytes where %u are due",
                          contact->rank, letter->frame.landed, request->left);
    mail->moved = true;
    mail->posted |= request->sends;
    return request->sends ? request_put(contact, request, letter)
                          : request_receive(contact, request, letter);
}

static void mail_drop(struct tutti_mail *mail, struct tutti_letter **at)
{
    struct tutti_letter *letter = *at;
    *at = letter->next;
    free(letter);
    mail->unclaimed--;
}

static int mail_prepare(struct tutti_mail *mail, struct tutti_request *request,
                        struct tutti_contact **contact)
{
    const int rc = tutti_mail_contact(mail, request->frame.target, contact);
    if (rc)
        return rc;
    request->frame.comm = mail->comm;
    request->frame.source = mail->member->rank;
    request->left = request->frame.landed;
    request->eager = request->small && request->left <= (*contact)->link->ops->eager &&
                     (request->left <= EAGER_TRANSFER || !tutti_frame_is_transfer(&request->frame));
    request->expected = false;
    return TUTTI_OK;
}

static int mail_expect(struct tutti_contact *contact, struct tutti_request *request)
{
    struct tutti_link *link = contact->link;
    request->expected = link->ops->expect && tutti_frame_is_expected(&request->frame);
    return request->expected
               ? link->ops->expect(link, &request->frame, request->address, &request->ticket)
               : TUTTI_OK;
}

static int mail_invite(struct tutti_contact *contact, const struct tutti_request *request)
{
    struct tutti_landing landing;
    const int rc = contact->link->ops->expose(contact->link, contact->rank, request->address,
                                              request->left, &landing);
    return rc ? rc
              : mail_post(contact, request->frame, TUTTI_FRAME_CLEAR, &landing, sizeof(landing),
                          NULL);
}

int tutti_mail_start(struct tutti_mail *mail, struct tutti_request *request)
{
    struct tutti_contact *contact;
    int rc = mail_prepare(mail, request, &contact);
    if (rc)
        return rc;
    mail->posted |= request->sends || !request->eager;
    atomic_init(&request->pending, 0);
    request->listed = true;
    TAILQ_INSERT_TAIL(&contact->requests, request, link);
    if (request->sends && request->eager)
        return request_has_credit(contact, request) ? request_send_eagerly(contact, request)
                                                    : TUTTI_OK;
    for (struct tutti_letter **at = &contact->letters; *at && request->listed && !rc;) {
        bool used = false;
        rc = letter_offer(mail, contact, *at, request, &used);
        if (used)
            mail_drop(mail, at);
        else
            at = &(*at)->next;
    }
    if (rc || request->sends || !request->listed)
        return rc;
    return request->eager ? mail_expect(contact, request) : mail_invite(contact, request);
}

int tutti_mail_announce(struct tutti_mail *mail, struct tutti_request *request)
{
    struct tutti_contact *contact;
    const int rc = mail_prepare(mail, request, &contact);
    return rc || request->eager
               ? rc
               : mail_post(contact, request->frame, TUTTI_FRAME_PROBE, NULL, 0, NULL);
}

int tutti_mail_peek(struct tutti_mail *mail, struct tutti_request *request, bool *ready)
{
    struct tutti_contact *contact;
    const int rc = mail_prepare(mail, request, &contact);
    if (rc)
        return rc;
    *ready = request->sends && request->eager && request_has_credit(contact, request);
    for (const struct tutti_letter *letter = contact->letters; letter; letter = letter->next) {
        if (!letter_concerns(letter, request))
            continue;
        *ready |= !request->sends || letter_answers(letter, request);
        if (letter_compare(mail, letter, request->frame.signature))
            return TUTTI_ERR_USAGE;
    }
    return TUTTI_OK;
}

/* Checks a letter of a collective that this rank has begun. A probe is then of no more use. */
static int mail_check(const struct tutti_mail *mail, const struct tutti_letter *letter, bool *used)
{
    const struct tutti_frame *theirs = &letter->frame;
    if (tutti_frame_is_transfer(theirs) || theirs->number > mail->collectives)
        return TUTTI_OK;
    *used = theirs->kind == TUTTI_FRAME_PROBE;
    return mail->collectives - theirs->number < TUTTI_HISTORY
               ? letter_compare(mail, letter, mail->history[theirs->number % TUTTI_HISTORY])
               : TUTTI_OK;
}

int tutti_mail_begin(struct tutti_mail *mail, struct tutti_signature signature)
{
    int rc = TUTTI_OK;
    mail->history[++mail->collectives % TUTTI_HISTORY] = signature;
    for (struct tutti_contact *contact = mail->unclaimed ? SLIST_FIRST(&mail->met) : NULL; contact;
         contact = SLIST_NEXT(contact, next)) {
        for (struct tutti_letter **at = &contact->letters; *at && !rc;) {
            bool used = false;
            rc = mail_check(mail, *at, &used);
            if (used)
                mail_drop(mail, at);
            else
                at = &(*at)->next;
        }
    }
    return rc;
}

static int mail_take_credit(struct tutti_mail *mail, struct tutti_contact *contact,
                            const struct tutti_frame *frame, uint64_t bytes)
{
    int rc = TUTTI_OK;
    contact->owed[tutti_frame_is_transfer(frame)] -= bytes;
    mail->moved = true;
    for (struct tutti_request *request = TAILQ_FIRST(&contact->requests), *next; request && !rc;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->sends && request->eager && request_has_credit(contact, request))
            rc = request_send_eagerly(contact, request);
    }
    return rc;
}

/* Whether a probe says nothing that is not known, or no longer matters. */
static bool mail_is_spent(const struct tutti_contact *contact, const struct tutti_frame *probe)
{
    if (tutti_frame_is_transfer(probe) &&
        ((probe->signature.form & 0xff) == TUTTI_RECV || probe->number <= contact->receives))
        return true;
    for (const struct tutti_letter *letter = contact->letters; letter; letter = letter->next) {
        if (letter->frame.kind == TUTTI_FRAME_PROBE && letter->frame.number == probe->number &&
            letter->frame.signature.form == probe->signature.form)
            return true;
    }
    return false;
}

/* Keeps a letter for later, unless it is used at once. */
static int mail_sort(struct tutti_mail *mail, struct tutti_contact *contact,
                     struct tutti_letter *letter, bool *used)
{
    int rc = mail_check(mail, letter, used);
    for (struct tutti_request *request = TAILQ_FIRST(&contact->requests); request && !rc && !*used;
         request = TAILQ_NEXT(request, link))
        rc = letter_offer(mail, contact, letter, request, used);
    *used |= letter->frame.kind == TUTTI_FRAME_PROBE && mail_is_spent(contact, &letter->frame);
    if (*used)
        return rc;
    struct tutti_letter **end = &contact->letters;
    while (*end)
        end = &(*end)->next;
    letter->next = NULL;
    *end = letter;
    mail->unclaimed++;
    return rc;
}

/* Takes over the letter. */
static int mail_open(struct tutti_mail *mail, struct tutti_letter *letter)
{
    const struct tutti_frame *frame = &letter->frame;
    struct tutti_contact *contact = NULL;
    bool used = true;
    int rc = (unsigned)frame->source < (unsigned)mail->member->ranks
                 ? tutti_mail_contact(mail, frame->source, &contact)
                 : tutti_fail(TUTTI_ERR_INTERNAL, "a frame has come from rank %d", frame->source);
    if (!rc && (frame->kind == TUTTI_FRAME_ASIDE || frame->kind == TUTTI_FRAME_DETOUR)) {
        rc = mail->far->ops->hear ? mail->far->ops->hear(mail->far, letter) : TUTTI_OK;
    } else if (!rc && frame->kind == TUTTI_FRAME_FAREWELL) {
        used = contact->farewell != NULL;
        contact->farewell = used ? contact->farewell : letter;
        if (!mail->herald && contact->farewell->frame.value >= TUTTI_FAILED)
            mail->herald = contact;
    } else if (!rc && mail->member->dispute.since) {
        tutti_inquest_hear(mail, contact, frame);
    } else if (!rc && frame->kind == TUTTI_FRAME_CREDIT) {
        rc = mail_take_credit(mail, contact, frame, frame->value);
    } else if (!rc) {
        used = false;
        if (frame->kind == TUTTI_FRAME_EAGER || frame->kind == TUTTI_FRAME_LANDED)
            contact->taken += frame_weight(frame);
        rc = mail_sort(mail, contact, letter, &used);
        if (!rc && frame->credit && !frame->spare)
            rc = mail_take_credit(mail, contact, frame, (uint64_t)frame->credit * CREDIT_UNIT);
    }
    if (used)
        free(letter);
    return rc;
}

int tutti_mail_poll(struct tutti_mail *mail)
{
    mail->posted = false;
    int rc = mail->near ? mail->near->ops->poll(mail->near) : TUTTI_OK;
    if (!rc && mail->far != mail->tcp)
        rc = mail->far->ops->poll(mail->far);
    if (!rc && (mail->uses_tcp || mail->polls++ % TCP_PERIOD == 0))
        rc = mail->tcp->ops->poll(mail->tcp);
    for (struct tutti_letter *letter = tutti_inbox_take(&mail->inbox), *next; letter;
         letter = next) {
        next = letter->next;
        /* After a mismatch, the other letters are evidence. */
        if (rc && !mail->member->dispute.since)
            free(letter);
        else if (rc)
            mail_open(mail, letter);
        else
            rc = mail_open(mail, letter);
    }
    return rc && mail->member->dispute.since ? tutti_dispute_fail(mail->member) : rc;
}

void tutti_mail_clear(struct tutti_mail *mail)
{
    tutti_letters_free(tutti_inbox_take(&mail->inbox));
    while (!SLIST_EMPTY(&mail->met)) {
        struct tutti_contact *contact = SLIST_FIRST(&mail->met);
        SLIST_REMOVE_HEAD(&mail->met, next);
        tutti_letters_free(contact->letters);
        free(contact->farewell);
        free(contact);
    }
    free(mail->contacts);
    mail->contacts = NULL;
}
