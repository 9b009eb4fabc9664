/* The linalg and muon families, on each device, against their definitions. */
#include "engine/rig.h"
#include "support/newton_schulz.h"

#include <ablate/ops/linalg.h>
#include <ablate/ops/muon.h>

#include <string.h>

enum { GUARD = 65, MOST_ARRAYS = 8 }; /* the guard also keeps the data from being aligned */

static const int64_t shapes[][3] = {{1, 1, 1}, {2, 3, 70}, {3, 65, 2}, {1, 100, 33}, {2, 32, 64}};
static const int64_t sides[] = {1, 2, 3, 33, 130};

/* A tensor between two guards of NaN, and its copy on the host. */
typedef struct array {
    ablate_tensor tensor;
    float *values;
} array;

typedef struct bench {
    const ablate_backend *backend;
    ablate_device *device;
    const ablate_linalg_ops *ops;
    array arrays[MOST_ARRAYS];
    size_t count;
} bench;

static bench bench_on(void **state) {
    const device *opened = engine_device(((rig *)*state)->engine);
    const bench self = {opened->backend, opened->handle,
                        opened->backend->family(opened->handle, ABLATE_LINALG_OPS, 1)};
    assert_non_null(self.ops);
    return self;
}

static size_t guarded_bytes(ablate_tensor tensor) {
    return ablate_tensor_bytes(tensor) + (sizeof(float) * 2 * GUARD);
}

static void send(const bench *self, array x) {
    self->backend->upload(self->device, (float *)x.tensor.data - GUARD, x.values - GUARD,
                          guarded_bytes(x.tensor));
}

static array random_array(bench *self, ablate_tensor shape) {
    void *memory = NULL;
    ablate_error error;
    assert_int_equal(self->backend->allocate(self->device, &memory, guarded_bytes(shape), &error),
                     ABLATE_OK);
    float *values = memset(memory_new(1, guarded_bytes(shape)), 0xff, guarded_bytes(shape));
    shape.data = (float *)memory + GUARD;
    const array made = {shape, values + GUARD};
    for (int64_t i = 0; i < ablate_tensor_count(shape); i++) {
        made.values[i] = (2 * ablate_random_uniform(self->count, (uint64_t)i)) - 1;
    }
    send(self, made);
    return self->arrays[self->count++] = made;
}

static void receive(const bench *self, array x) {
    ablate_error error = {""};
    (void)self->backend->wait(self->device, &error);
    assert_string_equal(error.message, "");
    self->backend->download(self->device, x.values - GUARD, (float *)x.tensor.data - GUARD,
                            guarded_bytes(x.tensor));
    for (int i = 0; i < GUARD; i++) {
        assert_true(isnan(x.values[-1 - i]) && isnan(x.values[ablate_tensor_count(x.tensor) + i]));
    }
}

static void clear(bench *self) {
    for (; self->count > 0; self->count--) {
        const array x = self->arrays[self->count - 1];
        self->backend->release(self->device, (float *)x.tensor.data - GUARD);
        free(x.values - GUARD);
    }
}

/* An axis of one entry stands for all. */
static float *at(array x, int64_t matrix, int64_t row, int64_t column) {
    const int64_t *shape = x.tensor.shape;
    return x.values + (((matrix % shape[0] * shape[1]) + (row % shape[1])) * shape[2]) +
           (column % shape[2]);
}

static double dot_rows(array a, array b, int64_t matrix, int64_t row_a, int64_t row_b) {
    double sum = 0;
    for (int64_t i = 0; i < a.tensor.shape[2]; i++) {
        sum += (double)*at(a, matrix, row_a, i) * *at(b, matrix, row_b, i);
    }
    return sum;
}

static array copy_of(bench *self, array x) {
    const array copy = random_array(self, x.tensor);
    memcpy(copy.values, x.values, ablate_tensor_bytes(x.tensor));
    send(self, copy);
    return copy;
}

