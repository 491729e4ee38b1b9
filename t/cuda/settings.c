/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads the environment. */
#include "config.h"

#include "settings.h"

#include <cuda.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct fake_settings fake_settings;

static struct {
    char call[64];
    int use, code;
    atomic_int uses;
} failure = {.code = CUDA_ERROR_UNKNOWN};

[[noreturn]] static void reject(const char *name)
{
    fprintf(stderr, "fake cuda: bad value in %s=%s\n", name, getenv(name));
    _Exit(99);
}

static bool skip(const char **text, char separator)
{
    const bool found = **text == separator;
    *text += found;
    return found;
}

/* Returns -1 unless the text starts with a number of at most `largest`. */
static int scan_number(const char **text, int largest)
{
    if (**text < '0' || **text > '9')
        return -1;
    char *end;
    const long value = strtol(*text, &end, 10);
    *text = end;
    return value <= largest ? (int)value : -1;
}

static int read_number(const char *name, int fallback, int smallest, int largest)
{
    const char *text = getenv(name);
    if (!text)
        return fallback;
    const int value = scan_number(&text, largest);
    if (value < smallest || *text)
        reject(name);
    return value;
}

static int scan_word(const char **text, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (strncmp(*text, words[i], strlen(words[i])) == 0) {
            *text += strlen(words[i]);
            return i;
        }
    }
    return -1;
}

static void read_pairs(const char *name, const char *const *words,
                       unsigned char table[FAKE_GPUS][FAKE_GPUS])
{
    const char *text = getenv(name);
    if (!text)
        return;
    do {
        const int a = scan_number(&text, INT_MAX);
        const int b = a >= 0 && skip(&text, '-') ? scan_number(&text, FAKE_GPUS - 1) : -1;
        if (a >= 0 && (a >= FAKE_GPUS || b < 0 || !skip(&text, '=')))
            reject(name);
        const int word = scan_word(&text, words);
        if (word < 0)
            reject(name);
        if (a < 0)
            memset(table, word, sizeof(table[0]) * FAKE_GPUS);
        else
            table[a][b] = table[b][a] = (unsigned char)word;
    } while (skip(&text, ','));
    if (*text)
        reject(name);
    for (int gpu = 0; gpu < FAKE_GPUS; gpu++)
        table[gpu][gpu] = 0;
}

static void read_visible(struct fake_settings *settings)
{
    const char *text = getenv("CUDA_VISIBLE_DEVICES");
    if (!text) {
        for (; settings->devices < settings->gpus; settings->devices++)
            settings->gpu_of[settings->devices] = settings->devices;
        return;
    }
    bool seen[FAKE_GPUS] = {false};
    do {
        const int gpu = scan_number(&text, settings->gpus - 1);
        if (gpu < 0 || seen[gpu])
            return;
        seen[gpu] = true;
        settings->gpu_of[settings->devices++] = gpu;
    } while (skip(&text, ','));
}

static void read_failure(const char *name)
{
    const char *text = getenv(name);
    if (!text)
        return;
    const size_t length = strcspn(text, ":");
    snprintf(failure.call, sizeof(failure.call), "%.*s", (int)length, text);
    text += length;
    if (skip(&text, ':'))
        failure.use = scan_number(&text, INT_MAX);
    if (skip(&text, ':'))
        failure.code = scan_number(&text, INT_MAX);
    if (*text || failure.use < 0 || failure.code <= 0)
        reject(name);
}

static void load_once(void)
{
    static const char *const links[] = {"granted", "denied", "broken", NULL};
    static const char *const answers[] = {"yes", "no", NULL};
    struct fake_settings *settings = &fake_settings;
    settings->gpus = read_number("FAKE_CUDA_GPUS", 4, 0, FAKE_GPUS);
    settings->slices = read_number("FAKE_CUDA_SLICES", 1, 1, FAKE_GPUS);
    settings->multiprocessors = read_number("FAKE_CUDA_SMS", 8, 1, 1024);
    settings->version = read_number("FAKE_CUDA_VERSION", CUDA_VERSION, 0, INT_MAX);
    settings->memory = (size_t)read_number("FAKE_CUDA_MEMORY", 16384, 0, INT_MAX) << 20;
    settings->seed = (unsigned)read_number("FAKE_CUDA_SEED", 1, 0, INT_MAX);
    read_pairs("FAKE_CUDA_PEER", links, settings->link);
    read_pairs("FAKE_CUDA_NVLINK", answers, settings->no_nvlink);
    read_visible(settings);
    read_failure("FAKE_CUDA_FAIL");
}

void fake_settings_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
}

int fake_settings_failure(const char *call)
{
    fake_settings_load();
    const size_t length = strcspn(call, "_");
    if (strncmp(call, failure.call, length) != 0 || failure.call[length])
        return 0;
    return ++failure.uses == failure.use || failure.use == 0 ? failure.code : 0;
}
