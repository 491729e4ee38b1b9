/* SPDX-License-Identifier: BSD-3-Clause */
/* Every instruction set's reductions against the reference. */
#include "config.h"

#include <fenv.h>

#include "../tap.h"
#include "reference.h"
#include "trial.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static tutti_fold_fn fold;

static bool run(enum tutti_type type, enum tutti_operator op, int operands, size_t count)
{
    return trial_run(fold, &(struct trial){type, op, operands, count, NULL});
}

/* Every length up to the widest vector and past it, then every depth of tree, then many tiles. */
static bool test_shapes(enum tutti_type type, enum tutti_operator op)
{
    static const int many[] = {31, 63, 64, 65, 73, 200, 256, 257, 512, 513};
    const size_t size = reference_formats[type].bytes;
    bool passed = true;
    for (size_t count = 0; count * size <= 136; count++)
        passed = passed && run(type, op, 1 + (int)(trial_random() % 10), count);
    for (int operands = 1; operands <= 20; operands++)
        passed = passed && run(type, op, operands, 128 + trial_random() % 64);
    for (size_t i = 0; i < COUNT_OF(many); i++)
        passed = passed && run(type, op, many[i], (64 + trial_random() % 64) / size);
    return passed && run(type, op, 9 + (int)(trial_random() % 4), 4321 / size) &&
           run(type, op, 66, 2200 / size);
}

static bool test_type(enum tutti_type type)
{
    bool passed = run(type, TUTTI_AVG, TRIAL_MAX_OPERANDS, 3);
    for (int op = 0; op < TRIAL_OPERATORS; op++)
        passed &= test_shapes(type, op);
    return passed;
}

static uint64_t each_byte_pair(const struct trial *, int operand, size_t index)
{
    return index >> (8 * operand);
}

static bool test_byte_pairs(void)
{
    bool passed = true;
    for (enum tutti_type type = 0; type < TUTTI_TYPES; type++) {
        for (int op = 0; op < TRIAL_OPERATORS && reference_formats[type].bytes == 1; op++)
            passed &= trial_run(fold, &(struct trial){type, op, 2, 65536, each_byte_pair});
    }
    return passed;
}

static uint64_t each_positive(const struct trial *, int operand, size_t index)
{
    return operand == 0 ? index : 0;
}

static uint64_t each_negative(const struct trial *trial, int operand, size_t index)
{
    return each_positive(trial, operand, index) | 0x8000;
}

static bool test_half_codes(enum tutti_type type)
{
    bool passed = true;
    for (int op = TUTTI_SUM; op <= TUTTI_MIN; op++) {
        passed &= trial_run(fold, &(struct trial){type, op, 1, 32768, each_positive});
        passed &= trial_run(fold, &(struct trial){type, op, 1, 32768, each_negative});
    }
    return passed;
}

/* A scale is any fp32, so scaling a vector of ones hands each lane that number to round. */
static bool narrows(enum tutti_type type, float value)
{
    enum {
        LENGTH = 64
    };
    static union {
        uint8_t bytes[LENGTH];
        uint16_t halves[LENGTH / 2];
    } ones[TUTTI_TYPES], result;
    const int size = reference_formats[type].bytes;
    const unsigned spread = size == 1 ? 0x101 : 1;
    for (int i = 0; !ones[type].halves[LENGTH / 2 - 1]; i++)
        ones[type].halves[i] = reference_narrow(type, 1) * spread;
    const void *source = &ones[type];
    const uint64_t scale = reference_bits(value);
    fold(&(struct tutti_fold){type, TUTTI_PREMULSUM, 1, &source, &scale, &result, NULL,
                              .count = LENGTH / size});
    return result.halves[0] == reference_narrow(type, value) * spread &&
           memcmp(result.bytes, result.bytes + 2, LENGTH - 2) == 0;
}

static bool test_boundaries(void)
{
    unsigned wrong = 0;
    for (size_t i = 0; i < COUNT_OF(reference_minifloats); i++)
        wrong += reference_each_boundary(reference_minifloats[i], narrows);
    return wrong == 0;
}

/* Every byte; or each side of the multiples of the divisor that lie nearest the range's ends. */
static uint64_t each_dividend(const struct trial *trial, int operand, size_t index)
{
    const int bits = 8 * reference_formats[trial->type].bytes;
    if (operand > 0 || bits == 8)
        return each_positive(trial, operand, index);
    const uint64_t end = UINT64_MAX >> (64 - bits + index % 2);
    const uint64_t value = end - end % trial->operands + index / 2 % 4 - 2;
    return index / 8 ? -value : value;
}

