/* The "ladder" family: the passes of a Ladder network, cut at its matrix products.
 *
 *   encoder:  z = N(W h_below) + noise,  h = max(0, z + shift);  at the top  h = gain (z + shift)
 *   decoder:  r = G(N(V r_above), z);  at the top  r = G(N(softmax(h)), z)
 *
 * N(a) = (a - mean) / sqrt(variance + ABLATE_LADDER_EPSILON), for each unit over the rows of one
 * stream. G is a network of its own for each unit, with f(t) = max(t, ABLATE_LADDER_LEAK t):
 *
 *   a_j = f(p_0j v + p_1j z + p_2j v z + b_j),  c_j = f(q_0j a_0 + q_1j a_1 + e_j),  j = 0, 1
 *   G(v, z) = w_0 c_0 + w_1 c_1 + k
 *
 * Activations lie unit by unit, so that every statistic is a sum over adjacent values. A "sheet"
 * is [padded units][streams][padded rows]. The encoder's have `streams` streams, the labelled one
 * first; the decoder's have only the unlabelled one. A `float *` sheet is fp32, and its padding
 * has no meaning. A `void *` sheet is an operand of products: bf16 if `precision` is, else fp32,
 * and zero in its padding. No buffer needs initialising. Every op overwrites its outputs, and
 * skips a parameter's gradient that is NULL. */
#ifndef ABLATE_OPS_LADDER_H
#define ABLATE_OPS_LADDER_H

#include <ablate/ops/tensor.h>

#define ABLATE_LADDER_OPS "ladder"
#define ABLATE_LADDER_OPS_REVISION 1

#define ABLATE_LADDER_EPSILON 1e-10F
#define ABLATE_LADDER_LEAK 0.1F

enum { ABLATE_LADDER_LABELLED, ABLATE_LADDER_UNLABELLED, ABLATE_LADDER_STREAMS };

/* A combinator's parameters. */
enum {
    ABLATE_LADDER_P = 0, /* where p[3][2] starts among its weights */
    ABLATE_LADDER_Q = 6,
    ABLATE_LADDER_W = 10,
    ABLATE_LADDER_WEIGHTS = 12,
    ABLATE_LADDER_B = 0, /* among its biases */
    ABLATE_LADDER_E = 2,
    ABLATE_LADDER_K = 4,
    ABLATE_LADDER_BIASES = 5,
};

ABLATE_ANYWHERE static inline int32_t ablate_ladder_padded(int32_t side) {
    return (side + 31) / 32 * 32;
}

/* The noise of rows 4 quad to 4 quad + 3. Each half of these bits, the low one first, gives two
 * rows by Box and Muller's method: with u = (its high 16 bits + 1/2) / 2^16 and t the same of its
 * low 16, sqrt(-2 log u) times the cosine, and then the sine, of 2 pi (t - 1/2). */
ABLATE_ANYWHERE static inline uint64_t ablate_ladder_noise_bits(ablate_key key, uint64_t depth,
                                                                uint64_t unit, uint64_t stream,
                                                                uint64_t quad) {
    const uint64_t counter = depth << 56U | unit << 31U | stream << 30U | quad;
    return ablate_random_mix(key + counter * 0x9e3779b97f4a7c15ULL);
}

/* What all ops of one pass through the network share. */
typedef struct ablate_ladder_pass {
    uint32_t size; /* sizeof(ablate_ladder_pass) */
    int32_t rows;
    int32_t streams;            /* 2 in training, 1 in evaluation */
    ablate_precision precision; /* one that the op `precision` has returned */
    float input_scale;
    float noise;          /* its deviation */
    float reconstruction; /* the weight of the mean squared error of the inputs' estimate */
    ablate_key *key;      /* of the noise; on the device, so that a recorded pass can be replayed */
    float *clean;         /* decoder's sheet: the scaled unlabelled inputs, without noise */
    float *residual;      /* decoder's sheet: their estimate, less them */
} ablate_ladder_pass;

/* Fixed. What the forward pass measures for one unit. A scale is 1 / sqrt(variance + epsilon). */
typedef struct ablate_ladder_moments {
    float encoder_scale[ABLATE_LADDER_STREAMS];
    float decoder_mean, decoder_scale;
} ablate_ladder_moments;

