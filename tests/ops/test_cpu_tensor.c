/* The CPU's tensor ops, against values worked out by hand and against plain loops. */
#include "base/memory.h"
#include "ops/cpu_test.h"

#define VECTOR(on, ...)                                                                            \
    tensor_with(on, ABLATE_SHAPE(sizeof((float[]){__VA_ARGS__}) / sizeof(float)),                  \
                (float[]){__VA_ARGS__})

#define assert_values(tensor, ...)                                                                 \
    check_values(tensor, (double[]){__VA_ARGS__},                                                  \
                 sizeof((double[]){__VA_ARGS__}) / sizeof(double), __LINE__)

static void check_values(ablate_tensor actual, const double *expected, size_t count, int line) {
    assert_int_equal(ablate_tensor_count(actual), count);
    for (size_t i = 0; i < count; i++) {
        check_near(floats(actual)[i], expected[i], 2e-6, __FILE__, line);
    }
}

static void combine_adds_terms_of_each_kind(void **state) {
    fixture *on = *state;
    const ablate_tensor x = VECTOR(on, 1, 2, 3);
    const ablate_term terms[] = {
        {2, x}, {10, ablate_tensor_slice(x, 0, 1)}, {0.5}, {0, VECTOR(on, NAN, NAN, NAN)}};
    on->ops.tensor.combine(on->ops.handle, x, terms, 4);
    assert_values(x, 12.5, 14.5, 16.5);

    const ablate_tensor odd = VECTOR(on, -0.0F, NAN, 1e-45F);
    on->ops.tensor.combine(on->ops.handle, x, &(ablate_term){1, odd}, 1);
    assert_memory_equal(x.data, odd.data, ablate_tensor_bytes(x));
}

static void element_wise_ops_reach_every_part(void **state) {
    fixture *on = *state;
    const ablate_tensor x = fixture_random(on, ABLATE_SHAPE(40001), 1, UNIT);
    const ablate_tensor uniform = fixture_tensor(on, x, 0);
    const ablate_tensor out = fixture_tensor(on, x, 0);
    on->ops.tensor.fill_uniform(on->ops.handle, uniform, 7, -1, 3);
    on->ops.tensor.fill_normal(on->ops.handle, out, 8, 0.5F);
    on->ops.tensor.map(on->ops.handle, out, ABLATE_MULTIPLY, out, x, 0);
    on->ops.tensor.combine(on->ops.handle, out, (ablate_term[]){{1, out}, {-2, uniform}}, 2);
    for (uint64_t i = 0; i < 40001; i++) {
        assert_near(floats(out)[i],
                    0.5 * ablate_random_normal(8, i) * floats(x)[i] -
                        2 * (4.0 * ablate_random_uniform(7, i) - 1),
                    2e-6);
    }
}