static bool test_division(void)
{
    bool passed = true;
    for (enum tutti_type type = TUTTI_I8; type <= TUTTI_U64; type++) {
        const size_t count = reference_formats[type].bytes == 1 ? 256 : 16;
        for (int divisor = 1; divisor <= 260 && passed;
             divisor += divisor < 34 || divisor > 253 ? 1 : 5)
            passed =
                trial_run(fold, &(struct trial){type, TUTTI_AVG, divisor, count, each_dividend});
    }
    return passed;
}

/* The whole environment, with what <fenv.h> cannot reach. */
#if defined(__x86_64__)
#include <xmmintrin.h>

static uint64_t registers_read(void)
{
    return _mm_getcsr();
}

static void registers_flush_subnormals(void)
{
    _mm_setcsr(_mm_getcsr() | 0x8040); /* FTZ, DAZ */
}
#elif defined(__aarch64__)
static uint64_t registers_read(void)
{
    uint64_t control, status;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(status));
    return control << 32 | status;
}

static void registers_flush_subnormals(void)
{
    /* FZ, and the default NaN and the other fp16 format, which change conversions. */
    __asm__ volatile("msr fpcr, %0" : : "r"(registers_read() >> 32 | 7 << 24));
}
#else
static uint64_t registers_read(void)
{
    return (uint64_t)fegetround() << 32 | fetestexcept(FE_ALL_EXCEPT);
}

static void registers_flush_subnormals(void)
{
}
#endif

static bool environment_changed;

static void fold_in_odd_environment(const struct tutti_fold *call)
{
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    fesetenv(FE_DFL_ENV);
    fesetround(modes[trial_random() % COUNT_OF(modes)]);
    if (trial_random() % 2)
        registers_flush_subnormals();
    if (trial_random() % 2)
        feenableexcept(FE_ALL_EXCEPT);
    else if (trial_random() % 2)
        feraiseexcept(FE_INVALID);
    const uint64_t before = registers_read();
    fold(call);
    environment_changed |= registers_read() != before;
    fesetenv(FE_DFL_ENV);
}

static bool test_environments(void)
{
    bool passed = true;
    environment_changed = false;
    for (int i = 0; i < 20 * TUTTI_TYPES * TRIAL_OPERATORS && passed; i++) {
        const struct trial trial = {i % TUTTI_TYPES, i / TUTTI_TYPES % TRIAL_OPERATORS,
                                    1 + (int)(trial_random() % 10), trial_random() % 128, NULL};
        passed = trial_run(fold_in_odd_environment, &trial);
    }
    return passed;
}

static void test_isa(const char *isa)
{
    for (enum tutti_type type = 0; type < TUTTI_TYPES; type++)
        tap_ok(test_type(type), "%s: %s in every operator and shape", isa,
               reference_formats[type].name);
    tap_ok(test_byte_pairs(), "%s: every pair of 8-bit operands", isa);
    tap_ok(test_half_codes(TUTTI_F16), "%s: every fp16 code", isa);
    tap_ok(test_half_codes(TUTTI_BF16), "%s: every bf16 code", isa);
    tap_ok(test_boundaries(), "%s: every rounding boundary", isa);
    tap_ok(test_division(), "%s: integer Avg truncates at the ends of the range", isa);
    tap_ok(test_environments(), "%s: rounding, flushing and trapping modes change no result", isa);
    tap_ok(!environment_changed, "%s: the caller's modes and status flags survive", isa);
}

/* So that a selection that wrongly fails does not pass for a skip. */
static bool processor_has(const char *isa)
{
#if defined(__x86_64__)
    if (strcmp(isa, "avx2") == 0)
        return __builtin_cpu_supports("avx2");
    if (strcmp(isa, "avx512") == 0)
        return __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
    if (strcmp(isa, "neon") == 0)
        return true;
#endif
    return strcmp(isa, "portable") == 0;
}

int main(void)
{
    static const char *const slowest_first[] = {"portable", "neon", "avx2", "avx512"};
    tutti_fold_fn best = NULL;
    for (size_t i = 0; i < COUNT_OF(slowest_first); i++) {
        fold = tutti_fold_select(slowest_first[i]);
        tap_ok((fold != NULL) == processor_has(slowest_first[i]),
               "%s is offered just where the processor has it", slowest_first[i]);
        if (!fold) {
            tap_skip("this processor has no %s", slowest_first[i]);
            continue;
        }
        best = fold;
        test_isa(slowest_first[i]);
    }
    tap_ok(tutti_fold_select("auto") == best, "auto picks the best instruction set");
    tap_ok(!tutti_fold_select("avx") && !tutti_fold_select(""), "an unknown name gives NULL");
    return tap_done();
}
