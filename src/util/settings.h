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

enum tutti_wish {
    TUTTI_AS_NEEDED,
    TUTTI_NEVER,
    TUTTI_ALWAYS,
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

/* A number that has no default, and is not given, is TUTTI_UNSET. */
struct tutti_settings {
    long debug;      /* NCCL's number for the level */
    long subsystems; /* enum tutti_log_topic */
    long nccl_version;
    long blocking;
    long p2p_disable;
    long p2p_level; /* enum tutti_distance */
    long shm_disable;
    long min_ctas;
    long max_ctas;
    long cluster_size;
    long min_channels;
    long max_channels;
    long graph_mixing;
    long local_register;
    long rma_contexts;
    long rma_eager;
    long device;   /* enum tutti_device_choice */
    long protocol; /* enum tutti_protocol */
    long pods;
    long stream_waits; /* enum tutti_wish */
    long flag_bits;
    long hold_timeout;
    long stall_report;
    long status;
    long journal;
    long link_timeout;
    long strict;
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
    long traffic_class; /* the config's, or unset */
    long collnet;
    bool net_from_config;
    char net[64];
    char net_plugin[1024];
    char tuner_plugin[1024];
    char ib_hca[1024];
    char socket_ifname[256];
    char port_range[32];
    char simd[16];
    char host_id[256];
    char comm_id[320];
    char comm_secret[256];
    char debug_file[PATH_MAX];
};

/*
 * Reads the environment and the nccl.conf files, and makes the log follow them. After a failure
 * *settings is still usable.
 */
int tutti_settings_read(struct tutti_settings *settings);

/* Adds every line of the files to the environment, unless that has the name already. */
void tutti_settings_export(void);

/* One setting as it stands. */
struct tutti_setting {
    const char *name;
    const char *text;   /* as it was given, or the default */
    const char *origin; /* NULL for the default */
    bool is_number;
    long number;
};

typedef void (*tutti_setting_fn)(void *context, const struct tutti_setting *setting);

/* Shows the setting of a name, or with NULL all: first those that are given. */
int tutti_settings_show(const char *name, tutti_setting_fn show, void *context);

/* The names of all settings. They last, and so do those from tutti_settings_find(). */
const char **tutti_settings_names(int *count);

/* A setting's name in its proper case, or NULL if there is no such setting. */
const char *tutti_settings_find(const char *name);

/* Logs the settings that are given, and the NCCL_* variables that are no settings. */
void tutti_settings_log(void);

#endif
