/* What tricks, optimizers and models see of the trial that they are part of.
 *
 * The phases of a trial: setup (allocate), reset (per seed), steps, evaluation, destroy. Within a
 * step, callbacks only enqueue work: they neither allocate nor download. */
#ifndef ABLATE_TRIAL_H
#define ABLATE_TRIAL_H

#include <ablate/dataset.h>
#include <ablate/ops/image.h>
#include <ablate/ops/replica.h>
#include <ablate/ops/tensor.h>

/* What a parameter is for, and its layout after the leading replica axis. */
typedef enum ablate_role {
    ABLATE_ROLE_FILTERS = 1, /* [out][y][x][in] */
    ABLATE_ROLE_STEM,        /* filters that see the standardised input itself */
    ABLATE_ROLE_MATRIX,      /* [out][in] */
    ABLATE_ROLE_HEAD,        /* [classes][in] */
    ABLATE_ROLE_EMBEDDING,   /* [entries][width] */
    ABLATE_ROLE_BIAS,
    ABLATE_ROLE_GAIN,
    ABLATE_ROLE_STATISTIC, /* measured, not trained: a batch norm's running moments */
} ablate_role;

/* Parameters are fp32, with a leading axis of `trial->replicas`. */
typedef struct ablate_param {
    const char *name;
    ablate_role role;
    const char *group; /* NULL: no optimizer trains it */
    ablate_tensor value;
    ablate_tensor grad; /* no data without a group */
    int64_t offset;     /* of `value` in `trial->weights` */
    bool frozen;        /* it has stopped training, so the model may skip its gradient */
} ablate_param;

/* The examples of one step or one forward pass. With several replicas, a step's examples are cut
 * into equal runs, one for each; every replica holds the same weights in an evaluation. */
typedef struct ablate_batch {
    int32_t count;
    ablate_view *views;        /* host memory; `on_views` may edit them */
    ablate_image_batch images; /* `on_views` may reduce `height` and `width` */
    ablate_tensor inputs;      /* [count][height][width][channels]; see `on_inputs` */
    ablate_tensor targets;     /* [count][classes]; no data in evaluation */
    /* Vectors come as `inputs` [count][features], and have neither `views` nor `images`. */
    ablate_tensor unlabelled; /* as `inputs`, in a step of a model that `needs_unlabelled` */
    ablate_tensor tokens;     /* u16 [count][context + 1]; all that a batch of tokens has */
} ablate_batch;

typedef struct ablate_trial ablate_trial;

/* The host's services. A failure sticks to the trial and ends it once the callback returns. */
typedef struct ablate_host {
    /* Setup only. Memory for `shape`, which the host owns, names and zeroes before each seed. After
     * a failure the tensor has no data. This is for state, which must outlive a step. */
    ablate_tensor (*state)(ablate_trial *trial, const char *name, ablate_tensor shape);
    /* The same for values that do not outlive a step or an evaluation. They are not zeroed. */
    ablate_tensor (*scratch)(ablate_trial *trial, const char *name, ablate_tensor shape);
    /* A model's setup only. `shape` is without the replica axis. The tensors get their data when
     * that setup has returned. */
    const ablate_param *(*param)(ablate_trial *trial, const char *name, ablate_role role,
                                 const char *group, ablate_tensor shape);
    /* Outside steps: adds a metric to the trial's record. */
    void (*metric)(ablate_trial *trial, const char *name, double value);
    void (*fail)(ablate_trial *trial, const char *message);
    /* The table of an optional service, or NULL. */
    const void *(*extension)(ablate_trial *trial, const char *name, uint32_t revision);

    /* Setup only. Zeroed host memory, which the host frees, and which checkpoints keep. Addresses
     * in it must not change once the steps have begun. */
    void *(*host_state)(ablate_trial *trial, size_t bytes);
    /* Setup only. Checkpoints keep the numbers in a plugin's state, but cannot keep what it
     * allocates itself. This marks fields that a resumed trial does without, such as a captured
     * graph. A plugin with a `destroy` hook is only checkpointed if it has marked some. */
    void (*transient)(ablate_trial *trial, const void *fields, size_t bytes);
    /* Sets `frozen` for the rest of the trial: the gradient is zero, and no optimizer moves it. A
     * second call is free. */
    void (*freeze)(ablate_trial *trial, const ablate_param *param);

    /* From ABI 1.2 on. */

    /* Setup only. Names numbers on the host that change during the steps, for checkpoints to keep.
     * Once a plugin has named some, they keep nothing else of its state or its `host_state`. */
    void (*keep)(ablate_trial *trial, const char *name, void *numbers, size_t bytes);
    /* Setup only. Each point of a learning curve gets the mean of what the tensor then holds, as
     * TRICK.NAME or GROUP.NAME. */
    void (*plot)(ablate_trial *trial, const char *name, ablate_tensor values);
    /* An optimizer's setup only. A tensor that its instances on all groups share, and that is zero
     * in each step until their `before_update` hooks add to it. */
    ablate_tensor (*step_sum)(ablate_trial *trial, const char *name, ablate_tensor shape);
    /* A trick's `before_update` only. Overwrites the gradients with those of this step's batch at
     * the weights as they are now. The losses and the model's statistics stay as they are. */
    void (*backpropagate)(ablate_trial *trial);
    /* `enter_eval` only. For this evaluation, the model's running statistics become their mean over
     * so many unaugmented training batches (0: all), at the weights that are evaluated. */
    void (*renew_statistics)(ablate_trial *trial, int64_t batches);
} ablate_host;

