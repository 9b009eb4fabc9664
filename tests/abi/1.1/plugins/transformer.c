/* A causal language model of the Llama kind: RMS norms before each block, rotary positions, SwiGLU,
 * no biases, and one matrix for the embedding and the logits. A worker's loss is the mean over all
 * its targets. The sizes and the initialisation follow github.com/WangZesen/tiny-llm. */
#include <ablate/model.h>
#include <ablate/ops/transformer.h>

#include <stdlib.h>

#define NORM_EPSILON 1e-5F

typedef struct block {
    ablate_block_kind kind;
    const ablate_param *gain, *matrices[ABLATE_BLOCK_MATRICES];
    int matrix_count;
    char *packed;
    void *memo;
} block;

typedef struct transformer {
    int64_t width, depth, heads, mlp_width, microbatch;
    bool packed;
    double init_deviation, rope_base;

    const ablate_transformer_ops *ops;
    ablate_transformer_shape training, scoring; /* of the largest pass of each kind */
    block *blocks;                              /* two for each layer, then the head */
    int head;
    void *rotations, *workspace;
} transformer;

static const char *const groups[] = {"hidden", "embedding", "gains", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(transformer, width, INT), .preset = "320", .min = 2, .max = 8192,
     .help = "The width of the residual stream"},
    {ABLATE_OPTION(transformer, depth, INT), .preset = "8", .min = 1, .max = 1024,
     .help = "The number of layers"},
    {ABLATE_OPTION(transformer, heads, INT), .preset = "5", .min = 1, .max = 4096,
     .help = "The attention heads, which share the width"},
    {ABLATE_OPTION(transformer, mlp_width, INT), .preset = "0", .min = 0, .max = 65536,
     .help = "The hidden units of each MLP; 0: 8/3 of the width, rounded up to a multiple of 64"},
    {ABLATE_OPTION(transformer, init_deviation, REAL), .preset = "0.02", .min = 0, .max = 100,
     .help = "Of the first weights; divided by sqrt(2 depth) for those that write to the stream"},
    {ABLATE_OPTION(transformer, rope_base, REAL), .preset = "10000", .min = 1, .max = 1e12,
     .help = "The base of the rotary positions' wavelengths"},
    {ABLATE_OPTION(transformer, microbatch, INT), .preset = "0", .min = 0, .max = 1e9,
     .help = "The most sequences of a worker in one pass, to save memory; 0: all"},
    {ABLATE_OPTION(transformer, packed, BOOL), .preset = "true",
     .help = "Whether the workers share each pass, rather than run in turn"},
    {0},
};

static ablate_status check(const void *state, ablate_error *error) {
    const transformer *self = state;
    if (self->width % (2 * self->heads) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "width (%d) must be a multiple of twice heads (%d), since rotary "
                           "positions turn each head's values in pairs",
                           (int)self->width, (int)self->heads);
    }
    return ABLATE_OK;
}

