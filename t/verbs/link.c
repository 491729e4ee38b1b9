/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two links in one thread, on five Soft-RoCE devices: what no sequence of calls can be sure to
 * provoke. What they send over TCP arrives in the wrong order.
 */
#include "config.h"

#include <string.h>

#include "../tap.h"
#include "util/number.h"
#include "util/sync.h"
#include "verbs/verbs.h"

enum {
    MEMORY = TUTTI_MIB,
    POSTS = 600
};

static struct side {
    struct tutti_member member;
    struct tutti_bell bell;
    struct tutti_inbox inbox;
    struct tutti_letter *asides;
    struct tutti_link *link;
    char *memory;
    bool absent; /* it does not poll */
    atomic_int pending;
    uint64_t letters;
    uint64_t landed;
    uint64_t tags; /* their sum */
} sides[2];

static char pattern[MEMORY];
static bool garbled;
static uint64_t detours;

static void must(int status)
{
    if (status) {
        printf("Bail out! %s\n", tutti_error_text());
        exit(EXIT_FAILURE);
    }
}

static int aside_post(struct tutti_link *, const struct tutti_frame *frame, const void *payload,
                      atomic_int *)
{
    struct tutti_letter *letter = tutti_letter_create(frame);
    detours += frame->kind == TUTTI_FRAME_DETOUR;
    memcpy(letter->payload, payload, frame->bytes);
    letter->next = sides[frame->target].asides;
    sides[frame->target].asides = letter;
    return TUTTI_OK;
}

static int aside_poll(struct tutti_link *)
{
    return TUTTI_OK;
}

static int side_poll(struct side *side)
{
    for (struct tutti_letter *letter; (letter = side->asides); free(letter)) {
        side->asides = letter->next;
        must(side->link->ops->hear(side->link, letter));
    }
    const int rc = side->link->ops->poll(side->link);
    for (struct tutti_letter *letter = tutti_inbox_take(&side->inbox), *next; letter;
         letter = next) {
        next = letter->next;
        garbled |= memcmp(letter->payload, pattern + letter->frame.tag, letter->frame.bytes) != 0;
        side->letters++;
        side->tags += letter->frame.tag;
        side->landed += letter->frame.landed;
        free(letter);
    }
    return rc;
}

static int both_poll(uint64_t since)
{
    tutti_back_off(since);
    const int rc = sides[0].absent ? TUTTI_OK : side_poll(&sides[0]);
    return rc || sides[1].absent ? rc : side_poll(&sides[1]);
}

/* Polls until the condition holds, the time is up or a link fails, and is the status. */
#define POLL(milliseconds, condition)                                                              \
    ({                                                                                             \
        int polled = TUTTI_OK;                                                                     \
        for (const uint64_t since = tutti_now();                                                   \
             !polled && !(condition) && tutti_now() - since < (milliseconds) * TUTTI_MILLISECOND;) \
            polled = both_poll(since);                                                             \
        polled;                                                                                    \
    })
#define AWAIT(condition) (POLL(60000, condition) == TUTTI_OK && (condition))

static void side_open(int rank, const char *devices, long queue_pairs)
{
    static const struct tutti_link_ops ops = {.post = aside_post, .poll = aside_poll};
    static struct tutti_link tcp = {&ops};
    struct side *side = &sides[rank];
    struct tutti_settings *settings = &side->member.settings;
    struct tutti_survey survey;
    *side = (struct side){.member = {.rank = rank, .ranks = 2}, .inbox.bell = &side->bell};
    side->memory = calloc(1, MEMORY);
    must(tutti_settings_read(settings));
    snprintf(settings->ib_hca, sizeof(settings->ib_hca), "%s", devices);
    settings->ib_queue_pairs = queue_pairs;
    /* Soft-RoCE never gives up with 7 retries. */
    settings->ib_timeout = 15;
    settings->ib_retries = 6;
    must(tutti_survey_take(settings, &survey));
    must(tutti_verbs_sift(&survey));
    const struct tutti_verbs_setup setup = {&side->member, &side->inbox, &tcp,
                                            .host = {side->memory, MEMORY, .dmabuf = -1}};
    must(tutti_verbs_create(&setup, &survey, survey.count, &side->link));
    free(survey.ports);
}

