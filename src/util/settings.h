/* SPDX-License-Identifier: BSD-3-Clause */
/* The NCCL_* and TUTTI_* settings. docs/settings.md gives their meanings. */
#ifndef TUTTI_UTIL_SETTINGS_H
#define TUTTI_UTIL_SETTINGS_H

#include <limits.h>

enum {
    TUTTI_UNSET = -1
};

enum tutti_device_choice {
    TUTTI_DEVICE_AUTO,
    TUTTI_DEVICE_HOST,
    TUTTI_DEVICE_GPU,
};

enum tutti_protocol {
    TUTTI_PROTOCOL_AUTO,
    TUTTI_PROTOCOL_ONE_STEP,
    TUTTI_PROTOCOL_TWO_STEPS,
    TUTTI_PROTOCOL_STAGED,
    TUTTI_PROTOCOL_DIRECT,
};

/* How far apart two devices are, nearest first. */
enum tutti_distance {
    TUTTI_DISTANCE_NONE,
    TUTTI_DISTANCE_NVLINK,
    TUTTI_DISTANCE_SWITCH,
    TUTTI_DISTANCE_SWITCHES,
    TUTTI_DISTANCE_SOCKET,
    TUTTI_DISTANCE_ANY,
};

enum tutti_family {
    TUTTI_FAMILY_ANY,
    TUTTI_FAMILY_IPV4,
    TUTTI_FAMILY_IPV6,
};

struct tutti_settings {
    long debug; /* enum tutti_log_level */
    long blocking;
    long p2p_disable;
    long p2p_level; /* enum tutti_distance */
    long shm_disable;
    long min_ctas;
    long max_ctas;
    long min_channels;
    long max_channels;
    long graph_mixing;
    long device;   /* enum tutti_device_choice */
    long protocol; /* enum tutti_protocol */
    long pods;
    long flag_bits;
    long hold_timeout;
    long stall_report;
    long socket_family; /* enum tutti_family */
    long socket_threads;
    long gdr_level; /* enum tutti_distance, or unset */
    long ib_disable;
    long ib_gid_index;
    long ib_traffic_class; /* this and the next mean 0 if negative */
    long ib_service_level;
    long ib_pkey_index;
    long ib_timeout; /* 4.096 us times 2 to this power; 0 and over 31 mean for ever */
    long ib_retries; /* over 7 means 7 */
    long ib_queue_pairs;
    long ib_relaxed_ordering;
    char net[64];
    char ib_hca[1024];
    char socket_ifname[256];
    char port_range[32];
    char simd[16];
    char host_id[256];
    char comm_id[320];
    char debug_file[PATH_MAX];
};

/* Reads the environment and the nccl.conf files. After a failure *settings is still usable. */
int tutti_settings_read(struct tutti_settings *settings);

#endif
