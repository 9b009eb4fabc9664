#include "graph/compare.h"

#include "base/memory.h"
#include "support/slope.h"

enum { LISTED = 4, FEW = 16, SCALARS = 3 /* one for each replica */ };

tolerance tolerance_of(const network *built) {
    static const double roundings[] = {
        [ABLATE_FP32] = 2e-6, [ABLATE_TF32] = 0x1p-10, [ABLATE_BF16] = 0x1p-8};
    ablate_precision precision = built->kind == ABLATE_DATA_IMAGES ? ABLATE_TF32 : ABLATE_FP32;
    bool has_kinks = false;
    bool has_fp8 = false;
    for (int32_t i = 0; i < built->layer_count; i++) {
        const ablate_node *node = &built->layers[i]->node;
        precision = node->precision > precision ? node->precision : precision;
        has_kinks |= node->op == ABLATE_OP_MAX_POOL || node->activation == ABLATE_RELU || node->fp8;
        has_fp8 |= node->fp8;
    }
    return (tolerance){roundings[built->kind == ABLATE_DATA_TOKENS ? ABLATE_BF16 : precision],
                       has_kinks, has_fp8};
}

/* The root mean square of a - b; `b` may be NULL. */
static double distance(const pass_output *a, const pass_output *b) {
    double squares = 0;
    for (int64_t i = 0; i < a->count; i++) {
        const double difference = (double)a->values[i] - (b ? b->values[i] : 0);
        squares += difference * difference;
    }
    return sqrt(squares / (double)a->count);
}

/* What errors are measured by: the tensor's own size. But a gradient whose terms cancel, as a
 * bias's do before a batch norm, or which may be small by chance, is measured by those beside it.
 */
static double size_of(const pass_results *expected, size_t index) {
    const pass_output *own = &expected->outputs[index];
    const double size = distance(own, NULL);
    double beside = 0;
    for (size_t i = index < 3 ? 0 : index - 3; i <= index + 3 && i < expected->count; i++) {
        if (own->is_gradient && expected->outputs[i].is_gradient) {
            beside = fmax(beside, distance(&expected->outputs[i], NULL));
        }
    }
    if (size < 2e-3 * beside) {
        return beside;
    }
    if (own->count <= SCALARS) {
        return fmax(size, 3 * beside); /* it is a sum over all channels too */
    }
    return own->count < FEW ? fmax(size, beside / 4) : size;
}

typedef struct finding {
    const char *name;
    double error, allowed, slope;
    double excess; /* above 1: it has failed */
} finding;

static finding judge(const pass_output *found, const pass_output *expected,
                     const pass_output *jittered, double size, tolerance given) {
    if (size == 0) {
        const double error = distance(found, NULL);
        return (finding){found->name, error, 0, NAN, error == 0 ? 0 : INFINITY};
    }
    const double error = distance(found, expected) / size;
    const double smooth = 5 * given.rounding + 3 * distance(jittered, expected) / size;
    /* A tipped unit changes its part of a gradient wholly, and a share of about the rounding tips.
     */
    double tipped = found->is_gradient && given.has_kinks ? 6 * sqrt(given.rounding) : 0;
    /* A tipped 8-bit value moves by a tenth, and with it the loss of a small network by 1%. That is
     * too rare for the jitter to show. */
    tipped += given.has_fp8 ? 0.015 : 0;
    const slope_fit fit = fit_slope(found->values, expected->values, found->count);
    finding result = {found->name, error, smooth + tipped, fit.slope, error / (smooth + tipped)};
    if (!fit.is_one && found->count >= FEW && size == distance(expected, NULL)) {
        const double moved = fit_slope(jittered->values, expected->values, found->count).slope;
        result.excess =
            fmax(result.excess, fabs(fit.slope - 1) / (0.02 + tipped / 4 + 3 * fabs(moved - 1)));
    }
    result.excess = isfinite(error) ? result.excess : INFINITY;
    return result;
}

static int by_excess(const void *a, const void *b) {
    const double first = ((const finding *)a)->excess;
    const double second = ((const finding *)b)->excess;
    return (first < second) - (first > second);
}

static void describe(text *faults, const finding *item) {
    text_printf(faults, " %s %.2g of %.2g, slope %.3f;", item->name, item->error, item->allowed,
                item->slope);
}

double compare_results(pass_results *found, const pass_results *expected,
                       const pass_results *jittered, tolerance given) {
    if (found->count != expected->count || found->lost_device) {
        text_add(&found->faults, found->faults.length ? "" : " other tensors than the CPU's;");
        return INFINITY;
    }
    finding *findings = memory_new(found->count, sizeof *findings);
    size_t failures = 0;
    for (size_t i = 0; i < found->count; i++) {
        findings[i] = judge(&found->outputs[i], &expected->outputs[i], &jittered->outputs[i],
                            size_of(expected, i), given);
        if (findings[i].excess > 1 && failures++ == 0) {
            text_add(&found->faults, " earliest:");
            describe(&found->faults, &findings[i]);
        }
    }
    qsort(findings, found->count, sizeof *findings, by_excess);
    if (failures > 1) {
        text_printf(&found->faults, " worst of %zu in %zu:", failures, found->count);
    }
    for (size_t i = 0; failures > 1 && i < failures && i < LISTED; i++) {
        describe(&found->faults, &findings[i]);
    }
    const double worst = findings[0].excess;
    free(findings);
    return worst;
}