static void columns_are_summed_and_transposed(void **state) {
    bench self = bench_on(state);
    for (size_t i = 0; i < COUNT_OF(shapes); i++, clear(&self)) {
        const int64_t *n = shapes[i];
        const array x = random_array(&self, ABLATE_SHAPE(n[0], n[1], n[2]));
        const array sums = random_array(&self, ABLATE_SHAPE(n[0], 1, n[2]));
        const array turned = random_array(&self, ABLATE_SHAPE(n[0], n[2], n[1]));
        self.ops->sum_columns(self.device, sums.tensor, x.tensor);
        self.ops->transpose(self.device, turned.tensor, x.tensor);
        receive(&self, sums);
        receive(&self, turned);
        for (int64_t k = 0; k < n[0] * n[2]; k++) {
            double sum = 0;
            for (int64_t row = 0; row < n[1]; row++) {
                sum += *at(x, k / n[2], row, k);
                assert_near(*at(turned, k / n[2], k, row), *at(x, k / n[2], row, k), 0);
            }
            assert_near(sums.values[k], sum, 1e-5);
        }
    }
}

static void any_axis_is_broadcast(void **state) {
    bench self = bench_on(state);
    for (size_t i = 0; i < 8 * COUNT_OF(shapes); i++, clear(&self)) {
        const int64_t *n = shapes[i / 8];
        const array x = random_array(&self, ABLATE_SHAPE(n[0], n[1], n[2]));
        const array y = random_array(
            &self, ABLATE_SHAPE(i & 1U ? n[0] : 1, i & 2U ? n[1] : 1, i & 4U ? n[2] : 1));
        const array out = copy_of(&self, x);
        self.ops->broadcast(self.device, out.tensor, ABLATE_DIVIDE, i % 3 ? x.tensor : out.tensor,
                            y.tensor, 2);
        receive(&self, out);
        for (int64_t k = 0; k < ablate_tensor_count(x.tensor); k++) {
            assert_near(out.values[k], x.values[k] / (*at(y, k / n[2] / n[1], k / n[2], k) + 2.0),
                        1e-6);
        }
    }
}

static void rows_are_sorted_by_falling_key(void **state) {
    bench self = bench_on(state);
    const array keys = random_array(&self, ABLATE_SHAPE(2, 5, 1));
    const array out = random_array(&self, ABLATE_SHAPE(2, 5, 5));
    memcpy(keys.values, (float[]){1, NAN, 3, 1, -2, 0, 0, 0, 7, NAN},
           ablate_tensor_bytes(keys.tensor));
    send(&self, keys);
    self.ops->sorting_matrix(self.device, out.tensor, keys.tensor);
    receive(&self, out);
    const int sources[] = {2, 0, 3, 4, 1, 3, 0, 1, 2, 4};
    for (int i = 0; i < 2 * 5 * 5; i++) {
        assert_near(out.values[i], sources[i / 5] == i % 5, 0);
    }
    clear(&self);
}

/* A diagonal matrix keeps its singular vectors, so each entry follows the polynomials. */
static void each_iteration_has_its_own_coefficients(void **state) {
    bench self = bench_on(state);
    const array x = random_array(&self, ABLATE_SHAPE(1, 2, 2));
    memcpy(x.values, (float[]){3, 0, 0, 4}, 4 * sizeof(float));
    send(&self, x);
    const float abc[] = {2, -1.5F, 0.5F, 0.5F, 0.25F, 0};
    self.ops->orthogonalize(self.device, &x.tensor, 1, abc, 2);
    receive(&self, x);
    for (int64_t i = 0; i < 2; i++) {
        double s = (3.0 + (double)i) / 5;
        for (const float *step = abc; step < abc + 6; step += 3) {
            s = (step[0] * s) + (step[1] * pow(s, 3)) + (step[2] * pow(s, 5));
        }
        assert_near(*at(x, 0, i, i), s, rig_on_cpu(*state) ? 1e-6 : 0.02); /* bf16 */
    }
    clear(&self);
}

