/* SPDX-License-Identifier: BSD-3-Clause */
/* The figures that derive from the measured times. */
#include "config.h"

#include <math.h>

#include "cmd/bench/report.h"

double bench_round_ratio(const struct bench_round *round, enum bench_side side, size_t point)
{
    const struct bench_result *ours = bench_round_result(round, BENCH_OURS, point);
    const struct bench_result *theirs = bench_round_result(round, side, point);
    if (!ours || !theirs || ours->wrong || theirs->wrong || ours->seconds <= 0)
        return 0;
    return theirs->seconds / ours->seconds;
}

double bench_result_bandwidth(const struct bench_result *result, const struct bench_point *point)
{
    return result->seconds > 0 ? (double)bench_point_bytes(point) / result->seconds * 1e-9 : 0;
}

/* BENCH_COLLECTIVES and BENCH_MODES stand for all. */
static void add_score(struct bench_report *report, enum bench_side side, unsigned collective,
                      unsigned mode)
{
    struct bench_score score = {
        .collective = collective < BENCH_COLLECTIVES ? bench_collective_names[collective] : "all",
        .mode = mode < BENCH_MODES ? bench_mode_names[mode] : "all",
        .worst = HUGE_VAL,
    };
    double logarithms = 0;
    for (size_t r = 0; r < report->round_count; r++) {
        const struct bench_round *round = &report->rounds[r];
        for (size_t i = 0; i < round->point_count; i++) {
            const double ratio = bench_round_ratio(round, side, i);
            if (ratio <= 0 || (mode < BENCH_MODES && round->mode != mode) ||
                (collective < BENCH_COLLECTIVES && round->points[i].collective != collective))
                continue;
            score.points++;
            logarithms += log(ratio);
            if (ratio < score.worst) {
                score.worst = ratio;
                score.worst_round = round;
                score.worst_point = i;
            }
        }
    }
    if (!score.points)
        return;
    score.mean = exp(logarithms / (double)score.points);
    report->scores[side].parts[report->scores[side].count++] = score;
}

/* A breakdown into one part would repeat the total. */
static bool is_a_part(unsigned set, unsigned member)
{
    return set & BENCH_BIT(member) && set != BENCH_BIT(member);
}

static void add_scores(struct bench_report *report, enum bench_side side)
{
    const struct bench_options *options = report->rounds[0].options;
    for (unsigned collective = 0; collective <= BENCH_COLLECTIVES; collective++)
        for (unsigned mode = 0; mode <= BENCH_MODES; mode++)
            if ((collective == BENCH_COLLECTIVES || is_a_part(options->collectives, collective)) &&
                (mode == BENCH_MODES || is_a_part(options->modes, mode)))
                add_score(report, side, collective, mode);
}

void bench_report_total(struct bench_report *report)
{
    for (size_t r = 0; r < report->round_count; r++) {
        for (int side = 0; side < BENCH_MOST_SIDES; side++) {
            const struct bench_record *record = report->rounds[r].records[side];
            for (size_t i = 0; record && i < record->finished; i++)
                report->wrong += record->results[i].wrong;
        }
    }
    for (unsigned side = BENCH_THEIRS; side < report->rounds[0].options->sides; side++)
        add_scores(report, side);
}
