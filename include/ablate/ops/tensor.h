/* The "tensor" family: what tricks and optimizers compute with. Tensors are fp32 unless an op says
 * otherwise. Element-wise ops need equal counts, not equal shapes, and `out` may be an input. */
#ifndef ABLATE_OPS_TENSOR_H
#define ABLATE_OPS_TENSOR_H

#include <ablate/backend.h>
#include <ablate/random.h>
#include <ablate/tensor.h>

#define ABLATE_TENSOR_OPS "tensor"
#define ABLATE_TENSOR_OPS_REVISION 3

#define ABLATE_MAX_TERMS 4

/* Fixed. `scale` times `x`; without `x`, the constant `scale`. An `x` of one element stands for
 * that value everywhere. */
typedef struct ablate_term {
    double scale;
    ablate_tensor x;
} ablate_term;

/* For `map`: functions of the elements x and y and the constant c. */
typedef enum ablate_function {
    ABLATE_MULTIPLY = 1,   /* x y */
    ABLATE_DIVIDE,         /* x / (y + c) */
    ABLATE_DIVIDE_BY_ROOT, /* x / (sqrt(y) + c) */
    ABLATE_MINIMUM,        /* min(x, y) */
    ABLATE_MAXIMUM,        /* max(x, y) */
    ABLATE_GREATER,        /* x > y ? 1 : 0 */
    /* The rest ignore y. */
    ABLATE_SQRT,
    ABLATE_ABS,
    ABLATE_SIGN, /* -1, 0 or 1; NaN stays */
    ABLATE_EXP,
    ABLATE_LOG,
    ABLATE_CLAMP,       /* x, limited to [-c, c] */
    ABLATE_CLIP_FACTOR, /* min(1, c / (x + 1e-6)): what brings a norm of x down to c */
} ablate_function;

/* The least precision to which a product's operands may be rounded. Sums are always fp32. */
typedef enum ablate_precision {
    ABLATE_FP32 = 0,
    ABLATE_TF32,
    ABLATE_BF16,
} ablate_precision;

/* For `matmul`, joined with |. */
enum {
    ABLATE_TRANSPOSE_A = 1,
    ABLATE_TRANSPOSE_B = 2,
};

/* Fixed. For `adam`. Bias corrections go into `rate` and `epsilon`. */
typedef struct ablate_adam_rule {
    double beta1, beta2, epsilon;
    double rate;
    double decay; /* the share of the weights that this step takes away */
} ablate_adam_rule;

/* Fixed. For `sgd`. */
typedef struct ablate_sgd_rule {
    double momentum, l2;
    double by_weights, by_grads, by_velocity;
} ablate_sgd_rule;

typedef struct ablate_tensor_ops {
    /* out = the sum of 1 to ABLATE_MAX_TERMS terms, from left to right. A term whose scale is 0 is
     * not read. A lone term of scale 1 is an exact copy. */
    void (*combine)(ablate_device *device, ablate_tensor out, const ablate_term *terms, int count);

    /* out = function(x, y, c). A `y` of one element stands for that value everywhere. */
    void (*map)(ablate_device *device, ablate_tensor out, ablate_function function, ablate_tensor x,
                ablate_tensor y, float c);

    /* Sets `count` elements, `stride` apart from `first` on: a diagonal, say. */
    void (*fill_strided)(ablate_device *device, ablate_tensor out, int64_t first, int64_t stride,
                         int64_t count, float value);

    /* out[i] = low + (high - low) ablate_random_uniform(key, i) */
    void (*fill_uniform)(ablate_device *device, ablate_tensor out, ablate_key key, float low,
                         float high);

    /* out[i] = deviation ablate_random_normal(key, i) */
    void (*fill_normal)(ablate_device *device, ablate_tensor out, ablate_key key, float deviation);

    /* out[i] = x[rows[i]] along the leading axis. `rows` is i32, and `out` does not overlap `x`. */
    void (*take_rows)(ablate_device *device, ablate_tensor out, ablate_tensor x,
                      ablate_tensor rows);

    /* With x cut into as many equal parts as `out` has elements: each part's sum. */
    void (*sum)(ablate_device *device, ablate_tensor out, ablate_tensor x);

    /* Likewise each part's Euclidean norm. */
    void (*norm)(ablate_device *device, ablate_tensor out, ablate_tensor x);

    /* Each entry x of the leading axis of tensors[i] becomes x norms[i] / (|x| + epsilon), or stays
     * as it is when that divisor is 0. `tensors` and `norms` are host arrays. */
    void (*rescale)(ablate_device *device, const ablate_tensor *tensors, const float *norms,
                    int count, float epsilon);

    /* Newton-Schulz iteration, in place, on tensors [replicas][rows][the rest], with operands of at
     * least bf16 precision. X = X / (|X| + 1e-7); then `steps` times, with the coefficients a, b
     * and c: A = X X', X = a X + (b A + c A A) X. */
    void (*orthogonalize)(ablate_device *device, const ablate_tensor *tensors, int count,
                          const float coefficients[3], int steps);

    /* out = alpha a b + beta out, on matrices or on equally long stacks of them (rank 3). With
     * beta 0, `out` is not read. */
    void (*matmul)(ablate_device *device, ablate_tensor out, ablate_tensor a, ablate_tensor b,
                   unsigned transpose, float alpha, float beta, ablate_precision precision);

    /* Softmax cross-entropy of logits against targets, both [rows][classes]. losses[row] is that
     * row's, in nats; `grad`, if it has data, is the gradient of `scale` times their sum. */
    void (*cross_entropy)(ablate_device *device, ablate_tensor losses, ablate_tensor grad,
                          ablate_tensor logits, ablate_tensor targets, float scale);

    /* Revision 2. `trial->ops` may be of revision 1, so ask `family` for what follows. */

    /* In one pass over four distinct tensors:
     *     mean = beta1 mean + (1 - beta1) grads
     *     square = beta2 square + (1 - beta2) grads^2
     *     weights = (1 - decay) weights - rate mean / (sqrt(square) + epsilon) */
    void (*adam)(ablate_device *device, ablate_tensor weights, ablate_tensor mean,
                 ablate_tensor square, ablate_tensor grads, ablate_adam_rule rule);

    /* Revision 3. In one pass over three distinct tensors:
     *     velocity = momentum velocity + grads + l2 weights
     *     weights = by_weights weights + by_grads grads + by_velocity velocity */
    void (*sgd)(ablate_device *device, ablate_tensor weights, ablate_tensor velocity,
                ablate_tensor grads, ablate_sgd_rule rule);
} ablate_tensor_ops;

#endif
