/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/port.h"

#include <stdlib.h>

/* What one rank's eager messages may take up of another's memory. */
#define WINDOW TUTTI_MIB

enum {
    LETTER_COST = 256,
    /* Where TCP carries no data, a system call on every poll would cost more than the data's hop.
     */
    TCP_PERIOD = 256,
};

static bool frame_is_transfer(const struct tutti_frame *frame)
{
    return tutti_kind_is_transfer(frame->signature.form & 0xff);
}

int tutti_port_contact(struct tutti_port *port, int rank, struct tutti_contact **contactp)
{
    struct tutti_contact *contact = port->contacts[rank];
    if (!contact) {
        contact = calloc(1, sizeof(*contact));
        if (!contact)
            return tutti_fail_memory();
        const int *host_of = port->map->host_of;
        contact->link = host_of[rank] == host_of[port->member->rank] ? port->near : port->far;
        contact->rank = rank;
        TAILQ_INIT(&contact->requests);
        SLIST_INSERT_HEAD(&port->met, contact, next);
        port->contacts[rank] = contact;
    }
    *contactp = contact;
    return TUTTI_OK;
}

static int port_post(const struct tutti_contact *contact, struct tutti_frame frame,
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
    return contact->owed[frame_is_transfer(&request->frame)] < WINDOW;
}