static void both_close(void)
{
    for (struct side *side = sides; side < sides + 2; side++) {
        side->link->ops->destroy(side->link);
        for (struct tutti_letter *letter; (letter = side->asides); free(letter))
            side->asides = letter->next;
        free(side->memory);
    }
}

static void post(int rank, enum tutti_frame_kind kind, uint32_t bytes, bool counted)
{
    struct side *side = &sides[rank];
    const struct tutti_frame frame = {
        .source = rank, .target = !rank, .kind = kind, .bytes = bytes, .tag = bytes % 251};
    /* Without a counter, the payload is gone on return. */
    char *copy = memcpy(malloc(bytes + 1), pattern + frame.tag, bytes);
    must(side->link->ops->post(side->link, &frame, counted ? pattern + frame.tag : copy,
                               counted ? &side->pending : NULL));
    memset(copy, 0, bytes);
    free(copy);
}

static void put(uint32_t bytes)
{
    struct tutti_landing landing;
    const struct tutti_frame frame = {.target = 1, .kind = TUTTI_FRAME_LANDED, .landed = bytes};
    memcpy(sides[0].memory, pattern, MEMORY);
    memset(sides[1].memory, 0, MEMORY);
    sides[1].letters = sides[1].landed = 0;
    must(sides[1].link->ops->expose(sides[1].link, 0, sides[1].memory + 3, bytes, &landing));
    must(sides[0].link->ops->put(sides[0].link, &frame, sides[0].memory + 1, &landing,
                                 &sides[0].pending));
}

static void both_connect(void)
{
    side_open(0, "=rxe0", 1);
    side_open(1, "=rxe1", 1);
    post(0, TUTTI_FRAME_EAGER, 0, true);
    must(POLL(60000, sides[1].letters && !sides[0].pending));
    detours = 0;
}

static void test_traffic(void)
{
    static const uint32_t puts[][2] = {{0, 1}, {1, 1}, {32769, 2}, {MEMORY - 4, 6}};
    side_open(0, "=rxe0,rxe1:1", 2);
    side_open(1, "=rxe2,rxe3,rxe4", 1);
    const uint32_t eager = sides[0].link->ops->eager;
    for (uint32_t i = 0; i < POSTS; i++)
        post((int)i % 2, TUTTI_FRAME_EAGER, i % 5 ? i * i % 700 : eager - i % 3, i % 3 == 0);
    tap_ok(AWAIT(sides[0].letters + sides[1].letters == POSTS && !sides[0].pending &&
                 !sides[1].pending) &&
               !garbled,
           "both start at once, and lap their rings");
    for (size_t i = 0; i < sizeof(puts) / sizeof(*puts); i++) {
        const uint32_t bytes = puts[i][0];
        put(bytes);
        tap_ok(AWAIT(!sides[0].pending && sides[1].letters == puts[i][1]) &&
                   sides[1].landed == bytes && !memcmp(sides[1].memory + 3, pattern + 1, bytes) &&
                   !sides[1].memory[2] && !sides[1].memory[3 + bytes],
               "a put of %u bytes comes in %u pieces", bytes, puts[i][1]);
    }
    both_close();
}

static void test_absence(void)
{
    both_connect();
    sides[1].absent = true;
    for (int i = 0; i < 10; i++)
        post(0, TUTTI_FRAME_EAGER, 100, true);
    tap_ok(AWAIT(!sides[0].pending), "a peer need not poll for what fits its ring");
    for (int i = 0; i < 100; i++)
        post(0, TUTTI_FRAME_EAGER, 100, true);
    tap_ok(!POLL(1500, false) && sides[0].pending, "the rest waits, and that is no error");
    sides[1].link->ops->stop(sides[1].link);
    tap_ok(AWAIT(!sides[0].pending) && detours, "until its end of the wire dies, and TCP takes it");
    both_close();
}

static void test_stop(void)
{
    both_connect();
    sides[1].absent = true;
    put(4096);
    must(POLL(60000, !sides[0].pending));
    struct tutti_landing landing;
    const struct tutti_frame frame = {.target = 1, .kind = TUTTI_FRAME_LANDED, .landed = 64};
    must(sides[1].link->ops->expose(sides[1].link, 0, sides[1].memory + 8192, 64, &landing));
    sides[1].link->ops->stop(sides[1].link);
    must(sides[0].link->ops->put(sides[0].link, &frame, sides[0].memory + 1, &landing,
                                 &sides[0].pending));
    sides[1].absent = false;
    tap_ok(AWAIT(!sides[0].pending && !sides[1].asides) && detours && !sides[1].memory[8192],
           "a put to a link that has stopped writes nothing, by either way");
    both_close();
}