/* The squares of these values leave fp32's range. The longer rows take the GPU's other kernels. */
static void directions_of_any_size_are_orthogonalised(void **state) {
    bench self = bench_on(state);
    const float scales[] = {0, 1e-25F, 1e-8F, 1, 1e19F, 1e25F, 5e37F};
    for (int64_t columns = 2; columns < 20000; columns += 17000) {
        const array x = random_array(&self, ABLATE_SHAPE(COUNT_OF(scales), 2, columns));
        memset(x.values, 0, ablate_tensor_bytes(x.tensor));
        for (int64_t i = 0; i < x.tensor.shape[0]; i++) {
            *at(x, i, 0, 0) = 3 * scales[i];
            *at(x, i, 1, columns - 1) = 4 * scales[i];
        }
        send(&self, x);
        self.ops->orthogonalize(self.device, &x.tensor, 1, (float[]){1, 1, 0}, 1);
        receive(&self, x);
        for (int64_t i = 0; i < x.tensor.shape[0]; i++) {
            const double unit = scales[i] / ((5.0 * scales[i]) + 1e-7);
            assert_near(*at(x, i, 0, 0), (3 * unit) + pow(3 * unit, 3), 0.1 * unit);
            assert_near(*at(x, i, 1, columns - 1), (4 * unit) + pow(4 * unit, 3), 0.1 * unit);
            assert_near(*at(x, i, 1, 0), 0, 0);
        }
    }
    clear(&self);
}

static const float usual_steps[] = {3.4445F, -4.775F, 2.0315F, 3.4445F, -4.775F,
                                    2.0315F, 3.4445F, -4.775F, 2.0315F, 3.4445F,
                                    -4.775F, 2.0315F, 3.4445F, -4.775F, 2.0315F};
/* As Polar Express's, they magnify rounding errors more. */
static const float steep_steps[] = {8,     -21.19F, 14.38F, 4.04F, -2.81F, 0.5F,   3.89F, -2.77F,
                                    0.51F, 3.29F,   -2.37F, 0.46F, 2.35F,  -1.71F, 0.42F};

/* Vector k of a dense orthonormal basis: that of the fourth discrete cosine transform. */
static void fill_cosine(double *out, int64_t k, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        out[i] =
            sqrt(2.0 / (double)n) * cos(M_PI * ((double)i + 0.5) * ((double)k + 0.5) / (double)n);
    }
}

enum { SPECTRUM_ROWS = 136, SPECTRUM_COLUMNS = 300 };

static void fill_with_spectrum(float *x, const double *values) {
    memset(x, 0, sizeof *x * SPECTRUM_ROWS * SPECTRUM_COLUMNS);
    for (int64_t k = 0; k < SPECTRUM_ROWS; k++) {
        double left[SPECTRUM_ROWS];
        double right[SPECTRUM_COLUMNS];
        fill_cosine(left, k * 7 % SPECTRUM_ROWS, SPECTRUM_ROWS);
        fill_cosine(right, k * 11 % SPECTRUM_COLUMNS, SPECTRUM_COLUMNS);
        for (int row = 0; row < SPECTRUM_ROWS; row++) {
            for (int column = 0; column < SPECTRUM_COLUMNS; column++) {
                x[(row * SPECTRUM_COLUMNS) + column] +=
                    (float)(left[row] * values[k] * right[column]);
            }
        }
    }
}

/* Singular value k is k^-decay, up to the rank. The tolerances are about twice what the rounding of
 * the plain iteration to bf16 costs. */