static int32_t smaller(int64_t a, int64_t b) {
    return (int32_t)(a < b ? a : b);
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* `allocator` is the host's `state` or `scratch`. */
static void *buffer(ablate_trial *trial,
                    ablate_tensor (*allocator)(ablate_trial *, const char *, ablate_tensor),
                    const char *name, size_t bytes) {
    ablate_tensor shape = ABLATE_SHAPE((int64_t)larger(bytes, 1));
    shape.dtype = ABLATE_U8;
    return allocator(trial, name, shape).data;
}

static void add_matrix(ablate_trial *trial, block *part, int layer, const char *name, int64_t out,
                       int64_t in) {
    char full_name[48];
    (void)snprintf(full_name, sizeof full_name, "layer%d.%s", layer, name);
    part->matrices[part->matrix_count++] =
        trial->host->param(trial, full_name, ABLATE_ROLE_MATRIX, "hidden", ABLATE_SHAPE(out, in));
}

static void declare_block(transformer *self, ablate_trial *trial, int index) {
    const ablate_host *host = trial->host;
    const int64_t width = self->width;
    const int layer = index / 2 + 1;
    block *part = &self->blocks[index];
    char gain[48] = "head.gain";
    if (index == self->head) {
        part->kind = ABLATE_BLOCK_HEAD;
        part->matrices[part->matrix_count++] =
            host->param(trial, "embedding", ABLATE_ROLE_EMBEDDING, "embedding",
                        ABLATE_SHAPE(trial->data->classes, width));
    } else if (index % 2 == 0) {
        part->kind = ABLATE_BLOCK_ATTENTION;
        (void)snprintf(gain, sizeof gain, "layer%d.attention_gain", layer);
        add_matrix(trial, part, layer, "query", width, width);
        add_matrix(trial, part, layer, "key", width, width);
        add_matrix(trial, part, layer, "value", width, width);
        add_matrix(trial, part, layer, "output", width, width);
    } else {
        part->kind = ABLATE_BLOCK_MLP;
        (void)snprintf(gain, sizeof gain, "layer%d.mlp_gain", layer);
        add_matrix(trial, part, layer, "gate", self->training.mlp_width, width);
        add_matrix(trial, part, layer, "up", self->training.mlp_width, width);
        add_matrix(trial, part, layer, "down", width, self->training.mlp_width);
    }
    part->gain = host->param(trial, gain, ABLATE_ROLE_GAIN, "gains", ABLATE_SHAPE(width));
    part->packed = buffer(trial, host->scratch, "packed weights",
                          self->ops->packed_bytes(self->training, part->kind) * trial->replicas);
    part->memo = buffer(trial, host->scratch, "activations (model.microbatch makes them fewer)",
                        larger(self->ops->memo_bytes(self->training, part->kind),
                               self->ops->memo_bytes(self->scoring, part->kind)));
}

static void choose_shapes(transformer *self, const ablate_trial *trial) {
    const int32_t share = trial->batch_size / trial->replicas;
    const int64_t usual_mlp_width = (8 * self->width + 3 * 64 - 1) / (3 * 64) * 64;
    self->training = (ablate_transformer_shape){
        .replicas = self->packed ? trial->replicas : 1,
        .sequences = self->microbatch > 0 ? smaller(self->microbatch, share) : share,
        .context = trial->data->context,
        .vocabulary = trial->data->classes,
        .width = (int32_t)self->width,
        .heads = (int32_t)self->heads,
        .mlp_width = (int32_t)(self->mlp_width > 0 ? self->mlp_width : usual_mlp_width),
    };
    /* In an evaluation the first replica stands for all. */
    self->scoring = self->training;
    self->scoring.sequences *= self->scoring.replicas;
    self->scoring.replicas = 1;
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    transformer *self = state;
    if (trial->data->kind != ABLATE_DATA_TOKENS) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it needs a data set of tokens");
    }
    self->ops = trial->backend->family(trial->device, ABLATE_TRANSFORMER_OPS,
                                       ABLATE_TRANSFORMER_OPS_REVISION);
    if (!self->ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "this back end has no transformer ops");
    }
    trial->host->transient(trial, self, sizeof *self); /* nothing in it changes after this */
    choose_shapes(self, trial);
    const ablate_status status = self->ops->accept(trial->device, self->training, error);
    if (status != ABLATE_OK) {
        return status;
    }
    self->head = 2 * (int)self->depth;
    self->blocks = calloc((size_t)self->head + 1, sizeof *self->blocks);
    if (!self->blocks) {
        return ablate_fail(error, ABLATE_FAILED, "out of memory");
    }
    for (int i = 0; i <= self->head; i++) {
        declare_block(self, trial, i);
    }
    self->rotations =
        buffer(trial, trial->host->state, "rotations", self->ops->rotation_bytes(self->training));
    self->workspace =
        buffer(trial, trial->host->scratch, "a workspace (model.microbatch makes it smaller)",
               larger(self->ops->workspace_bytes(self->training),
                      self->ops->workspace_bytes(self->scoring)));
    return ABLATE_OK;
}

static void destroy(void *state) {
    free(((transformer *)state)->blocks);
}

/* The weights of one replica. */
static int64_t count_of(const ablate_param *param) {
    return ablate_tensor_count(param->value) / param->value.shape[0];
}

/* Every replica starts alike. */
static void draw(ablate_trial *trial, const ablate_param *matrix, double deviation) {
    for (int32_t replica = 0; replica < trial->replicas; replica++) {
        trial->ops->fill_normal(trial->device, ablate_tensor_at(matrix->value, replica),
                                ablate_random_key(trial->seed, matrix->name), (float)deviation);
    }
}

