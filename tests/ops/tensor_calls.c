#include "ops/calls.h"

#define FINE ((spread){2, 1U << 20U})
#define POSITIVE ((spread){1, 1U << 20U, 1.25F})
#define FP32 ((tolerance){1e-5})

static ablate_tensor shape_at(const op_case *item, int index) {
    const op_matrices shape = item->tensors[index];
    return ABLATE_SHAPE(shape.count, shape.rows, shape.columns);
}

static ablate_tensor input(fixture *on, const op_case *item, spread values) {
    return fixture_random(on, shape_at(item, 0), item->offset, values);
}

static ablate_tensor output(fixture *on, const op_case *item) {
    return fixture_tensor(on, shape_at(item, 0), item->offset);
}

void call_combine(fixture *on, const op_case *item) {
    const ablate_tensor x = input(on, item, FINE);
    const ablate_tensor y = input(on, item, FINE);
    const ablate_tensor aligned = fixture_random(on, x, 0, FINE);
    const ablate_tensor lone = fixture_random(on, ABLATE_SHAPE(1), item->offset, FINE);
    const ablate_tensor fresh = output(on, item);
    const ablate_tensor unread = output(on, item);
    const struct {
        ablate_tensor out;
        int count;
        ablate_term terms[ABLATE_MAX_TERMS];
        tolerance allowed;
    } variants[COMBINE_VARIANTS] = {
        {fresh, 1, {{1, x}}, EXACT},
        {fresh, 1, {{-2.5}}, EXACT},
        {fresh, 1, {{1, lone}}, EXACT},
        {x, 2, {{0.6, x}, {1, y}}, {1e-6, 1}},
        {y, 3, {{0.3, x}, {-1.7, y}, {0.1, aligned}}, {1e-6, 1}},
        {fresh, 4, {{0.3, x}, {2, lone}, {0.7}, {-1, y}}, {1e-6, 1}},
        {fresh, 3, {{0, fresh}, {0.5, x}, {0, unread}}, EXACT},
        {fresh, 1, {{0, unread}}, EXACT},
    };
    const int chosen = item->variant;
    on->ops.tensor.combine(on->ops.handle, variants[chosen].out, variants[chosen].terms,
                           variants[chosen].count);
    fixture_expect(on, "out", variants[chosen].out, variants[chosen].allowed);
}

void call_map(fixture *on, const op_case *item) {
    const ablate_function function = (ablate_function)(item->variant % ABLATE_CLIP_FACTOR + 1);
    const bool in_place = item->variant >= ABLATE_CLIP_FACTOR;
    const bool positive_x =
        function == ABLATE_SQRT || function == ABLATE_LOG || function == ABLATE_CLIP_FACTOR;
    const bool positive_y = function == ABLATE_DIVIDE || function == ABLATE_DIVIDE_BY_ROOT;
    const spread coarse = {2, 16}; /* with zeros, and with x equal to y */

    const ablate_tensor x = input(on, item, positive_x ? POSITIVE : coarse);
    ablate_tensor y = {0};
    if (function < ABLATE_SQRT) {
        y = fixture_random(on, in_place ? ABLATE_SHAPE(1) : x, 0, positive_y ? POSITIVE : coarse);
    }
    const ablate_tensor out = in_place ? x : output(on, item);
    on->ops.tensor.map(on->ops.handle, out, function, x, y, 0.75F);
    fixture_expect(on, "out", out, (tolerance){1e-5, 0.1});
}

void call_fill_strided(fixture *on, const op_case *item) {
    const ablate_tensor out = input(on, item, FINE);
    const int64_t first = ablate_tensor_count(out) / 3;
    const int64_t stride = item->tensors[0].rows + 1;
    const int64_t count = (ablate_tensor_count(out) - first + stride - 1) / stride;
    on->ops.tensor.fill_strided(on->ops.handle, out, first, stride, count, 7);
    fixture_expect(on, "out", out, EXACT);
}

void call_fill_uniform(fixture *on, const op_case *item) {
    const ablate_tensor out = output(on, item);
    on->ops.tensor.fill_uniform(on->ops.handle, out, fixture_key(on), -0.3F, 1.1F);
    fixture_expect(on, "out", out, (tolerance){1e-6, 1});
}

void call_fill_normal(fixture *on, const op_case *item) {
    const ablate_tensor out = output(on, item);
    on->ops.tensor.fill_normal(on->ops.handle, out, fixture_key(on), 0.7F);
    fixture_expect(on, "out", out, (tolerance){1e-4, 1});
}

void call_take_rows(fixture *on, const op_case *item) {
    const ablate_tensor x = input(on, item, FINE);
    const ablate_tensor rows =
        fixture_random_ints(on, ABLATE_SHAPE(x.shape[0] + 2), (uint32_t)x.shape[0]);
    const ablate_tensor out =
        fixture_tensor(on, ABLATE_SHAPE(rows.shape[0], x.shape[1], x.shape[2]), item->offset);
    on->ops.tensor.take_rows(on->ops.handle, out, x, rows);
    fixture_expect(on, "out", out, EXACT);
}

