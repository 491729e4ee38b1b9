/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/secret.h"

#include <sodium.h>
#include <string.h>

struct tutti_secret tutti_secret_derive(const struct tutti_secret *parent, const char *purpose,
                                        const void *detail, size_t size)
{
    struct tutti_secret child = {.guessable = parent->guessable};
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, parent->bytes, sizeof(parent->bytes));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)purpose, strlen(purpose) + 1);
    crypto_auth_hmacsha256_update(&state, detail, size);
    crypto_auth_hmacsha256_final(&state, child.bytes);
    return child;
}