static int request_send_eagerly(struct tutti_contact *contact, struct tutti_request *request)
{
    const struct tutti_frame *frame = &request->frame;
    request_unlist(contact, request);
    contact->owed[frame_is_transfer(frame)] += LETTER_COST + frame->landed;
    return port_post(contact, *frame, TUTTI_FRAME_EAGER, request->address, frame->landed,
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
    contact->put += frame.landed;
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
    if (request->left == 0)
        request_unlist(contact, request);
    if (!request->eager) {
        contact->landed += theirs->landed;
        return TUTTI_OK;
    }
    if (theirs->bytes)
        memcpy(request->address, letter->payload, theirs->bytes);
    uint64_t *used = &contact->used[frame_is_transfer(theirs)];
    *used += LETTER_COST + theirs->bytes;
    if (*used < WINDOW / 4)
        return TUTTI_OK;
    struct tutti_frame credit = request->frame;
    credit.value = *used;
    *used = 0;
    return port_post(contact, credit, TUTTI_FRAME_CREDIT, NULL, 0, NULL);
}

/* Whether a letter comes from the other end of a request's call. */
static bool letter_concerns(const struct tutti_letter *letter, const struct tutti_request *request)
{
    const struct tutti_frame *theirs = &letter->frame;
    if (theirs->number != request->frame.number ||
        frame_is_transfer(theirs) != frame_is_transfer(&request->frame))
        return false;
    return !frame_is_transfer(theirs) ||
           (theirs->signature.form & 0xff) == (request->sends ? TUTTI_RECV : TUTTI_SEND);
}

static int letter_compare(const struct tutti_port *port, const struct tutti_letter *letter,
                          struct tutti_signature mine)
{
    const struct tutti_frame *theirs = &letter->frame;
    if (theirs->signature.bytes == mine.bytes &&
        (frame_is_transfer(theirs) || theirs->signature.form == mine.form))
        return TUTTI_OK;
    return tutti_member_mismatch(port->member, theirs->source, theirs->number, mine,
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
    return request->eager ? theirs->landed == request->left && theirs->bytes == request->left
                          : theirs->landed <= request->left;
}

/* Sets *used if the letter has served its purpose. */
static int letter_offer(struct tutti_port *port, struct tutti_contact *contact,
                        const struct tutti_letter *letter, struct tutti_request *request,
                        bool *used)
{
    if (!letter_concerns(letter, request))
        return TUTTI_OK;
    const int rc = letter_compare(port, letter, request->frame.signature);
    *used = !rc && (letter->frame.kind == TUTTI_FRAME_PROBE || letter_answers(letter, request));
    if (!*used || letter->frame.kind == TUTTI_FRAME_PROBE)
        return rc;
    if (!letter_fits(letter, request))
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d has a message of %u bytes where %u are due",
                          contact->rank, letter->frame.landed, request->left);
    port->moved = true;
    return request->sends ? request_put(contact, request, letter)
                          : request_receive(contact, request, letter);
}

static void port_drop(struct tutti_port *port, struct tutti_letter **at)
{
    struct tutti_letter *letter = *at;
    *at = letter->next;
    free(letter);
    port->unclaimed--;
}

static int port_prepare(struct tutti_port *port, struct tutti_request *request,
                        struct tutti_contact **contact)
{
    const int rc = tutti_port_contact(port, request->frame.target, contact);
    if (rc)
        return rc;
    request->frame.comm = port->comm;
    request->frame.source = port->member->rank;
    request->left = request->frame.landed;
    request->eager = request->small && request->left <= (*contact)->link->ops->eager;
    return TUTTI_OK;
}

static int port_invite(struct tutti_contact *contact, const struct tutti_request *request)
{
    struct tutti_landing landing;
    const int rc = contact->link->ops->expose(contact->link, contact->rank, request->address,
                                              request->left, &landing);
    return rc ? rc
              : port_post(contact, request->frame, TUTTI_FRAME_CLEAR, &landing, sizeof(landing),
                          NULL);
}

int tutti_port_start(struct tutti_port *port, struct tutti_request *request)
{
    struct tutti_contact *contact;
    int rc = port_prepare(port, request, &contact);
    if (rc)
        return rc;
    atomic_init(&request->pending, 0);
    request->listed = true;
    TAILQ_INSERT_TAIL(&contact->requests, request, link);
    if (request->sends && request->eager)
        return request_has_credit(contact, request) ? request_send_eagerly(contact, request)
                                                    : TUTTI_OK;
    for (struct tutti_letter **at = &contact->letters; *at && request->listed && !rc;) {
        bool used = false;
        rc = letter_offer(port, contact, *at, request, &used);
        if (used)
            port_drop(port, at);
        else
            at = &(*at)->next;
    }
    return rc || request->sends || request->eager ? rc : port_invite(contact, request);
}

int tutti_port_announce(struct tutti_port *port, struct tutti_request *request)
{
    struct tutti_contact *contact;
    const int rc = port_prepare(port, request, &contact);
    return rc || request->eager
               ? rc
               : port_post(contact, request->frame, TUTTI_FRAME_PROBE, NULL, 0, NULL);
}

int tutti_port_peek(struct tutti_port *port, struct tutti_request *request, bool *ready)
{
    struct tutti_contact *contact;
    const int rc = port_prepare(port, request, &contact);
    if (rc)
        return rc;
    *ready = request->sends && request->eager && request_has_credit(contact, request);
    for (const struct tutti_letter *letter = contact->letters; letter; letter = letter->next) {
        if (!letter_concerns(letter, request))
            continue;
        *ready |= !request->sends || letter_answers(letter, request);
        if (letter_compare(port, letter, request->frame.signature))
            return TUTTI_ERR_USAGE;
    }
    return TUTTI_OK;
}

/* Checks a letter of a collective that this rank has begun. A probe is then of no more use. */
static int port_check(const struct tutti_port *port, const struct tutti_letter *letter, bool *used)
{
    const struct tutti_frame *theirs = &letter->frame;
    if (frame_is_transfer(theirs) || theirs->number > port->collectives)
        return TUTTI_OK;
    *used = theirs->kind == TUTTI_FRAME_PROBE;
    return port->collectives - theirs->number < TUTTI_HISTORY
               ? letter_compare(port, letter, port->history[theirs->number % TUTTI_HISTORY])
               : TUTTI_OK;
}

int tutti_port_begin(struct tutti_port *port, struct tutti_signature signature)
{
    int rc = TUTTI_OK;
    port->history[++port->collectives % TUTTI_HISTORY] = signature;
    for (struct tutti_contact *contact = port->unclaimed ? SLIST_FIRST(&port->met) : NULL; contact;
         contact = SLIST_NEXT(contact, next)) {
        for (struct tutti_letter **at = &contact->letters; *at && !rc;) {
            bool used = false;
            rc = port_check(port, *at, &used);
            if (used)
                port_drop(port, at);
            else
                at = &(*at)->next;
        }
    }
    return rc;
}

static int port_take_credit(struct tutti_port *port, struct tutti_contact *contact,
                            const struct tutti_frame *credit)
{
    int rc = TUTTI_OK;
    contact->owed[frame_is_transfer(credit)] -= credit->value;
    port->moved = true;
    for (struct tutti_request *request = TAILQ_FIRST(&contact->requests), *next; request && !rc;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->sends && request->eager && request_has_credit(contact, request))
            rc = request_send_eagerly(contact, request);
    }
    return rc;
}