static void ill_conditioned_matrices_keep_their_accuracy(void **state) {
    static const struct {
        double decay;
        int rank;
        int steps;
        const float *coefficients;
        double tolerance;
    } cases[] = {
        {1, SPECTRUM_ROWS, 2, usual_steps, 0.02},
        {1, SPECTRUM_ROWS, 3, usual_steps, 0.02},
        {1, SPECTRUM_ROWS, 4, usual_steps, 0.04},
        {1, SPECTRUM_ROWS, 5, usual_steps, 0.05},
        {1, SPECTRUM_ROWS, 5, steep_steps, 0.05},
        {2, SPECTRUM_ROWS, 3, usual_steps, 0.06},
        {0, 3, 3, usual_steps, 0.12},
        {0, 1, 3, usual_steps, 0.2},
    };
    bench self = bench_on(state);
    for (size_t i = 0; i < COUNT_OF(cases); i++, clear(&self)) {
        const array x = random_array(&self, ABLATE_SHAPE(1, SPECTRUM_ROWS, SPECTRUM_COLUMNS));
        const array expected = copy_of(&self, x);
        double s[SPECTRUM_ROWS] = {0};
        for (int k = 0; k < cases[i].rank; k++) {
            s[k] = pow(k + 1, -cases[i].decay);
        }
        fill_with_spectrum(x.values, s);
        send(&self, x);
        self.ops->orthogonalize(self.device, &x.tensor, 1, cases[i].coefficients, cases[i].steps);
        receive(&self, x);

        const double norm = norm_of(s, SPECTRUM_ROWS);
        for (int k = 0; k < SPECTRUM_ROWS; k++) {
            s[k] /= norm;
            const float *abc = cases[i].coefficients;
            for (int step = 0; step < cases[i].steps; step++, abc += 3) {
                s[k] = (abc[0] * s[k]) + (abc[1] * pow(s[k], 3)) + (abc[2] * pow(s[k], 5));
            }
        }
        fill_with_spectrum(expected.values, s);
        double squares = 0;
        for (int k = 0; k < SPECTRUM_ROWS * SPECTRUM_COLUMNS; k++) {
            squares += pow(x.values[k] - expected.values[k], 2);
        }
        assert_near(sqrt(squares) / norm_of(s, SPECTRUM_ROWS), 0, cases[i].tolerance);
    }
}

/* Rounding that oversteps a steep table's margin diverges, in about one such matrix of 4,000. */
static void steep_steps_stay_bounded(void **state) {
    enum { CALLS = 600, STACK = 32, ROWS = 10, COLUMNS = 32 };
    bench self = bench_on(state);
    const array x = random_array(&self, ABLATE_SHAPE(STACK, ROWS, COLUMNS));
    double mix[ROWS][ROWS];
    for (int k = 0; k < ROWS; k++) {
        fill_cosine(mix[k], k, ROWS);
    }
    for (int call = 0; call < CALLS; call++) {
        memset(x.values, 0, ablate_tensor_bytes(x.tensor));
        for (int i = 0; i < STACK * ROWS * COLUMNS; i++) {
            const int k = i / COLUMNS % ROWS;
            const double part = pow(k + 1, -1 - ((double)call / CALLS)) *
                                ablate_random_normal((ablate_key)call, (uint64_t)i);
            for (int row = 0; row < ROWS; row++) {
                *at(x, i / COLUMNS / ROWS, row, i % COLUMNS) += (float)(mix[k][row] * part);
            }
        }
        send(&self, x);
        self.ops->orthogonalize(self.device, &x.tensor, 1, steep_steps, 5);
        receive(&self, x);
        for (int i = 0; i < STACK; i++) {
            double squares = 0;
            for (int k = 0; k < ROWS * COLUMNS; k++) {
                squares += pow(at(x, i, 0, 0)[k], 2);
            }
            assert_near(sqrt(squares / ROWS), 1, 0.25);
        }
    }
    clear(&self);
}

/* The guards leave tensors unaligned. Without their first floats they are aligned. */
static ablate_tensor view_of(array x, const int64_t *shape, bool aligned) {
    ablate_tensor view = ABLATE_SHAPE(shape[0], shape[1], shape[2]);
    view.data = (float *)x.tensor.data + (aligned ? 3 : 0);
    return view;
}

