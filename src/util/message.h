/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kinds of warning and error. Each has an id for the journal, which never changes, an entry in
 * systemd/tutti.catalog and a section in docs/troubleshooting.md. t/operator/messages.t holds the
 * three together. "journalctl --new-id128" makes an id.
 */
#ifndef TUTTI_UTIL_MESSAGE_H
#define TUTTI_UTIL_MESSAGE_H

#include <stdint.h>

/* clang-format off */
#define TUTTI_MESSAGES(X) \
    X(CUDA_ERROR, LOG_ERR, "378db85d62a1488e8e3d00b015e4df12") \
    X(SYSTEM_ERROR, LOG_ERR, "fafa136e637e47aa9d39c9c3fbc2dd0d") \
    X(INTERNAL_ERROR, LOG_ERR, "ac35a22797974b3db89e8bb0d9c34748") \
    X(BAD_ARGUMENT, LOG_ERR, "cba0b8b5be5d4f24b83d0ca5c74e2346") \
    X(BAD_USAGE, LOG_ERR, "d25ef6fffedb4bf5a61561f9a1f5bb69") \
    X(RANK_LOST, LOG_ERR, "9689d30276cd41659295b512f032d5d8") \
    X(MISMATCH, LOG_ERR, "689b53322f834b4b99a8f25f5248e864") \
    X(HOLD_TIMEOUT, LOG_ERR, "c60ac28f11ff4c03bcc5964827b1ab3b") \
    X(LAST_OPERATIONS, LOG_NOTICE, "0fefc34c170f4a05b90bd73a49f6adb5") \
    X(STALL, LOG_WARNING, "500c354d09a34e1a8a01c0861002d121") \
    X(INIT_WAIT, LOG_WARNING, "1c84cb53caac4f4d982eb55d88a3fc8e") \
    X(SETTING_IGNORED, LOG_WARNING, "97f1390a3b3d47a2a5e9b3d97a6cb1e5") \
    X(NO_DESCRIPTORS, LOG_WARNING, "fb14db40c1434c3098794472d4693ce9") \
    X(NO_LIVENESS, LOG_WARNING, "9ceee00d52964b8e87898078ae74ca3f") \
    X(NO_STATUS, LOG_WARNING, "c71070fc24944b6889de2c3766de0323") \
    X(NO_PEER_ACCESS, LOG_WARNING, "01ab60da34eb4536a8cd56696db7b572") \
    X(RDMA_UNUSED, LOG_WARNING, "2712ca49f7264c46b9ae2df527990020") \
    X(PLUGIN_UNUSED, LOG_WARNING, "5f0b7c1e9a2d4e6f8b3c47d1a9e60c52") \
    X(FEWER_RAILS, LOG_WARNING, "81cd4d4501f54067919dae92a7e2baaf") \
    X(LINK_BROKE, LOG_WARNING, "a673f330e5c9448387812503bb1a1bbb") \
    X(UNREACHABLE, LOG_WARNING, "8bd4bcb771e64843868466f562b8ad12") \
    X(NOT_REGISTERED, LOG_WARNING, "f2b3d62343604689aba8c26bb34a25c8")
/* clang-format on */

#define TUTTI_MESSAGE_CONSTANT(name, priority, id) TUTTI_MESSAGE_##name,

/* The first six are numbered as enum tutti_status is. */
enum tutti_message {
    TUTTI_MESSAGE_NONE,
    TUTTI_MESSAGES(TUTTI_MESSAGE_CONSTANT) TUTTI_MESSAGE_COUNT
};

enum {
    TUTTI_NO_PEER = -1
};

/* What a message is about: the journal's fields. */
struct tutti_tags {
    uint64_t comm; /* 0 if there is none, and then there is no rank or peer either */
    int32_t rank;
    int32_t peer;
    uint32_t message;
    char operation[36];
};

#endif