/* Whether a probe says nothing that is not known, or no longer matters. */
static bool port_is_spent(const struct tutti_contact *contact, const struct tutti_frame *probe)
{
    if (frame_is_transfer(probe) &&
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
static int port_sort(struct tutti_port *port, struct tutti_contact *contact,
                     struct tutti_letter *letter, bool *used)
{
    int rc = port_check(port, letter, used);
    for (struct tutti_request *request = TAILQ_FIRST(&contact->requests); request && !rc && !*used;
         request = TAILQ_NEXT(request, link))
        rc = letter_offer(port, contact, letter, request, used);
    *used |= letter->frame.kind == TUTTI_FRAME_PROBE && port_is_spent(contact, &letter->frame);
    if (*used)
        return rc;
    struct tutti_letter **end = &contact->letters;
    while (*end)
        end = &(*end)->next;
    letter->next = NULL;
    *end = letter;
    port->unclaimed++;
    return rc;
}

/* Takes over the letter. */
static int port_open(struct tutti_port *port, struct tutti_letter *letter)
{
    const struct tutti_frame *frame = &letter->frame;
    struct tutti_contact *contact = NULL;
    bool used = true;
    int rc = (unsigned)frame->source < (unsigned)port->member->ranks
                 ? tutti_port_contact(port, frame->source, &contact)
                 : tutti_fail(TUTTI_ERR_INTERNAL, "a frame has come from rank %d", frame->source);
    if (!rc && frame->kind == TUTTI_FRAME_ASIDE) {
        rc = port->far->ops->hear ? port->far->ops->hear(port->far, letter) : TUTTI_OK;
    } else if (!rc && frame->kind == TUTTI_FRAME_FAREWELL) {
        used = contact->farewell != NULL;
        contact->farewell = used ? contact->farewell : letter;
    } else if (!rc && frame->kind == TUTTI_FRAME_CREDIT) {
        rc = port_take_credit(port, contact, frame);
    } else if (!rc) {
        used = false;
        rc = port_sort(port, contact, letter, &used);
    }
    if (used)
        free(letter);
    return rc;
}

int tutti_port_poll(struct tutti_port *port)
{
    const bool spans = port->map->hosts > 1;
    int rc = port->near ? port->near->ops->poll(port->near) : TUTTI_OK;
    if (!rc && spans)
        rc = port->far->ops->poll(port->far);
    if (!rc && (!spans || port->far != port->tcp) && port->polls++ % TCP_PERIOD == 0)
        rc = port->tcp->ops->poll(port->tcp);
    for (struct tutti_letter *letter = tutti_inbox_take(&port->inbox), *next; letter;
         letter = next) {
        next = letter->next;
        if (rc)
            free(letter);
        else
            rc = port_open(port, letter);
    }
    return rc;
}

static void letters_free(struct tutti_letter *letter)
{
    for (struct tutti_letter *next; letter; letter = next) {
        next = letter->next;
        free(letter);
    }
}

void tutti_port_clear(struct tutti_port *port)
{
    letters_free(tutti_inbox_take(&port->inbox));
    while (!SLIST_EMPTY(&port->met)) {
        struct tutti_contact *contact = SLIST_FIRST(&port->met);
        SLIST_REMOVE_HEAD(&port->met, next);
        letters_free(contact->letters);
        free(contact->farewell);
        free(contact);
    }
    free(port->contacts);
    port->contacts = NULL;
}
