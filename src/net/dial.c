/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The candidates race, with a head start for the better ones, until the right machine's challenge
 * arrives. Only one at a time then knocks, so that a door admits a call once.
 */
#include "config.h"

#include "net/dial.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "net/descriptor.h"
#include "net/handshake.h"
#include "net/port.h"
#include "util/number.h"
#include "util/sync.h"

#define HEAD_START (50 * TUTTI_MILLISECOND)
#define HEAD_START_IF_DEAD (2 * TUTTI_MILLISECOND) /* enough to show that it has come back */
#define HEAD_START_IF_CONNECTED TUTTI_SECOND
#define UNREACHABLE_AFTER (30 * TUTTI_SECOND)
#define GONE_AFTER \
    (10 * TUTTI_SECOND) /* a refusal may be a firewall's, on one network of several */

enum stage {
    STAGE_IDLE,
    STAGE_OVER,
    STAGE_CONNECTING,
    STAGE_CONNECTED,
    STAGE_KNOCKED,
};

enum repute {
    REPUTE_NONE,
    REPUTE_DEAD,
    REPUTE_GOOD,
    REPUTES = 4,
};

struct attempt {
    struct tutti_candidate candidate; /* AF_UNIX for the dial's local key */
    enum stage stage;
    int fd;
    uint64_t since;      /* of its stage, or when an idle one is due */
    int cause;           /* an errno of its last failure */
    const char *outcome; /* or else words for it */
    size_t heard;
    union {
        struct tutti_challenge challenge;
        struct tutti_verdict verdict;
    };
};

struct race {
    const struct tutti_dial *dial;
    struct attempt attempts[TUTTI_MOST_CANDIDATES + 1];
    int count;
    int started;
    struct attempt *knocking;
    struct tutti_secret expected; /* in its verdict */
    struct tutti_stall stall;
    uint64_t next_start;
    uint64_t last_contact;
    bool refused; /* by what may be the right machine */
    bool gone;    /* for certain */
    bool silent;  /* for a whole round of a siege */
};

/* What earlier dials have learnt: a hash and a repute in each word. Forgetting costs a head start.
 */
static _Atomic uint64_t memory[4096];

static uint64_t attempt_hash(const struct race *race, const struct attempt *attempt)
{
    union tutti_endpoint endpoint = attempt->candidate.endpoint;
    unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    uint64_t hash;
    endpoint.v4.sin_port = 0;
    memcpy(key, race->dial->address->machine, TUTTI_KEY_BYTES);
    crypto_shorthash((unsigned char *)&hash, (unsigned char *)&endpoint, sizeof(endpoint), key);
    return hash / REPUTES;
}

static _Atomic uint64_t *memory_slot(uint64_t hash)
{
    return &memory[hash % (sizeof(memory) / sizeof(memory[0]))];
}

static enum repute attempt_recall(const struct race *race, const struct attempt *attempt)
{
    const uint64_t hash = attempt_hash(race, attempt);
    const uint64_t word = atomic_load(memory_slot(hash));
    return word / REPUTES == hash ? word % REPUTES : REPUTE_NONE;
}

static void attempt_remember(const struct race *race, const struct attempt *attempt,
                             enum repute repute)
{
    const uint64_t hash = attempt_hash(race, attempt);
    atomic_store(memory_slot(hash), hash * REPUTES + repute);
}

static bool attempt_is_local(const struct attempt *attempt)
{
    return attempt->candidate.endpoint.any.sa_family == AF_UNIX;
}

static void attempt_enter(struct attempt *attempt, enum stage stage)
{
    attempt->stage = stage;
    attempt->since = tutti_now();
    attempt->heard = 0;
}

/* Leaves an attempt over, or idle until it is worth another try. */
static void attempt_stop(struct race *race, struct attempt *attempt, enum stage stage, int cause,
                         const char *outcome)
{
    tutti_descriptor_close(&attempt->fd);
    attempt_enter(attempt, stage);
    attempt->since += tutti_min((attempt->since - race->stall.since) / 4, TUTTI_SECOND);
    attempt->since += TUTTI_MILLISECOND;
    attempt->cause = cause;
    attempt->outcome = outcome;
    if (race->knocking == attempt)
        race->knocking = NULL;
    if (attempt == &race->attempts[race->started - 1])
        race->next_start = 0;
}