static void map_computes_each_function(void **state) {
    fixture *on = *state;
    const struct {
        ablate_function function;
        float x[3];
        double expected[3];
    } rows[] = {
        {ABLATE_MULTIPLY, {-3, 4, 18}, {-3, 16, 162}},
        {ABLATE_DIVIDE, {-3, 3, 22}, {-1, 0.5, 2}},
        {ABLATE_DIVIDE_BY_ROOT, {-3, 2, 10}, {-1, 0.5, 2}},
        {ABLATE_MINIMUM, {-3, 4, 18}, {-3, 4, 9}},
        {ABLATE_MAXIMUM, {-3, 4, 18}, {1, 4, 18}},
        {ABLATE_GREATER, {-3, 4, 18}, {0, 0, 1}},
        {ABLATE_SQRT, {0, 4, 0.25F}, {0, 2, 0.5}},
        {ABLATE_ABS, {-3, 0, 2}, {3, 0, 2}},
        {ABLATE_SIGN, {-3, 0, 2}, {-1, 0, 1}},
        {ABLATE_EXP, {0, 1, -1}, {1, M_E, 1 / M_E}},
        {ABLATE_LOG, {1, 2, 0.1F}, {0, M_LN2, -M_LN10}},
        {ABLATE_CLAMP, {-3, 1, 3}, {-2, 1, 2}},
        {ABLATE_CLIP_FACTOR, {0, 1, 8}, {1, 1, 0.25}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const ablate_tensor x = tensor_with(on, ABLATE_SHAPE(3), rows[i].x);
        on->ops.tensor.map(on->ops.handle, x, rows[i].function, x, VECTOR(on, 1, 4, 9), 2);
        check_values(x, rows[i].expected, 3, __LINE__);
    }
    const ablate_tensor x = VECTOR(on, 2, 4, 6);
    on->ops.tensor.map(on->ops.handle, x, ABLATE_DIVIDE, x, ablate_tensor_slice(x, 0, 1), 0);
    assert_values(x, 1, 2, 3);
}

static void rows_and_diagonals(void **state) {
    fixture *on = *state;
    const ablate_tensor x = tensor_with(on, ABLATE_SHAPE(3, 2), (float[]){0, 1, 2, 3, 4, 5});
    on->ops.tensor.fill_strided(on->ops.handle, x, 1, 3, 2, 9);
    assert_values(x, 0, 9, 2, 3, 9, 5);

    const ablate_tensor rows = {(int32_t[]){2, 0, 2, 1}, ABLATE_I32, 1, {4}};
    const ablate_tensor out = fixture_tensor(on, ABLATE_SHAPE(4, 2), 0);
    on->ops.tensor.take_rows(on->ops.handle, out, x, rows);
    assert_values(out, 9, 5, 0, 9, 9, 5, 2, 3);
}

static void sums_and_norms_are_of_parts(void **state) {
    fixture *on = *state;
    const ablate_tensor x = tensor_with(on, ABLATE_SHAPE(3, 2), (float[]){3, -4, 0, 0, 5, 12});
    const ablate_tensor out = fixture_tensor(on, ABLATE_SHAPE(3), 0);
    on->ops.tensor.sum(on->ops.handle, out, x);
    assert_values(out, -1, 0, 17);
    on->ops.tensor.norm(on->ops.handle, out, x);
    assert_values(out, 5, 0, 13);

    const ablate_tensor both[] = {x, tensor_with(on, ABLATE_SHAPE(1, 1), (float[]){-2})};
    on->ops.tensor.rescale(on->ops.handle, both, (float[]){65, 3}, 2, 0);
    assert_values(x, 39, -52, 0, 0, 25, 60);
    on->ops.tensor.rescale(on->ops.handle, &both[1], (float[]){8}, 1, 1);
    assert_values(both[1], -6);
}

static double element(ablate_tensor stack, bool transposed, int64_t n, int64_t i, int64_t j) {
    return floats(
        ablate_tensor_at(stack, n))[transposed ? j * stack.shape[2] + i : i * stack.shape[2] + j];
}

static void matmul_matches_loops(void **state) {
    enum { STACK = 2, ROWS = 261, COLUMNS = 3, DEPTH = 5 };
    fixture *on = *state;
    for (unsigned transpose = 0; transpose < 4; transpose++) {
        const bool turn_a = transpose & ABLATE_TRANSPOSE_A;
        const bool turn_b = transpose & ABLATE_TRANSPOSE_B;
        const ablate_tensor a = fixture_random(
            on, turn_a ? ABLATE_SHAPE(STACK, DEPTH, ROWS) : ABLATE_SHAPE(STACK, ROWS, DEPTH), 0,
            UNIT);
        const ablate_tensor b = fixture_random(
            on, turn_b ? ABLATE_SHAPE(STACK, COLUMNS, DEPTH) : ABLATE_SHAPE(STACK, DEPTH, COLUMNS),
            0, UNIT);
        const ablate_tensor out = fixture_tensor(on, ABLATE_SHAPE(STACK, ROWS, COLUMNS), 0);
        on->ops.tensor.matmul(on->ops.handle, out, a, b, transpose, 2, 0, ABLATE_FP32);
        on->ops.tensor.matmul(on->ops.handle, out, a, b, transpose, 1, 3, ABLATE_FP32);
        for (int64_t i = 0; i < ablate_tensor_count(out); i++) {
            const int64_t n = i / COLUMNS / ROWS;
            double sum = 0;
            for (int64_t k = 0; k < DEPTH; k++) {
                sum += element(a, turn_a, n, i / COLUMNS % ROWS, k) *
                       element(b, turn_b, n, k, i % COLUMNS);
            }
            assert_near(floats(out)[i], 7 * sum, 1e-5);
        }
    }
}

/* The iteration keeps the singular vectors, and takes each singular value through a polynomial. */
static void orthogonalize_acts_on_singular_values(void **state) {
    static const float abc[3] = {3.4445F, -4.775F, 2.0315F};
    static const double u[2][2] = {{0.6, 0.8}, {-0.8, 0.6}};
    static const double v[2][3] = {{1 / 3.0, 2 / 3.0, 2 / 3.0}, {2 / 3.0, 1 / 3.0, -2 / 3.0}};
    fixture *on = *state;
    const ablate_tensor both[] = {fixture_tensor(on, ABLATE_SHAPE(2, 2, 1, 3), 0),
                                  fixture_tensor(on, ABLATE_SHAPE(1, 3, 2), 0)};
    float *wide = floats(both[0]);
    float *tall = floats(both[1]);
    for (int i = 0; i < 6; i++) {
        wide[i] = 0;
        wide[6 + i] = (float)(12 * u[0][i / 3] * v[0][i % 3] + 5 * u[1][i / 3] * v[1][i % 3]);
        tall[i % 3 * 2 + i / 3] = wide[6 + i];
    }
    on->ops.tensor.orthogonalize(on->ops.handle, both, 2, abc, 3);

    double s[2] = {12 / 13.0, 5 / 13.0};
    for (int i = 0; i < 2 * 3; i++) {
        s[i % 2] = abc[0] * s[i % 2] + abc[1] * pow(s[i % 2], 3) + abc[2] * pow(s[i % 2], 5);
    }
    for (int i = 0; i < 6; i++) {
        const double expected = s[0] * u[0][i / 3] * v[0][i % 3] + s[1] * u[1][i / 3] * v[1][i % 3];
        assert_near(wide[i], 0, 0);
        assert_near(wide[6 + i], expected, 1e-5);
        assert_near(tall[i % 3 * 2 + i / 3], expected, 1e-5);
    }
}

static void cross_entropy_and_its_gradient(void **state) {
    fixture *on = *state;
    const ablate_tensor shape = ABLATE_SHAPE(2, 3);
    const ablate_tensor logits = tensor_with(on, shape, (float[]){0, 0.5F, -1, 500, 500, -500});
    const ablate_tensor targets = tensor_with(on, shape, (float[]){0.25F, 0.5F, 0.5F, 1, 0, 0});
    const ablate_tensor losses = fixture_tensor(on, ABLATE_SHAPE(2), 0);
    const ablate_tensor grad = fixture_tensor(on, shape, 0);
    on->ops.tensor.cross_entropy(on->ops.handle, losses, grad, logits, targets, 3);
    assert_values(losses, 1.25 * log(1 + exp(0.5) + exp(-1)) + 0.25, M_LN2);

    const float step = 1.0F / 64;
    for (int i = 0; i < 6; i++) {
        double difference = 0;
        for (int sign = -1; sign <= 1; sign += 2) {
            floats(logits)[i] += (float)sign * step;
            on->ops.tensor.cross_entropy(on->ops.handle, losses, (ablate_tensor){0}, logits,
                                         targets, 3);
            floats(logits)[i] -= (float)sign * step;
            difference += sign * 3.0 * floats(losses)[i / 3];
        }
        assert_near(floats(grad)[i], difference / (2 * step), 1e-4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cpu_test(combine_adds_terms_of_each_kind),
        cpu_test(element_wise_ops_reach_every_part),
        cpu_test(map_computes_each_function),
        cpu_test(rows_and_diagonals),
        cpu_test(sums_and_norms_are_of_parts),
        cpu_test(matmul_matches_loops),
        cpu_test(orthogonalize_acts_on_singular_values),
        cpu_test(cross_entropy_and_its_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
