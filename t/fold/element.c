/* SPDX-License-Identifier: BSD-3-Clause */
/* The scalar conversions of plan/element.h, at every code and every rounding boundary. */
#include "config.h"

#include <math.h>

#include "../tap.h"
#include "reference.h"

static bool widens(enum tutti_type type, uint32_t code)
{
    const float expected = reference_widen(type, code);
    const float value = tutti_minifloat_widen(type, code);
    if (tutti_scale_from_element(type, code) != reference_bits(value))
        return false;
    return isnan(expected) ? isnan(value) : reference_bits(value) == reference_bits(expected);
}

static bool narrows(enum tutti_type type, float value)
{
    return tutti_minifloat_narrow(type, value) == reference_narrow(type, value);
}

/* Figures from the formats' specifications, which hold the reference itself to account. */
static void test_landmarks(void)
{
    static const struct {
        enum tutti_type type;
        uint32_t code;
        float value;
    } landmarks[] = {
        {TUTTI_F16, 0x7bff, 65504}, {TUTTI_F16, 1, 0x1p-24F},   {TUTTI_F16, 0xfc00, -INFINITY},
        {TUTTI_BF16, 0xc040, -3},   {TUTTI_BF16, 1, 0x1p-133F}, {TUTTI_BF16, 0x7f80, INFINITY},
        {TUTTI_E4M3, 0x7e, 448},    {TUTTI_E4M3, 1, 0x1p-9F},   {TUTTI_E4M3, 0xb8, -1},
        {TUTTI_E5M2, 0x7b, 57344},  {TUTTI_E5M2, 1, 0x1p-16F},  {TUTTI_E5M2, 0xbc, -1},
    };
    bool agree = true;
    for (size_t i = 0; i < sizeof(landmarks) / sizeof(landmarks[0]); i++) {
        agree &= reference_widen(landmarks[i].type, landmarks[i].code) == landmarks[i].value;
        agree &= reference_narrow(landmarks[i].type, landmarks[i].value) == landmarks[i].code;
    }
    tap_ok(agree, "the reference gives the formats' published values");
    tap_ok(reference_narrow(TUTTI_E4M3, INFINITY) == 0x7e &&
               reference_narrow(TUTTI_E5M2, -INFINITY) == 0xfb &&
               reference_narrow(TUTTI_F16, 65520) == 0x7c00,
           "the reference saturates fp8 alone");
}

static void test_properties(void)
{
    bool agree = true;
    for (enum tutti_type type = 0; type < TUTTI_TYPES; type++) {
        const struct reference_format *format = &reference_formats[type];
        agree &= (int)tutti_type_size(type) == format->bytes;
        agree &= tutti_type_is_float(type) == (format->exponent_bits > 0);
        agree &= format->exponent_bits > 0 || tutti_type_is_signed(type) == format->is_signed;
    }
    tap_ok(agree, "each type has its size, kind and sign");
}

int main(void)
{
    test_landmarks();
    test_properties();
    for (int i = 0; i < 4; i++) {
        const enum tutti_type type = reference_minifloats[i];
        const struct reference_format *format = &reference_formats[type];
        unsigned wrong = 0;
        for (uint32_t code = 0; code < 1U << (8 * format->bytes); code++)
            wrong += !widens(type, code);
        tap_ok(wrong == 0, "%s widens at every code (%u wrong)", format->name, wrong);
        wrong = reference_each_boundary(type, narrows);
        tap_ok(wrong == 0, "%s narrows at every boundary (%u wrong)", format->name, wrong);
    }
    return tap_done();
}