/* Something is at the address, but no door. That counts as far as it is the right machine. */
static void attempt_refused(struct race *race, struct attempt *attempt, const char *outcome)
{
    if (attempt_is_local(attempt)) {
        race->gone |= race->count == 1;
    } else if (attempt->candidate.shadowed) {
        outcome = "this host has the same address";
    } else {
        race->refused = true;
        race->gone |= !attempt->candidate.tier || attempt_recall(race, attempt) == REPUTE_GOOD;
    }
    attempt_stop(race, attempt, STAGE_OVER, 0, outcome);
}

static void attempt_connected(struct race *race, struct attempt *attempt, int cause)
{
    if (cause == ECONNREFUSED) {
        attempt_refused(race, attempt, "refused");
    } else if (cause) {
        attempt_stop(race, attempt, STAGE_IDLE, cause, NULL);
    } else {
        attempt_enter(attempt, STAGE_CONNECTED);
        race->next_start = attempt->since + HEAD_START_IF_CONNECTED;
    }
}

static int attempt_start(struct race *race, struct attempt *attempt)
{
    attempt->fd = attempt_is_local(attempt) ? tutti_socket_connect(race->dial->local)
                                            : tutti_port_connect(&attempt->candidate.endpoint);
    if (attempt->fd < 0 && (errno == EMFILE || errno == ENFILE))
        return tutti_fail_errno("socket");
    if (attempt->fd < 0 || attempt_is_local(attempt))
        attempt_connected(race, attempt, attempt->fd < 0 ? errno : 0);
    else
        attempt_enter(attempt, STAGE_CONNECTING);
    /* A path that dies in mid-handshake must not look like a process that is stopped. */
    if (attempt->fd >= 0 && race->dial->siege)
        tutti_port_hasten(attempt->fd, TUTTI_SIEGE_ROUND);
    return TUTTI_IN_PROGRESS;
}

static void attempt_knock(struct race *race, struct attempt *attempt)
{
    const struct tutti_dial *dial = race->dial;
    struct tutti_knock knock = {0};
    randombytes_buf(knock.nonce, sizeof(knock.nonce));
    if (dial->note)
        memcpy(knock.note, dial->note, dial->note_size);
    const struct tutti_transcript transcript = tutti_transcript_make(&attempt->challenge, &knock);
    const struct tutti_secret proof = tutti_transcript_prove(&transcript, dial->secret, false);
    memcpy(knock.proof, proof.bytes, sizeof(knock.proof));
    race->expected = tutti_transcript_prove(&transcript, dial->secret, true);
    race->knocking = attempt;
    race->last_contact = tutti_now();
    attempt_enter(attempt, STAGE_KNOCKED);
    if (send(attempt->fd, &knock, sizeof(knock), MSG_NOSIGNAL) != sizeof(knock))
        attempt_stop(race, attempt, STAGE_IDLE, 0, "hung up");
}

static int attempt_challenged(struct race *race, struct attempt *attempt)
{
    const struct tutti_challenge *challenge = &attempt->challenge;
    const struct tutti_address *address = race->dial->address;
    if (memcmp(challenge->magic, TUTTI_HANDSHAKE_MAGIC, sizeof(challenge->magic)) != 0)
        attempt_refused(race, attempt, "another service answers");
    else if (!tutti_address_is_named(address) &&
             memcmp(challenge->machine, address->machine, TUTTI_KEY_BYTES) != 0)
        attempt_stop(race, attempt, STAGE_OVER, 0, "another host answers");
    else if (challenge->version != TUTTI_WIRE_VERSION)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "it runs a Tutti with wire version %d, and this process one with %d; "
                          "use one release",
                          challenge->version, TUTTI_WIRE_VERSION);
    else
        attempt_knock(race, attempt);
    return TUTTI_IN_PROGRESS;
}

