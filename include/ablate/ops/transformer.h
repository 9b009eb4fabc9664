/* The "transformer" family: the passes of a causal language model, a block at a time.
 *
 * A pass embeds its tokens into a stream x of a row for each, and sends that through blocks. Each
 * block reads z = gain x / sqrt(mean(x^2) + epsilon):
 *
 *   attention:  x += output attend(query z, key z, value z), causal, with rotary positions, and
 *               with scores scaled by 1 / sqrt(width / heads)
 *   mlp:        x += down (silu(gate z) * up z)
 *   head:       logits = embedding z, and their cross-entropy with the next token
 *
 * The head turns the stream into its gradient, which goes back through the blocks.
 *
 * The `void *` buffers have a layout and precision of the back end's choice. The caller allocates
 * them, by `workspace_bytes` and its siblings, and need not initialise them. A buffer also serves
 * any smaller number of sequences. The `float *` are fp32 on the device. */
#ifndef ABLATE_OPS_TRANSFORMER_H
#define ABLATE_OPS_TRANSFORMER_H

#include <ablate/backend.h>

#define ABLATE_TRANSFORMER_OPS "transformer"
#define ABLATE_TRANSFORMER_OPS_REVISION 1

/* Fixed. */
typedef struct ablate_transformer_shape {
    int32_t replicas;  /* each has its own weights and sequences */
    int32_t sequences; /* of each replica */
    int32_t context, vocabulary;
    int32_t width, heads; /* width / heads is whole and even */
    int32_t mlp_width;
    int32_t logit_rows; /* the most tokens whose logits are held at once; 0: the back end chooses */
} ablate_transformer_shape;

/* Each kind's matrices, in their order. */
typedef enum ablate_block_kind {
    ABLATE_BLOCK_ATTENTION = 0, /* query, key, value, output: [width][width] */
    ABLATE_BLOCK_MLP,           /* gate, up: [mlp_width][width]; down: [width][mlp_width] */
    ABLATE_BLOCK_HEAD,          /* embedding: [vocabulary][width] */
} ablate_block_kind;

enum { ABLATE_BLOCK_MATRICES = 4 };

/* Fixed. Both have a leading axis of replicas. */
typedef struct ablate_block_param {
    const float *value;
    float *grad;
} ablate_block_param;

typedef struct ablate_block {
    uint32_t size; /* sizeof(ablate_block) */
    ablate_block_kind kind;
    ablate_block_param gain; /* [width] */
    ablate_block_param matrices[ABLATE_BLOCK_MATRICES];
    void *packed; /* the back end's copy of the weights: `packed_bytes` for each replica in turn */
    void *memo;   /* what `forward` leaves for one `backward` */
} ablate_block;

typedef struct ablate_transformer_pass {
    uint32_t size; /* sizeof(ablate_transformer_pass) */
    ablate_transformer_shape shape;
    float epsilon;

    const uint16_t *tokens; /* [sequence][context + 1], each below the vocabulary's size */
    float *losses;          /* [sequence]: the mean over its targets, in nats */
    int32_t replica_stride; /* in both, the sequences from one replica's first to the next one's */

    bool training;    /* whether gradients are wanted */
    float loss_scale; /* they are those of this times the sum of a replica's losses */
    bool accumulate;  /* they are added to what `grad` holds, which is otherwise not read */

    const void *rotations;
    void *workspace; /* holds the stream from op to op */
} ablate_transformer_pass;

typedef struct ablate_transformer_ops {
    /* ABLATE_BAD_INPUT if this device cannot run the shape. No other op may then be called. */
    ablate_status (*accept)(ablate_device *device, ablate_transformer_shape shape,
                            ablate_error *error);

    size_t (*workspace_bytes)(ablate_transformer_shape shape);
    size_t (*rotation_bytes)(ablate_transformer_shape shape);
    size_t (*packed_bytes)(ablate_transformer_shape shape, ablate_block_kind kind);
    size_t (*memo_bytes)(ablate_transformer_shape shape, ablate_block_kind kind);

    /* With h half a head's width, the pair (j, j + h) of a query or key turns by the angle
     * position base^(-j / h). Not within a step. */
    void (*fill_rotations)(ablate_device *device, ablate_transformer_shape shape, void *rotations,
                           double base);

    /* Renews `packed`, which the other ops may read in place of the weights. */
    void (*pack)(ablate_device *device, ablate_transformer_shape shape, const ablate_block *block);

    /* Starts the stream with rows of the head's embedding. */
    void (*embed)(ablate_device *device, const ablate_transformer_pass *pass,
                  const ablate_block *head);
    /* Through an attention or mlp block. */
    void (*forward)(ablate_device *device, const ablate_transformer_pass *pass,
                    const ablate_block *block);
    /* The losses; in training also the gradients of the head and of the stream. */
    void (*score)(ablate_device *device, const ablate_transformer_pass *pass,
                  const ablate_block *head);
    /* The block's gradients, and that of the stream before it. */
    void (*backward)(ablate_device *device, const ablate_transformer_pass *pass,
                     const ablate_block *block);
    /* Adds to the embedding's gradient, which `score` has begun, and ends the pass. */
    void (*embed_backward)(ablate_device *device, const ablate_transformer_pass *pass,
                           const ablate_block *head);

    /* out [replica][sequence][context][width] = the stream. `gradient` says whether `score` has
     * turned it into that. */
    void (*export_stream)(ablate_device *device, const ablate_transformer_pass *pass, float *out,
                          bool gradient);
} ablate_transformer_ops;

#endif
