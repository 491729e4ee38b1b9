/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses among the plugins that the settings name. One that has been opened is never unloaded. */
#include "config.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "plugin/library.h"
#include "plugin/parts.h"
#include "util/conf.h"

enum {
    /* Bounds on the versions that are looked for, only to say that they are there. */
    ANY_OLDEST = 1,
    ANY_NEWEST = 32,
};

/* For tutti_plugin_note_tuner(). */
static void *_Atomic latest_library;

static int plugin_find_table(struct tutti_plugin *plugin, const char *name)
{
    struct plugin_edge *edge = &plugin->edge;
    edge->net = tutti_library_find(plugin->library, "ncclNetPlugin", ABI_OLDEST, ABI_NEWEST,
                                   &edge->version);
    if (edge->net)
        return TUTTI_OK;
    const void *other = tutti_library_find(plugin->library, "ncclNetPlugin", ANY_OLDEST, ANY_NEWEST,
                                           &edge->version);
    if (other)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "%s is a plugin of version %d, and Tutti loads %d to %d",
                          tutti_library_path(other), edge->version, ABI_OLDEST, ABI_NEWEST);
    return tutti_fail(TUTTI_ERR_SYSTEM, "%s is not a network plugin",
                      *name ? name : "libnccl-net.so");
}

/* A plugin may take another name as it starts, and releases of NCCL differ in which one counts. */
static int plugin_start(struct tutti_plugin *plugin, const char *wanted)
{
    static pthread_once_t exported = PTHREAD_ONCE_INIT;
    struct plugin_edge *edge = &plugin->edge;
    const bool matched = !*wanted || strcasecmp(wanted, tutti_edge_name(edge)) == 0;
    /* NCCL puts nccl.conf into the environment, and sites configure their plugins there. */
    pthread_once(&exported, tutti_settings_export);
    const int rc = tutti_edge_start(edge, plugin->comm);
    if (rc || matched || strcasecmp(wanted, tutti_edge_name(edge)) == 0)
        return rc;
    tutti_edge_finish(edge);
    return tutti_fail(TUTTI_ERR_ARGUMENT, "the plugin in %s is named %s",
                      tutti_library_path(edge->net), tutti_edge_name(edge));
}

static int plugin_try(struct tutti_plugin *plugin, const struct tutti_settings *settings,
                      const char *name, bool *missing)
{
    plugin->edge = (struct plugin_edge){.config = {(int)settings->traffic_class}};
    int rc = tutti_library_open("net", name, &plugin->library, missing);
    if (!rc)
        rc = plugin_find_table(plugin, name);
    if (!rc)
        rc = plugin_start(plugin, settings->net);
    if (rc)
        return rc;
    latest_library = plugin->library;
    tutti_log(TUTTI_LOG_NET, "loaded the network plugin %s (v%d) from %s",
              tutti_plugin_name(plugin), plugin->edge.version,
              tutti_library_path(plugin->edge.net));
    return TUTTI_OK;
}

/* Fails with every candidate's reason. *absent says that none was named and none is there. */
static int plugin_choose(struct tutti_plugin *plugin, const struct tutti_settings *settings,
                         bool *absent)
{
    char list[sizeof(settings->net_plugin)];
    char reasons[TUTTI_ERROR_TEXT] = "";
    int rc = TUTTI_OK;
    memcpy(list, settings->net_plugin, sizeof(list));
    for (char *rest = list; rest;) {
        const size_t used = strlen(reasons);
        bool missing = false;
        rc = plugin_try(plugin, settings, tutti_conf_trim(strsep(&rest, ",")), &missing);
        *absent = rc && missing && !*settings->net_plugin;
        if (!rc)
            return rc;
        snprintf(reasons + used, sizeof(reasons) - used, "%s%s", used ? "; " : "",
                 tutti_error_text());
    }
    return tutti_fail(rc, "%s", reasons);
}

int tutti_plugin_open(const struct tutti_settings *settings, uint64_t comm,
                      struct tutti_plugin **pluginp)
{
    bool absent = false;
    *pluginp = NULL;
    if (strcasecmp(settings->net_plugin, "none") == 0)
        return TUTTI_OK;
    struct tutti_plugin *plugin = calloc(1, sizeof(*plugin));
    if (!plugin)
        return tutti_fail_memory();
    plugin->comm = comm;
    const int rc = plugin_choose(plugin, settings, &absent);
    if (rc)
        free(plugin);
    else
        *pluginp = plugin;
    return absent ? TUTTI_OK : rc;
}

void tutti_plugin_close(struct tutti_plugin *plugin)
{
    if (plugin)
        tutti_edge_finish(&plugin->edge);
    free(plugin);
}

const char *tutti_plugin_name(const struct tutti_plugin *plugin)
{
    return tutti_edge_name(&plugin->edge);
}

const struct tutti_plugin_device *tutti_plugin_devices(const struct tutti_plugin *plugin,
                                                       size_t *count)
{
    *count = plugin->edge.device_count;
    return plugin->edge.devices;
}

/* Every version of a tuner's table starts with its name. None of its functions is called. */
static bool plugin_note_tuner_in(void *library)
{
    int version;
    const char *const *name =
        library ? tutti_library_find(library, "ncclTunerPlugin", ANY_OLDEST, ANY_NEWEST, &version)
                : NULL;
    if (name)
        tutti_log(TUTTI_LOG_TUNING,
                  "the tuner plugin %s (v%d) in %s is ignored: it chooses among NCCL's algorithms",
                  *name ? *name : "without a name", version, tutti_library_path(name));
    return name != NULL;
}

void tutti_plugin_note_tuner(const struct tutti_settings *settings)
{
    static atomic_bool noted;
    const char *name = settings->tuner_plugin;
    void *library = NULL;
    bool missing;
    if (!tutti_log_wants(TUTTI_LOG_TUNING) || strcasecmp(name, "none") == 0 ||
        atomic_exchange(&noted, true))
        return;
    const int rc = tutti_library_open("tuner", name, &library, &missing);
    if (plugin_note_tuner_in(library) || plugin_note_tuner_in(latest_library))
        return;
    if (*name)
        tutti_log(TUTTI_LOG_TUNING, "NCCL_TUNER_PLUGIN is ignored, as any tuner is: %s",
                  rc ? tutti_error_text() : "it names none");
    else
        noted = false; /* a later communicator's network plugin may bring one */
}
