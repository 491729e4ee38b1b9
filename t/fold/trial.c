/* SPDX-License-Identifier: BSD-3-Clause */
/* One reduction between guard pages, checked against the reference. */
#include "config.h"

#include "trial.h"

#include <err.h>
#include <stdio.h>
#include <sys/mman.h>

#include "reference.h"

enum {
    RESULT = TRIAL_MAX_OPERANDS,
    COPY,
    BUFFERS,
    GUARD = 65536, /* a whole number of pages everywhere */
    MARGIN = 64,
    FILL = 0xa5,
};

struct buffer {
    unsigned char *area; /* TRIAL_MAX_BYTES between two guards */
    unsigned char *data;
    unsigned char *begin; /* the data and as much margin as fits */
    unsigned char *end;
};

static struct buffer buffers[BUFFERS];

uint64_t trial_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    const uint64_t mixed = (state ^ state >> 32) * 0xd6e8feb86659fd93ULL;
    return mixed ^ mixed >> 32;
}

/* Half of all buffers touch a guard; the others stand some elements off one. */
static void *buffer_place(struct buffer *buffer, size_t bytes, size_t element)
{
    if (!buffer->area) {
        unsigned char *map =
            mmap(NULL, TRIAL_MAX_BYTES + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (map == MAP_FAILED || mprotect(map + GUARD, TRIAL_MAX_BYTES, PROT_READ | PROT_WRITE))
            err(1, "cannot map a buffer");
        buffer->area = map + GUARD;
    }
    const size_t room = TRIAL_MAX_BYTES - bytes;
    const size_t gap =
        trial_random() % 2 && room >= MARGIN ? trial_random() % MARGIN / element * element : 0;
    const size_t before = trial_random() % 2 ? gap : room - gap;
    buffer->data = buffer->area + before;
    buffer->begin = buffer->data - (before < MARGIN ? before : MARGIN);
    buffer->end = buffer->data + bytes + (room - before < MARGIN ? room - before : MARGIN);
    memset(buffer->begin, FILL, buffer->end - buffer->begin);
    return buffer->data;
}

static uint64_t element_get(const void *data, size_t size, size_t i)
{
    if (size <= 2)
        return size == 1 ? ((const uint8_t *)data)[i] : ((const uint16_t *)data)[i];
    return size == 4 ? ((const uint32_t *)data)[i] : ((const uint64_t *)data)[i];
}

static void element_set(void *data, size_t size, size_t i, uint64_t value)
{
    if (size == 1)
        ((uint8_t *)data)[i] = value;
    else if (size == 2)
        ((uint16_t *)data)[i] = value;
    else if (size == 4)
        ((uint32_t *)data)[i] = value;
    else
        ((uint64_t *)data)[i] = value;
}

/* Zeros, subnormals, extremes, infinities and NaNs, or the ends of an integer's range. */
static uint64_t random_special(const struct reference_format *format)
{
    const uint64_t sign = 1ULL << (8 * format->bytes - 1);
    const uint64_t normal = 1ULL << format->mantissa_bits;
    const uint64_t centres[] = {0, normal, sign - normal, sign - normal / 2};
    const uint64_t pick = trial_random();
    return (centres[pick % 4] + pick / 4 % 3 - 1) ^ (pick >> 63 ? sign : 0);
}

/* Floats near one, whose sums and products show the order and the rounding; odd integers. */
static uint64_t random_tame(const struct reference_format *format)
{
    const uint64_t bits = trial_random();
    if (format->exponent_bits == 0)
        return bits | 1;
    const uint64_t sign = 1ULL << (8 * format->bytes - 1);
    const uint64_t normal = 1ULL << format->mantissa_bits;
    const uint64_t exponent = (1ULL << (format->exponent_bits - 1)) - 3 + trial_random() % 4;
    return (bits & (sign | (normal - 1))) + exponent * normal;
}

/* Elements differ in kind, since among many operands one NaN would hide everything else. */
static uint64_t random_value(enum tutti_type type, int operands, uint64_t kind)
{
    const struct reference_format *format = &reference_formats[type];
    const uint64_t sign = 1ULL << (8 * format->bytes - 1);
    switch (kind % 8) {
    case 0:
        return trial_random();
    case 1:
        return random_special(format);
    case 2:
        return trial_random() & (sign | ((2ULL << format->mantissa_bits) - 1));
    case 3:
        return trial_random() % operands ? sign : trial_random() & sign;
    case 4:
        return trial_random() % operands ? random_tame(format) : random_special(format);
    case 5:
        /* Large terms that cancel leave a trace of the order even in fp8. */
        return trial_random() % 2 ? (trial_random() & sign) | (sign / 8 * 7)
                                  : trial_random() & (sign | (sign / 4 - 1));
    default:
        return random_tame(format);
    }
}

/* NULL where the library must not read them. */
static const uint64_t *random_scales(const struct trial *trial)
{
    static struct buffer buffer;
    const bool is_float = reference_formats[trial->type].exponent_bits > 0;
    if (trial->op != TUTTI_PREMULSUM && (trial->op != TUTTI_AVG || !is_float))
        return NULL;
    const enum tutti_type type = is_float && trial->type != TUTTI_F64 ? TUTTI_F32 : trial->type;
    const uint64_t mask = UINT64_MAX >> (64 - 8 * reference_formats[type].bytes);
    const uint64_t kind = trial_random() % 4 ? 7 : trial_random();
    uint64_t *scales = buffer_place(&buffer, trial->operands * sizeof(*scales), sizeof(*scales));
    for (int i = 0; i < trial->operands; i++)
        scales[i] = random_value(type, trial->operands, kind) & mask;
    return scales;
}

/* Of a buffer and its margins, less the data where the call may write it. */
static uint64_t buffer_digest(const struct buffer *buffer, const struct tutti_fold *call)
{
    const bool written = buffer->data == call->result || (call->copy && buffer->data == call->copy);
    const size_t skip = written ? call->count * reference_formats[call->type].bytes : 0;
    uint64_t digest = 0;
    for (const unsigned char *at = buffer->begin; at < buffer->data; at++)
        digest = digest * 33 + *at;
    for (const unsigned char *at = buffer->data + skip; at < buffer->end; at++)
        digest = digest * 33 + *at;
    return digest;
}

static uint64_t trial_digest(const struct tutti_fold *call)
{
    uint64_t digest =
        buffer_digest(&buffers[RESULT], call) * 31 + buffer_digest(&buffers[COPY], call);
    for (int i = 0; i < call->operands; i++)
        digest = digest * 31 + buffer_digest(&buffers[i], call);
    return digest;
}

static void trial_fill(const struct trial *trial, const uint64_t *scales, uint64_t *expected)
{
    static uint64_t values[TRIAL_MAX_OPERANDS];
    const size_t size = reference_formats[trial->type].bytes;
    for (size_t i = 0; i < trial->count; i++) {
        const uint64_t kind = trial_random();
        for (int j = 0; j < trial->operands; j++) {
            element_set(buffers[j].data, size, i,
                        trial->value ? trial->value(trial, j, i)
                                     : random_value(trial->type, trial->operands, kind));
            values[j] = element_get(buffers[j].data, size, i);
        }
        expected[i] = reference_fold(trial->type, trial->op, trial->operands, values, scales);
    }
}

static void trial_describe(const struct tutti_fold *call, const char *fault)
{
    static const char *const names[] = {"Sum", "Prod", "Max", "Min", "Avg", "PreMulSum"};
    printf("# %s %s of %d operands and %zu elements: %s\n", reference_formats[call->type].name,
           names[call->op], call->operands, call->count, fault);
}

static bool trial_matches(const struct tutti_fold *call, const void *data, const uint64_t *expected)
{
    for (size_t i = 0; i < call->count; i++) {
        const uint64_t value = element_get(data, reference_formats[call->type].bytes, i);
        if (value != expected[i]) {
            trial_describe(call, data == call->copy ? "wrong copy" : "wrong result");
            printf("# element %zu is %#llx, not %#llx\n", i, (unsigned long long)value,
                   (unsigned long long)expected[i]);
            return false;
        }
    }
    return true;
}

bool trial_run(tutti_fold_fn fold, const struct trial *trial)
{
    static const void *sources[TRIAL_MAX_OPERANDS];
    static uint64_t expected[TRIAL_MAX_BYTES];
    const size_t size = reference_formats[trial->type].bytes;
    const size_t bytes = trial->count * size;
    for (int i = 0; i < trial->operands; i++)
        sources[i] = buffer_place(&buffers[i], bytes, size);
    struct tutti_fold call = {trial->type,           trial->op,
                              trial->operands,       sources,
                              .count = trial->count, .streams = trial_random() % 2};
    call.scales = random_scales(trial);
    call.result = buffer_place(&buffers[RESULT], bytes, size);
    call.copy = buffer_place(&buffers[COPY], bytes, size);
    void *source = buffers[trial_random() % trial->operands].data;
    const uint64_t layout = trial_random() % 5;
    if (layout < 2)
        call.result = source;
    if (layout % 2)
        call.copy = NULL;
    if (layout == 4)
        call.copy = source;

    trial_fill(trial, call.scales, expected);
    const uint64_t digest = trial_digest(&call);
    fold(&call);
    if (trial_digest(&call) != digest) {
        trial_describe(&call, "a byte outside the results changed");
        return false;
    }
    return trial_matches(&call, call.result, expected) &&
           (!call.copy || trial_matches(&call, call.copy, expected));
}