/* Read-only for plugins. */
struct ablate_trial {
    const ablate_host *host;
    const ablate_backend *backend;
    ablate_device *device;
    const ablate_tensor_ops *ops;

    const ablate_data_shape *data;
    const ablate_images *train_images; /* NULL unless the data are images */
    int64_t train_count;
    int64_t test_count; /* the most examples that one prediction covers */

    int32_t batch_size; /* also the most examples in a forward pass */
    int32_t replicas;
    int64_t steps, steps_per_epoch;

    uint64_t seed; /* valid from reset on */
    int64_t step;  /* from 0; equals `steps` once training has ended */
    int64_t epoch;

    /* Valid once the model's setup has returned. `weights` is every parameter, statistics too, as
     * one vector with zeros in its gaps. The trained ones come first, and `grads` matches them. */
    const ablate_param *const *params;
    int32_t param_count;
    ablate_tensor weights;
    ablate_tensor grads;

    ablate_tensor losses; /* [batch_size]: each example's in this step, from `before_update` on */

    const ablate_replica_ops *replica_ops; /* NULL with one replica */
    /* For those ops: the `value` of each of `params`, and the `grad` of each that has one. */
    const ablate_tensor *param_values, *param_grads;
    int32_t param_grad_count;
};

/* out = a sum of terms: `ABLATE_COMBINE(trial, m, {momentum, m}, {1, grad})`. C only. */
#define ABLATE_COMBINE(trial, out, ...)                                                            \
    (trial)->ops->combine((trial)->device, out, (const ablate_term[]){__VA_ARGS__},                \
                          (int)(sizeof((ablate_term[]){__VA_ARGS__}) / sizeof(ablate_term)))

/* How many of this trial's steps a duration covers. */
static inline int64_t ablate_steps(const ablate_trial *trial, ablate_duration span) {
    return ablate_duration_steps(span, trial->steps_per_epoch, trial->steps);
}

/* For the setup of a plugin that works on images alone. */
static inline ablate_status ablate_need_images(const ablate_trial *trial, ablate_error *error) {
    return trial->data->kind == ABLATE_DATA_IMAGES
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "it needs a data set of images");
}

static inline void ablate_upload(const ablate_trial *trial, ablate_tensor to, const void *host) {
    trial->backend->upload(trial->device, to.data, host, ablate_tensor_bytes(to));
}

/* Waits for the device, so not within a step. */
static inline void ablate_download(const ablate_trial *trial, void *host, ablate_tensor from) {
    trial->backend->download(trial->device, host, from.data, ablate_tensor_bytes(from));
}

#endif