void call_reduction(fixture *on, const op_case *item) {
    const ablate_tensor x = input(on, item, FINE);
    const ablate_tensor out = fixture_tensor(on, ABLATE_SHAPE(x.shape[0]), item->offset);
    (item->op == OP_SUM ? on->ops.tensor.sum : on->ops.tensor.norm)(on->ops.handle, out, x);
    fixture_expect(on, "out", out, (tolerance){2e-5, sqrt((double)(x.shape[1] * x.shape[2]))});
}

/* Of several replicas, the last is all zeros. */
static int random_tensors(ablate_tensor *tensors, fixture *on, const op_case *item) {
    const int count = op_case_tensor_count(item);
    for (int i = 0; i < count; i++) {
        tensors[i] = fixture_random(on, shape_at(item, i), item->offset, FINE);
        if (tensors[i].shape[0] > 2) {
            const ablate_tensor last = ablate_tensor_at(tensors[i], tensors[i].shape[0] - 1);
            on->ops.backend->zero(on->ops.handle, last.data, ablate_tensor_bytes(last));
        }
    }
    return count;
}

void call_rescale(fixture *on, const op_case *item) {
    ablate_tensor tensors[MAX_LAYERS];
    float norms[MAX_LAYERS];
    const int count = random_tensors(tensors, on, item);
    for (int i = 0; i < count; i++) {
        norms[i] = 1.5F + (float)i;
    }
    on->ops.tensor.rescale(on->ops.handle, tensors, norms, count, item->variant ? 0.5F : 0);
    for (int i = 0; i < count; i++) {
        fixture_expect(on, "tensor", tensors[i], FP32);
    }
}

void call_orthogonalize(fixture *on, const op_case *item) {
    static const float coefficients[3] = {3.4445F, -4.775F, 2.0315F};
    ablate_tensor tensors[MAX_LAYERS];
    ablate_tensor as_filters[MAX_LAYERS];
    const int count = random_tensors(tensors, on, item);
    for (int i = 0; i < count; i++) {
        const int64_t *shape = tensors[i].shape;
        as_filters[i] =
            shape[2] % 9 ? tensors[i] : ABLATE_SHAPE(shape[0], shape[1], 3, 3, shape[2] / 9);
        as_filters[i].data = tensors[i].data;
    }
    on->ops.tensor.orthogonalize(on->ops.handle, as_filters, count, coefficients,
                                 3 - item->variant);
    for (int i = 0; i < count; i++) {
        fixture_expect(on, "tensor", tensors[i], (tolerance){0.08}); /* bf16, thrice amplified */
    }
}

static ablate_tensor stack_shape(int64_t count, int64_t rows, int64_t columns, bool transposed) {
    const ablate_tensor stack =
        transposed ? ABLATE_SHAPE(count, columns, rows) : ABLATE_SHAPE(count, rows, columns);
    return count > 1 ? stack : ABLATE_SHAPE(stack.shape[1], stack.shape[2]);
}

void call_matmul(fixture *on, const op_case *item) {
    const op_matrices shape = item->tensors[0];
    const unsigned transpose = (unsigned)item->variant % 4;
    const ablate_precision precision = (ablate_precision)(item->variant / 4);
    const spread values = precision == ABLATE_FP32 ? FINE : (spread){2, 128}; /* exact in bf16 */
    const float beta = item->variant % 3 ? 0 : -0.5F;

    const ablate_tensor a = fixture_random(
        on, stack_shape(shape.count, shape.rows, item->inner, transpose & ABLATE_TRANSPOSE_A),
        item->offset, values);
    const ablate_tensor b = fixture_random(
        on, stack_shape(shape.count, item->inner, shape.columns, transpose & ABLATE_TRANSPOSE_B),
        item->offset, values);
    ablate_tensor out = stack_shape(shape.count, shape.rows, shape.columns, false);
    out = beta == 0 ? fixture_tensor(on, out, item->offset)
                    : fixture_random(on, out, item->offset, FINE);
    on->ops.tensor.matmul(on->ops.handle, out, a, b, transpose, 0.75F, beta, precision);
    fixture_expect(on, "out", out, (tolerance){5e-5, sqrt(item->inner)});
}

/* Variant 1 has no gradient, and variant 2 logits whose exponentials overflow. */
void call_cross_entropy(fixture *on, const op_case *item) {
    const ablate_tensor shape = ABLATE_SHAPE(item->tensors[0].rows, item->tensors[0].columns);
    const float share = 1 / (float)shape.shape[1];
    const ablate_tensor logits =
        fixture_random(on, shape, item->offset, (spread){item->variant == 2 ? 128 : 4, 1024});
    const ablate_tensor targets = fixture_random(on, shape, 0, (spread){share, 15, share});
    const ablate_tensor losses = fixture_tensor(on, ABLATE_SHAPE(shape.shape[0]), item->offset);
    const ablate_tensor grad =
        item->variant == 1 ? (ablate_tensor){0} : fixture_tensor(on, shape, item->offset);
    on->ops.tensor.cross_entropy(on->ops.handle, losses, grad, logits, targets, 0.5F);
    fixture_expect(on, "losses", losses, (tolerance){2e-5, 1});
    if (grad.data) {
        fixture_expect(on, "grad", grad, (tolerance){5e-5, 0.1});
    }
}
