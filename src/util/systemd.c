/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/systemd.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static struct tutti_systemd calls;
static bool loaded;

static void systemd_bind(void)
{
    static const char *const symbols[] = {"sd_journal_sendv", "sd_notify", "sd_watchdog_enabled",
                                          "sd_listen_fds", NULL};
    void *library = dlopen("libsystemd.so.0", RTLD_NOW | RTLD_LOCAL);
    loaded = library != NULL;
    for (size_t i = 0; loaded && symbols[i]; i++) {
        void *address = dlsym(library, symbols[i]);
        memcpy((char *)&calls + i * sizeof(address), &address, sizeof(address));
        loaded = address != NULL;
    }
}

const struct tutti_systemd *tutti_systemd_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, systemd_bind);
    return loaded ? &calls : NULL;
}