static void take_unfused_step(const bench *self, ablate_muon_layer layer, ablate_muon_rule rule) {
    const ablate_tensor_ops *ops = self->backend->family(self->device, ABLATE_TENSOR_OPS, 1);
    ops->combine(self->device, layer.velocity,
                 (ablate_term[]){{rule.momentum, layer.velocity}, {1, layer.grads}}, 2);
    ops->combine(self->device, layer.grads,
                 (ablate_term[]){{1, layer.grads}, {rule.momentum, layer.velocity}}, 2);
    self->ops->orthogonalize(self->device, &layer.grads, 1, rule.coefficients, rule.iterations);
    if (!layer.weights.data) {
        return;
    }
    if (layer.uphill.data) {
        ops->combine(self->device, layer.weights,
                     (ablate_term[]){{1, layer.weights}, {-1, layer.uphill}}, 2);
    }
    if (layer.norm != 0) {
        ops->rescale(self->device, &layer.weights, (float[]){(float)layer.norm}, 1, 0);
    }
    ops->combine(self->device, layer.weights,
                 (ablate_term[]){{1 - rule.decay, layer.weights}, {-layer.rate, layer.grads}}, 2);
    if (layer.uphill.data) {
        ops->combine(self->device, layer.uphill, (ablate_term[]){{layer.ascent, layer.grads}}, 1);
        ops->combine(self->device, layer.weights,
                     (ablate_term[]){{1, layer.weights}, {1, layer.uphill}}, 2);
    }
}

static void assert_alike(const bench *self, array x, array y) {
    receive(self, x);
    receive(self, y);
    for (int64_t k = 0; k < ablate_tensor_count(x.tensor); k++) {
        assert_near(x.values[k], y.values[k], 1e-6);
    }
}

static void a_fused_step_of_muon_equals_its_parts(void **state) {
    static const int64_t layers[][3] = {
        {1, 1, 1}, {2, 3, 70}, {3, 140, 33}, {2, 130, 260}, {5, 450, 600}};
    bench self = bench_on(state);
    const ablate_muon_ops *ops = self.backend->family(self.device, ABLATE_MUON_OPS, 1);
    if (!ops || !ops->suits(self.device, &(ablate_muon_layer){.grads = ABLATE_SHAPE(1, 1, 1)}, 1)) {
        skip();
        return;
    }
    for (size_t i = 0; i < 12 * COUNT_OF(layers); i++, clear(&self)) {
        const int64_t *n = layers[i / 12];
        const bool aligned = i % 2;
        const bool descends = i % 3 > 0;
        const bool ascends = i % 12 >= 6;
        const ablate_muon_rule rule = {0.6, 0.125, 0, 1, usual_steps, i % 5 ? 3 : 5};
        array fused[4];
        array parts[4];
        for (int k = 0; k < 4; k++) {
            fused[k] = random_array(&self, ABLATE_SHAPE((n[0] * n[1] * n[2]) + 3));
            parts[k] = copy_of(&self, fused[k]);
        }
        ablate_muon_layer both[2];
        for (int k = 0; k < 2; k++) {
            const array *own = k ? parts : fused;
            both[k] = (ablate_muon_layer){
                descends ? view_of(own[0], n, aligned) : (ablate_tensor){0},
                view_of(own[1], n, aligned),
                view_of(own[2], n, aligned),
                i % 3 == 1 ? 0 : 1.5,
                0.25,
                ascends ? view_of(own[3], n, aligned && i % 24 != 23) : (ablate_tensor){0},
                0.0625};
        }
        ops->step(self.device, both, 1, rule);
        take_unfused_step(&self, both[1], rule);
        assert_alike(&self, fused[0], parts[0]);
        assert_alike(&self, fused[1], parts[1]);
        assert_alike(&self, fused[3], parts[3]);
        if (!descends) { /* or else only the parts overwrite the gradients */
            assert_alike(&self, fused[2], parts[2]);
        }
    }
}

