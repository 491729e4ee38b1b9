/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds the tables of docs/api.md and docs/settings.md to what the library does. */
#include "config.h"

#include "tap.h"

#include <dlfcn.h>
#include <nccl.h>
#include <string.h>

enum {
    FUNCTIONS = 96, /* of NCCL 2.32.3 */
    MOST_ENTRIES = 256
};

/* A name in a table's first column, and the second column of its row. */
struct entry {
    char name[64];
    char cell[64];
};

struct table {
    struct entry entries[MOST_ENTRIES];
    int count;
};

static void table_add_row(struct table *table, char *line)
{
    char *names = strtok(line, "|");
    const char *cell = strtok(NULL, "|");
    cell += strspn(cell, " `");
    int length = (int)strcspn(cell, "`");
    while (length > 0 && cell[length - 1] == ' ')
        length--;
    for (char *name = strtok(names, " `,"); name; name = strtok(NULL, " `,")) {
        if (table->count == MOST_ENTRIES)
            exit(EXIT_FAILURE);
        struct entry *entry = &table->entries[table->count++];
        snprintf(entry->name, sizeof(entry->name), "%s", name);
        snprintf(entry->cell, sizeof(entry->cell), "%.*s", length, cell);
    }
}

/* Joins all tables of a page whose heading row starts with a text. */
static void table_read(struct table *table, const char *page, const char *heading)
{
    char line[4096];
    const char *sources = getenv("TUTTI_SRCDIR");
    snprintf(line, sizeof(line), "%s/docs/%s", sources ? sources : ".", page);
    FILE *file = fopen(line, "r");
    for (bool inside = false; file && fgets(line, sizeof(line), file);) {
        inside = line[0] == '|' && (inside || strncmp(line, heading, strlen(heading)) == 0);
        if (inside && strncmp(line, "| `", 3) == 0)
            table_add_row(table, line);
    }
    if (file)
        fclose(file);
    tap_ok(table->count > 0, "%s has rows under \"%s\"", page, heading);
}

static int table_count(const struct table *table, const char *name)
{
    int count = 0;
    for (int i = 0; i < table->count; i++)
        count += strcmp(table->entries[i].name, name) == 0;
    return count;
}

/* Zeros for every argument, a unique id included, make a working call fail before it does harm. */
static bool function_refuses(void *address, const char *name)
{
    char refusal[160];
#define ZEROS 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L
    ((void (*)(long, ...))address)(ZEROS, ZEROS, ZEROS, ZEROS);
    snprintf(refusal, sizeof(refusal), "%s: this version of Tutti does not implement it", name);
    return strcmp(ncclGetLastError(NULL), refusal) == 0;
}

/* What is wrong with a function's row, or NULL. */
static const char *function_fault(const struct table *table, const struct entry *entry)
{
    char alias[80];
    Dl_info home;
    Dl_info tutti;
    snprintf(alias, sizeof(alias), "pnccl%.63s", entry->name);
    void *address = dlsym(RTLD_DEFAULT, alias + 1);
    if (!address || !dladdr(address, &home) ||
        !dladdr(dlsym(RTLD_DEFAULT, "tuttiGetVersion"), &tutti) ||
        home.dli_fbase != tutti.dli_fbase)
        return "Tutti does not export it";
    if (dlsym(RTLD_DEFAULT, alias) != address)
        return "it has no alias";
    if (table_count(table, entry->name) != 1)
        return "it has two rows";
    const bool answers = !strcmp(entry->cell, "Works") || !strcmp(entry->cell, "No effect");
    if (function_refuses(address, alias + 1))
        return !strcmp(entry->cell, "Refuses") ? NULL : "it refuses";
    return answers ? NULL : "it does not refuse";
}

static void check_functions(void)
{
    static struct table table;
    table_read(&table, "api.md", "| Function | State |");
    tap_ok(table.count == FUNCTIONS, "it lists %d functions, of %d", table.count, FUNCTIONS);
    for (const struct entry *entry = table.entries; entry < table.entries + table.count; entry++) {
        const char *fault = function_fault(&table, entry);
        if (!tap_ok(!fault, "nccl%s: %s", entry->name, entry->cell))
            tap_diag("but %s", fault);
    }
}

static void check_settings(void)
{
    static struct table table;
    const char **keys = NULL;
    int count = 0;
    table_read(&table, "settings.md", "| Name | Default |");
    ncclParamGetAllParameterKeys(&keys, &count);
    tap_ok(count == table.count, "it lists %d settings, of %d", table.count, count);
    for (int i = 0; i < count; i++)
        tap_ok(table_count(&table, keys[i]) == 1, "%s has one row", keys[i]);
    for (const struct entry *entry = table.entries; entry < table.entries + table.count; entry++) {
        const char *value = "";
        int length;
        /* An empty value hides the files, and means the default. */
        setenv(entry->name, "", 1);
        tap_ok(!ncclParamGetParameter(entry->name, &value, &length) && !strcmp(value, entry->cell),
               "%s is \"%s\" by default", entry->name, entry->cell);
    }
}

static void check_ignored(void)
{
    static struct table table;
    ncclComm_t comm = NULL;
    table_read(&table, "settings.md", "| No effect |");
    for (const struct entry *entry = table.entries; entry < table.entries + table.count; entry++) {
        ncclParamHandle_t handle;
        setenv(entry->name, "nonsense", 1);
        tap_ok(ncclParamBind(&handle, entry->name) == ncclInvalidArgument, "%s is no setting",
               entry->name);
    }
    setenv("TUTTI_DEVICE", "host", 1);
    tap_ok(!ncclCommInitAll(&comm, 1, NULL) && !ncclCommDestroy(comm), "init ignores them all");
}

int main(void)
{
    /* Nearly every call here fails on purpose, and says so. */
    if (!freopen("/dev/null", "w", stderr) || setenv("NCCL_DEBUG_FILE", "/dev/null", 1))
        return EXIT_FAILURE;
    check_functions();
    check_settings();
    check_ignored();
    return tap_done();
}
