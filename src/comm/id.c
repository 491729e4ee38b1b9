/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "comm/id.h"

#include <string.h>

#include "net/handshake.h"

/* Ids are copied as bytes, so every field is made of them. */
struct packed_id {
    char magic[5];
    unsigned char version;
    unsigned char kind;
    unsigned char exact;
    unsigned char seed[16];
    unsigned char host[TUTTI_KEY_BYTES];
    unsigned char local[TUTTI_KEY_BYTES];
    struct tutti_address address;
};

static_assert(sizeof(struct packed_id) == TUTTI_ID_BYTES, "an id fills an ncclUniqueId");

/* Whoever answers a call gets a proof, against which it can try guesses at its leisure. */
enum {
    SHORTEST_SECRET = 16
};

[[gnu::nonstring]] static const char magic[5] = "tutti";

static int id_start_sodium(void)
{
    return sodium_init() < 0 ? tutti_fail(TUTTI_ERR_SYSTEM, "libsodium does not start") : TUTTI_OK;
}

static struct tutti_secret id_secret(const struct packed_id *packed)
{
    struct tutti_secret secret = {.guessable = packed->kind == TUTTI_ID_NAMED};
    crypto_hash_sha256(secret.bytes, packed->seed, sizeof(packed->seed));
    return secret;
}

static int id_name(const struct tutti_settings *settings, struct packed_id *packed)
{
    const char *text = settings->comm_id;
    const size_t length = strlen(settings->comm_secret);
    if (length && length < SHORTEST_SECRET)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "TUTTI_COMM_SECRET has %zu characters, but must have at least %d", length,
                          SHORTEST_SECRET);
    unsigned char hash[crypto_hash_sha256_BYTES];
    bool exact = false;
    const int rc = tutti_address_resolve(text, &packed->address, &exact);
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    memcpy(packed->local, hash, sizeof(packed->local));
    /* Ranks may have different names for one host, so of the address only the port counts. */
    struct tutti_secret key = {0};
    crypto_hash_sha256(key.bytes, (const unsigned char *)settings->comm_secret, length);
    key = tutti_secret_derive(&key, "named", packed->address.port, sizeof(packed->address.port));
    memcpy(packed->seed, key.bytes, sizeof(packed->seed));
    packed->kind = TUTTI_ID_NAMED;
    packed->exact = exact;
    return rc;
}

static int id_open(const struct tutti_settings *settings, struct packed_id *packed)
{
    struct tutti_venue venue = {.secret = id_secret(packed)};
    bool opened;
    const int rc = tutti_registrar_open(settings, &venue, false, &opened);
    packed->kind = TUTTI_ID_RANDOM;
    memcpy(packed->host, venue.host, sizeof(packed->host));
    memcpy(packed->local, venue.local, sizeof(packed->local));
    packed->address = venue.address;
    return rc;
}

int tutti_id_create(const struct tutti_settings *settings, bool private, char bytes[TUTTI_ID_BYTES])
{
    struct packed_id packed = {.version = TUTTI_WIRE_VERSION, .kind = TUTTI_ID_PRIVATE};
    int rc = id_start_sodium();
    if (rc)
        return rc;
    memcpy(packed.magic, magic, sizeof(magic));
    randombytes_buf(packed.seed, sizeof(packed.seed));
    if (!private)
        rc = *settings->comm_id ? id_name(settings, &packed) : id_open(settings, &packed);
    if (!rc)
        memcpy(bytes, &packed, sizeof(packed));
    return rc;
}

int tutti_id_parse(const char bytes[TUTTI_ID_BYTES], struct tutti_id *id)
{
    struct packed_id packed;
    memcpy(&packed, bytes, sizeof(packed));
    const bool ours = memcmp(packed.magic, magic, sizeof(magic)) == 0;
    if (ours && packed.version != TUTTI_WIRE_VERSION)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "commId is from a Tutti with another wire version; use one release");
    if (!ours || packed.kind > TUTTI_ID_NAMED)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "commId is not from Tutti's ncclGetUniqueId: it is unset, "
                          "damaged, or from a process that loaded NVIDIA's NCCL");
    *id = (struct tutti_id){packed.kind,
                            {id_secret(&packed), .address = packed.address, .exact = packed.exact}};
    memcpy(id->venue.host, packed.host, sizeof(packed.host));
    memcpy(id->venue.local, packed.local, sizeof(packed.local));
    return id_start_sodium();
}