static void init(void *state, ablate_trial *trial) {
    const transformer *self = state;
    int64_t parameters = 0;
    for (int i = 0; i <= self->head; i++) {
        const block *part = &self->blocks[i];
        ABLATE_COMBINE(trial, part->gain->value, {1});
        parameters += count_of(part->gain);
        for (int k = 0; k < part->matrix_count; k++) {
            const bool writes_stream = i < self->head && k == part->matrix_count - 1;
            draw(trial, part->matrices[k],
                 self->init_deviation / (writes_stream ? sqrt(2.0 * (double)self->depth) : 1));
            parameters += count_of(part->matrices[k]);
        }
    }
    self->ops->fill_rotations(trial->device, self->training, self->rotations, self->rope_base);
    trial->host->metric(trial, "parameters", (double)parameters);
}

static ablate_block_param param_from(const ablate_param *param, int32_t replica) {
    return (ablate_block_param){ablate_tensor_at(param->value, replica).data,
                                ablate_tensor_at(param->grad, replica).data};
}

/* A block as the ops see it, from one replica on. */
static ablate_block block_from(const transformer *self, int index, int32_t replica) {
    const block *part = &self->blocks[index];
    ablate_block shown = {
        .size = sizeof shown,
        .kind = part->kind,
        .gain = param_from(part->gain, replica),
        .packed = part->packed + self->ops->packed_bytes(self->training, part->kind) * replica,
        .memo = part->memo,
    };
    for (int k = 0; k < part->matrix_count; k++) {
        shown.matrices[k] = param_from(part->matrices[k], replica);
    }
    return shown;
}

static void refresh(void *state, ablate_trial *trial) {
    const transformer *self = state;
    ablate_transformer_shape all = self->training;
    all.replicas = trial->replicas;
    for (int i = 0; i <= self->head; i++) {
        const ablate_block part = block_from(self, i, 0);
        self->ops->pack(trial->device, all, &part);
    }
}

static void run_pass(const transformer *self, ablate_device *device,
                     const ablate_transformer_pass *pass, int32_t replica) {
    const ablate_block head = block_from(self, self->head, replica);
    self->ops->embed(device, pass, &head);
    for (int i = 0; i < self->head; i++) {
        const ablate_block part = block_from(self, i, replica);
        self->ops->forward(device, pass, &part);
    }
    self->ops->score(device, pass, &head);
    if (!pass->training) {
        return;
    }
    for (int i = self->head - 1; i >= 0; i--) {
        const ablate_block part = block_from(self, i, replica);
        self->ops->backward(device, pass, &part);
    }
    self->ops->embed_backward(device, pass, &head);
}

/* Gives each of `replicas` its run of the batch, in as many passes as that takes. */
static void run_batch(const transformer *self, ablate_trial *trial, ablate_tensor losses,
                      const ablate_batch *batch, int32_t replicas, bool training) {
    const ablate_transformer_shape largest = training ? self->training : self->scoring;
    const int32_t share = batch->count / replicas;
    ablate_transformer_pass pass = {
        .size = sizeof pass,
        .shape = largest,
        .epsilon = NORM_EPSILON,
        .replica_stride = share,
        .training = training,
        .loss_scale = 1 / (float)share,
        .rotations = self->rotations,
        .workspace = self->workspace,
    };
    for (int32_t replica = 0; replica < replicas; replica += largest.replicas) {
        for (int32_t done = 0; done < share; done += largest.sequences) {
            const int64_t first = (int64_t)replica * share + done;
            pass.shape.sequences = smaller(largest.sequences, share - done);
            pass.tokens = ablate_tensor_at(batch->tokens, first).data;
            pass.losses = (float *)losses.data + first;
            pass.accumulate = done > 0;
            run_pass(self, trial->device, &pass, replica);
        }
    }
}

static void backpropagate(void *state, ablate_trial *trial, ablate_tensor losses,
                          const ablate_batch *batch) {
    run_batch(state, trial, losses, batch, trial->replicas, true);
}

static void score(void *state, ablate_trial *trial, ablate_tensor losses,
                  const ablate_batch *batch) {
    run_batch(state, trial, losses, batch, 1, false);
}

static const ablate_model hooks = {
    .groups = groups,
    .setup = setup,
    .init = init,
    .refresh = refresh,
    .backpropagate = backpropagate,
    .data_kinds = 1U << ABLATE_DATA_TOKENS,
    .has_replicas = true,
    .score = score,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks),
    .name = "transformer",
    .summary = "A causal language model with RMS norms, rotary positions and SwiGLU",
    .options = options,
    .state_size = sizeof(transformer),
    .check = check,
    .destroy = destroy,
};