/* Reads no byte past the handshake: the door's owner may have spoken already. */
static int attempt_advance(struct race *race, struct attempt *attempt)
{
    if (attempt->stage == STAGE_CONNECTING) {
        attempt_connected(race, attempt, tutti_port_outcome(attempt->fd));
        return TUTTI_IN_PROGRESS;
    }
    const bool knocked = attempt->stage == STAGE_KNOCKED;
    const size_t size = knocked ? sizeof(attempt->verdict) : sizeof(attempt->challenge);
    const ssize_t got =
        recv(attempt->fd, (char *)&attempt->challenge + attempt->heard, size - attempt->heard, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        attempt_stop(race, attempt, STAGE_IDLE, 0, "hung up");
    if (got <= 0 || (attempt->heard += (size_t)got) < size)
        return TUTTI_IN_PROGRESS;
    if (!knocked)
        return attempt_challenged(race, attempt);
    if (crypto_verify_32(attempt->verdict.proof, race->expected.bytes) == 0)
        return TUTTI_OK;
    race->gone = true;
    if (race->dial->denied)
        *race->dial->denied = true;
    attempt_stop(race, attempt, STAGE_OVER, 0, "the process there expects no such call");
    return TUTTI_IN_PROGRESS;
}

static const char *attempt_describe(const struct attempt *attempt)
{
    if (attempt->stage >= STAGE_CONNECTED)
        return "connected, but silent";
    if (attempt->outcome || attempt->cause)
        return attempt->outcome ? attempt->outcome : strerror(attempt->cause);
    return attempt->stage == STAGE_CONNECTING ? "no answer" : "not tried";
}

static void race_enter(struct race *race, struct tutti_candidate candidate)
{
    race->attempts[race->count++] = (struct attempt){.candidate = candidate, .fd = -1};
}

static void race_prepare(struct race *race)
{
    const struct tutti_dial *dial = race->dial;
    const bool local_only = dial->local && tutti_address_is_here(dial->address);
    if (local_only || (dial->local && tutti_address_is_named(dial->address)))
        race_enter(race, (struct tutti_candidate){.endpoint.any.sa_family = AF_UNIX});
    struct tutti_candidate all[TUTTI_MOST_CANDIDATES];
    const int count = local_only ? 0 : tutti_address_unpack(dial->address, all);
    int best = 0;
    while (best < count && all[best].tier == all[0].tier)
        best++;
    for (int shadowed = 0; shadowed < 2; shadowed++) {
        for (int i = 0; i < count; i++) {
            const struct tutti_candidate *next =
                &all[i < best ? (i + dial->stream) % best : i + 0U];
            if (next->shadowed == shadowed)
                race_enter(race, *next);
        }
    }
    if (dial->siege && dial->siege->before && dial->siege->before < race->count)
        race->count = dial->siege->before;
}

/* Starts what is due, and lowers *wake to when more will be. */
static int race_start(struct race *race, uint64_t *wake)
{
    int rc = TUTTI_IN_PROGRESS;
    for (int i = 0; i < race->count && i <= race->started && rc == TUTTI_IN_PROGRESS; i++) {
        struct attempt *attempt = &race->attempts[i];
        const uint64_t now = tutti_now();
        const uint64_t *due = i == race->started ? &race->next_start : &attempt->since;
        if (attempt->stage == STAGE_IDLE && now >= *due && !race->gone) {
            if (i == race->started) {
                const bool dead = attempt_recall(race, attempt) == REPUTE_DEAD;
                race->next_start = now + (dead ? HEAD_START_IF_DEAD : HEAD_START);
                race->started++;
            }
            rc = attempt_start(race, attempt);
        }
        if (attempt->stage == STAGE_IDLE)
            *wake = tutti_min(*wake, i < race->started ? attempt->since : race->next_start);
    }
    return rc;
}

static int race_wait(struct race *race, uint64_t wake)
{
    struct pollfd fds[TUTTI_MOST_CANDIDATES + 1];
    for (int i = 0; i < race->count; i++) {
        const struct attempt *attempt = &race->attempts[i];
        fds[i] = (struct pollfd){!race->knocking || race->knocking == attempt ? attempt->fd : -1,
                                 attempt->stage == STAGE_CONNECTING ? POLLOUT : POLLIN, 0};
    }
    const struct timespec limit = tutti_timespec(tutti_excess(wake, tutti_now()));
    if (ppoll(fds, (nfds_t)race->count, &limit, NULL) < 0 && errno != EINTR)
        return tutti_fail_errno("poll");
    int rc = TUTTI_IN_PROGRESS;
    for (int i = 0; i < race->count && rc == TUTTI_IN_PROGRESS; i++) {
        if (fds[i].revents && (!race->knocking || race->knocking == &race->attempts[i]))
            rc = attempt_advance(race, &race->attempts[i]);
    }
    return rc;
}

/* Makes what has happened at each address this thread's latest failure. */
static int race_fail(const struct race *race, int status)
{
    char list[TUTTI_ERROR_TEXT] = "";
    char texts[2][TUTTI_ENDPOINT_TEXT] = {"", ""};
    size_t used = 0;
    for (int i = 0; i < race->count && used < sizeof(list); i++) {
        const struct attempt *attempt = &race->attempts[i];
        if (attempt_is_local(attempt) && race->count > 1)
            continue;
        const char *text =
            attempt_is_local(attempt)
                ? "Unix socket"
                : tutti_endpoint_describe(&attempt->candidate.endpoint, texts[i % 2]);
        /* A link-local address has an attempt for each link. */
        if (strcmp(texts[0], texts[1]) != 0 || !*texts[0])
            used += (size_t)snprintf(list + used, sizeof(list) - used, "; %s: %s", text,
                                     attempt_describe(attempt));
    }
    if (!used)
        return tutti_fail(status, "it offers no address that this host can use; see "
                                  "NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY there");
    return tutti_fail(status, "port %d at %s", tutti_address_port(race->dial->address), list + 2);
}

static int race_end_round(const struct race *race)
{
    struct tutti_siege *siege = race->dial->siege;
    if (!siege->silent_since || race->last_contact > race->stall.since)
        siege->silent_since = race->last_contact;
    return race_fail(race, TUTTI_IN_PROGRESS);
}

static int race_judge(struct race *race)
{
    const uint64_t now = tutti_now();
    bool connected = false;
    bool undecided = false;
    bool over = true;
    for (int i = 0; i < race->count; i++) {
        const struct attempt *attempt = &race->attempts[i];
        connected |= attempt->stage >= STAGE_CONNECTED;
        undecided |= attempt->stage != STAGE_OVER && !attempt->cause;
        over &= attempt->stage == STAGE_OVER;
        if (attempt->stage >= STAGE_CONNECTED && now > attempt->since + HEAD_START_IF_CONNECTED)
            race->last_contact = now;
    }
    const uint64_t silence = connected ? 0 : now - race->last_contact;
    const struct tutti_siege *siege = race->dial->siege;
    const bool refused = race->refused && (over || !siege || !siege->wary);
    if (race->gone || (refused && !connected && (!undecided || silence > GONE_AFTER)))
        return race_fail(race, TUTTI_ERR_REMOTE);
    if (siege) {
        race->silent = !refused && silence > TUTTI_SIEGE_ROUND * TUTTI_SECOND;
        return TUTTI_IN_PROGRESS;
    }
    if (over || silence > UNREACHABLE_AFTER ||
        (race->dial->limit && now > race->stall.since + race->dial->limit))
        return race_fail(race, TUTTI_ERR_SYSTEM);
    return TUTTI_IN_PROGRESS;
}

static int race_check(struct race *race)
{
    const struct tutti_dial *dial = race->dial;
    if (dial->cancelled && atomic_load(dial->cancelled))
        return tutti_fail(TUTTI_ERR_USAGE, "connecting was cancelled");
    if (!dial->patience)
        return race_judge(race);
    const uint64_t seconds = tutti_stall_due(&race->stall, dial->patience->member);
    if (seconds) {
        race_fail(race, TUTTI_IN_PROGRESS);
        tutti_warn(TUTTI_MESSAGE_INIT_WAIT,
                   "rank %d has waited %" PRIu64 " s in init for an answer from %s",
                   dial->patience->member->rank, seconds, tutti_error_text());
    }
    const int rc = tutti_patience_check(dial->patience);
    return rc ? rc : race_judge(race);
}

/* Hands over the winner's socket. Those that it overtook get a shorter head start next time. */
static int race_finish(struct race *race)
{
    struct attempt *winner = race->knocking;
    const int fd = winner->fd;
    winner->fd = -1;
    for (const struct attempt *attempt = race->attempts; attempt < winner; attempt++) {
        if (attempt->stage == STAGE_CONNECTING)
            attempt_remember(race, attempt, REPUTE_DEAD);
    }
    attempt_remember(race, winner, REPUTE_GOOD);
    if (race->dial->siege)
        race->dial->siege->place = (int)(winner - race->attempts);
    else
        tutti_port_settle(fd);
    return tutti_descriptor_release(fd);
}

int tutti_dial(const struct tutti_dial *dial, int *fd)
{
    const uint64_t start = tutti_now();
    struct race race = {.dial = dial, .stall.since = start, .last_contact = start};
    int rc = TUTTI_IN_PROGRESS;
    race_prepare(&race);
    while (rc == TUTTI_IN_PROGRESS && !race.silent) {
        uint64_t wake = tutti_now() + 50 * TUTTI_MILLISECOND;
        if (!race.knocking)
            rc = race_start(&race, &wake);
        if (rc == TUTTI_IN_PROGRESS)
            rc = race_check(&race);
        if (rc == TUTTI_IN_PROGRESS)
            rc = race_wait(&race, wake);
    }
    if (!rc)
        *fd = race_finish(&race);
    else if (rc == TUTTI_IN_PROGRESS)
        rc = race_end_round(&race);
    for (int i = 0; i < race.count; i++)
        tutti_descriptor_close(&race.attempts[i].fd);
    return rc;
}