typedef struct ablate_ladder_level {
    uint32_t size; /* sizeof(ablate_ladder_level) */
    int32_t depth; /* 0 for the inputs */
    int32_t units;

    const float *shift;   /* [units] */
    const float *gain;    /* [units] at the top; NULL elsewhere */
    const float *weights; /* [units][ABLATE_LADDER_WEIGHTS] */
    const float *biases;  /* [units][ABLATE_LADDER_BIASES] */
    float *shift_grad, *gain_grad, *weights_grad, *biases_grad;
    float *calibration;             /* [units][2]: the mean and unbiased variance of W h_below */
    ablate_ladder_moments *moments; /* [units] */

    /* The encoder's sheets. */
    float *noisy;       /* W h_below, which becomes z */
    void *hidden;       /* h; not at the top */
    float *hidden_grad; /* of h */
    void *product_grad; /* of W h_below */

    /* The decoder's sheets. */
    float *signal;        /* V r_above, or the softmax */
    void *estimate;       /* r - G(0, 0) */
    float *estimate_grad; /* of r */
    void *signal_grad;    /* at the top no product reads it, and it is always fp32 */
    float *lateral_grad;  /* of z, through G */
} ablate_ladder_level;

/* Fixed. */
typedef struct ablate_ladder_matrix {
    int32_t outputs, inputs;
    const float *weights; /* [outputs][inputs] */
    float *grad;
    void *packed; /* the back end's own: room for 2 x padded outputs x padded inputs floats */
} ablate_ladder_matrix;

/* An op on one level. */
typedef void ablate_ladder_op(ablate_device *device, const ablate_ladder_pass *pass,
                              const ablate_ladder_level *level);

typedef struct ablate_ladder_ops {
    /* `wanted`, or the nearest finer precision that the device has. */
    ablate_precision (*precision)(ablate_device *device, ablate_precision wanted);

    /* weights -> packed. `matrices` is a host array. */
    void (*pack)(ablate_device *device, ablate_precision precision,
                 const ablate_ladder_matrix *matrices, int count);

    /* out = matrix in, or with `transposed` matrix' in, on sheets of so many streams. */
    void (*multiply)(ablate_device *device, const ablate_ladder_pass *pass, float *out,
                     const ablate_ladder_matrix *matrix, bool transposed, const void *in,
                     int32_t streams);
    /* grad = out_grad in'. If `deferred` it may run beside later ops, which until `join` must leave
     * its three buffers alone. */
    void (*matrix_backward)(ablate_device *device, const ablate_ladder_pass *pass,
                            const ablate_ladder_matrix *matrix, const void *out_grad,
                            const void *in, int32_t streams, bool deferred);
    void (*join)(ablate_device *device);

    /* Starts a pass: inputs[stream] [rows][units] -> noisy and hidden of level 0, both input_scale
     * times the input plus noise; with two streams also pass->clean; `key` -> pass->key. */
    void (*load)(ablate_device *device, const ablate_ladder_pass *pass,
                 const ablate_ladder_level *bottom, const float *const *inputs, ablate_key key);
    /* noisy, shift -> noisy, hidden, the encoder's moments. */
    ablate_ladder_op *encode;
    /* noisy, shift and gain of the top -> its signal. */
    ablate_ladder_op *softmax;
    /* signal, noisy, weights, biases -> estimate, the decoder's moments. The next N undoes a unit's
     * constant, which would swamp the rest of a rounded operand, so G(0, 0) is left out. */
    ablate_ladder_op *decode;
    /* Both passes of level 0: r - pass->clean -> pass->residual, and then as `decode_backward` for
     * pass->reconstruction times its mean square. It needs no estimate or lateral_grad. */
    ablate_ladder_op *reconstruct;
    /* estimate_grad, and what `decode` had and measured -> signal_grad, lateral_grad, weights_grad,
     * biases_grad. */
    ablate_ladder_op *decode_backward;
    /* The top's signal and signal_grad, and targets [rows][units] -> its hidden_grad, for the mean
     * of `losses` [rows]. A row's is the cross-entropy of the labelled h, plus pass->reconstruction
     * times the mean square of the `features` residuals of the unlabelled row of that number. */
    void (*classify)(ablate_device *device, const ablate_ladder_pass *pass,
                     const ablate_ladder_level *top, int32_t features, float *losses,
                     const float *targets);
    /* hidden_grad, lateral_grad, and what `encode` left -> product_grad, shift_grad, gain_grad. */
    ablate_ladder_op *encode_backward;

    /* `encode` for one stream without noise, and without moments. With a `share` of 0 it takes its
     * statistics from `calibration`. Otherwise it takes the batch's, of at least two rows, and
     * moves `calibration` by that share of the way towards them; a share of 1 does not read it. */
    void (*infer)(ablate_device *device, const ablate_ladder_pass *pass,
                  const ablate_ladder_level *level, float share);
    /* noisy, shift and gain of the top, after `infer` -> h as logits [rows][units]. */
    void (*read_out)(ablate_device *device, const ablate_ladder_pass *pass,
                     const ablate_ladder_level *top, float *logits);
} ablate_ladder_ops;

#endif