/* All that a side's device sends is lost, or no longer. */
static void mute(int rank, bool mutes)
{
    char command[80];
    snprintf(command, sizeof(command), "tc qdisc %s dev e%d root netem loss 100%%",
             mutes ? "add" : "del", rank);
    /* NOLINTNEXTLINE(bugprone-command-processor): the command is fixed */
    must(system(command) ? tutti_fail(TUTTI_ERR_SYSTEM, "%s failed", command) : TUTTI_OK);
}

static bool put_has_arrived(uint32_t bytes)
{
    return AWAIT(!sides[0].pending && sides[1].landed >= bytes) && sides[1].landed == bytes &&
           !memcmp(sides[1].memory + 3, pattern + 1, bytes) && !sides[1].memory[3 + bytes];
}

static bool wire_comes_back(void)
{
    for (int tries = 0; tries < 600; tries++) {
        must(POLL(100, false));
        detours = 0;
        put(5000);
        if (!put_has_arrived(5000) || !detours)
            break;
    }
    return !detours && sides[1].landed == 5000;
}

static void test_losses(void)
{
    both_connect();
    mute(1, true);
    put(5000);
    post(0, TUTTI_FRAME_EAGER, 100, true);
    must(POLL(60000, sides[1].letters == 2));
    memset(sides[1].memory, 0, MEMORY);
    sides[1].absent = true;
    tap_ok(sides[0].pending && AWAIT(!sides[0].pending) && detours == 2,
           "a sender whose acknowledgements are lost needs no word from the peer");
    mute(1, false);
    sides[1].absent = false;
    tap_ok(!POLL(50, false) && sides[1].letters == 2 && !sides[1].memory[3],
           "and what had arrived is neither delivered nor written again");
    tap_ok(wire_comes_back(), "the wire is made anew");

    mute(0, true);
    put(300000);
    sides[1].tags = 0;
    uint64_t tags = 0;
    for (uint32_t bytes = 1; bytes <= 100; tags += bytes++)
        post(0, TUTTI_FRAME_EAGER, bytes, bytes % 2);
    tap_ok(put_has_arrived(300000) && AWAIT(sides[1].tags >= tags) && sides[1].tags == tags &&
               !garbled,
           "what is lost with that, and what waits behind it, arrives once");
    mute(0, false);
    both_close();
}

static void test_enrolment(void)
{
    both_connect();
    struct tutti_link *link = sides[0].link;
    const struct tutti_link_ops *ops = link->ops;
    void *outer;
    void *inner;
    must(ops->enrol(link, &(struct tutti_region){pattern + 1, 9999, .dmabuf = -1}, &outer));
    must(ops->enrol(link, &(struct tutti_region){pattern + 5, 10, .dmabuf = -1}, &inner));
    tap_ok(ops->reaches(link, pattern + 1, 9999) && !ops->reaches(link, pattern, 2) &&
               !ops->reaches(link, pattern + 2, 9999),
           "a link reaches just what is enrolled");
    tap_ok(ops->dismiss(link, outer) && ops->reaches(link, pattern + 5, 10) &&
               !ops->reaches(link, pattern + 1, 9999) && ops->dismiss(link, inner) &&
               !ops->reaches(link, pattern + 5, 10) && !ops->dismiss(link, inner),
           "an enrolment outlasts the one that covered it, and keeps no more of that");
    must(ops->enrol(link, &(struct tutti_region){pattern, 10, .dmabuf = -1}, &outer));
    must(ops->enrol(link, &(struct tutti_region){pattern, 10, .dmabuf = -1}, &inner));
    tap_ok(ops->dismiss(link, outer) && ops->reaches(link, pattern, 10) &&
               ops->dismiss(link, inner) && !ops->reaches(link, pattern, 10),
           "the same memory stays until its last enrolment goes");
    both_close();
}

int main(void)
{
    for (size_t i = 0; i < MEMORY; i++)
        pattern[i] = (char)(i * 2654435761U >> 13 | 1);
    test_traffic();
    test_absence();
    test_stop();
    test_losses();
    test_enrolment();
    return tap_done();
}