static array square_array(bench *self, int64_t stack, int64_t n) {
    ablate_error error = {""};
    (void)self->ops->prepare_solvers(self->device, n, &error);
    assert_string_equal(error.message, "");
    return random_array(self, ABLATE_SHAPE(stack, n, n));
}

static void assert_orthonormal(array x, int64_t matrix) {
    const int64_t n = x.tensor.shape[1];
    for (int64_t k = 0; k < n * n; k++) {
        assert_near(dot_rows(x, x, matrix, k / n, k), k / n == k % n, 1e-5);
    }
}

/* The first matrix is not finite, the second has full rank, the third rank 1, and the last is 0. */
static void eigenvectors_are_found(void **state) {
    bench self = bench_on(state);
    for (size_t i = 0; i < COUNT_OF(sides); i++, clear(&self)) {
        const int64_t n = sides[i];
        const array x = square_array(&self, 4, n);
        for (int64_t k = 0; k < n * n; k++) {
            *at(x, 1, k / n, k) = *at(x, 1, k, k / n);
            *at(x, 2, k / n, k) = x.values[k / n] * x.values[k % n];
            *at(x, 3, k / n, k) = 0;
        }
        x.values[n - 1] = INFINITY;
        const array vectors = copy_of(&self, x);
        const array values = random_array(&self, ABLATE_SHAPE(4, n, 1));
        self.ops->eigh(self.device, vectors.tensor, values.tensor);
        receive(&self, vectors);
        receive(&self, values);
        assert_true(isnan(vectors.values[0]) && isnan(values.values[n - 1]));
        for (int64_t matrix = 1; matrix < 4; matrix++) {
            assert_orthonormal(vectors, matrix);
            for (int64_t k = 0; k < n * n; k++) {
                const float *value = at(values, matrix, k / n, 0);
                assert_near(dot_rows(vectors, x, matrix, k / n, k),
                            *value * *at(vectors, matrix, k / n, k), 1e-5);
                assert_true(k < n || value[-1] <= *value);
            }
        }
    }
}

/* The first matrix is not finite, and the last is 0. */
static void rows_become_orthonormal_in_their_order(void **state) {
    bench self = bench_on(state);
    for (size_t i = 0; i < COUNT_OF(sides); i++, clear(&self)) {
        const int64_t n = sides[i];
        const array x = square_array(&self, 3, n);
        x.values[0] = NAN;
        memset(at(x, 2, 0, 0), 0, (size_t)(n * n) * sizeof(float));
        const array q = copy_of(&self, x);
        self.ops->qr(self.device, q.tensor);
        receive(&self, q);
        assert_orthonormal(q, 1);
        assert_orthonormal(q, 2);
        for (int64_t k = 0; k < n * n; k++) {
            assert_near(k / n > k % n ? dot_rows(q, x, 1, k / n, k) : 0, 0, 2e-5);
        }
    }
    ablate_error error;
    assert_int_equal(self.ops->prepare_solvers(self.device, 50000, &error), ABLATE_BAD_INPUT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_are_summed_and_transposed),
        cmocka_unit_test(any_axis_is_broadcast),
        cmocka_unit_test(rows_are_sorted_by_falling_key),
        cmocka_unit_test(each_iteration_has_its_own_coefficients),
        cmocka_unit_test(directions_of_any_size_are_orthogonalised),
        cmocka_unit_test(ill_conditioned_matrices_keep_their_accuracy),
        cmocka_unit_test(steep_steps_stay_bounded),
        cmocka_unit_test(a_fused_step_of_muon_equals_its_parts),
        cmocka_unit_test(eigenvectors_are_found),
        cmocka_unit_test(rows_become_orthonormal_in_their_order),
    };
    return rig_run_tests(tests, COUNT_OF(tests));
}
