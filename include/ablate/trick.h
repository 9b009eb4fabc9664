/* Tricks: plugins that act on a trial through hooks. Every hook is optional. */
#ifndef ABLATE_TRICK_H
#define ABLATE_TRICK_H

#include <ablate/layer.h>

struct ablate_net;

/* The rest of a prediction: the tricks of higher priority, then the model. */
typedef struct ablate_predictor ablate_predictor;
struct ablate_predictor {
    /* logits [count][classes] for any number of views (host memory) of the examples at hand. */
    void (*predict)(const ablate_predictor *self, ablate_tensor logits, const ablate_view *views,
                    int64_t count);
};

typedef struct ablate_trick {
    /* Each hook runs for the tricks in rising priority, then by name; `leave_eval` in reverse. */
    int32_t priority;
    /* The trick has only `setup` and evaluation hooks, and leaves the weights as it found them.
     * Settings that differ in such tricks alone share one training. */
    bool prediction_only;

    /* Allocates, and refuses a model or data that the trick does not suit. */
    ablate_status (*setup)(void *state, ablate_trial *trial, ablate_error *error);
    /* For each seed, once the model has drawn its weights. */
    void (*after_init)(void *state, ablate_trial *trial);

    /* Each step, in this order. */
    void (*on_views)(void *state, ablate_trial *trial, ablate_batch *batch);
    /* Having this hook makes the host gather `batch->inputs`, which costs a pass over the batch. */
    void (*on_inputs)(void *state, ablate_trial *trial, ablate_batch *batch);
    void (*on_targets)(void *state, ablate_trial *trial, ablate_batch *batch);
    void (*before_update)(void *state, ablate_trial *trial);
    void (*after_update)(void *state, ablate_trial *trial);

    void (*after_training)(void *state, ablate_trial *trial);

    /* Around each evaluation, which may also come between steps. */
    void (*enter_eval)(void *state, ablate_trial *trial);
    void (*leave_eval)(void *state, ablate_trial *trial);
    /* Fills `logits` [count][classes], calling `next` as often as it likes. `count` is at most
     * `trial->test_count`. */
    void (*predict)(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_view *views, int64_t count, const ablate_predictor *next);

    /* The kinds of data that the trick suits, as a sum of 1 << kind. 0: all that have its hooks.
     * Only images have `on_views`; tokens have no `on_inputs`, `on_targets` or `predict` either. */
    uint32_t data_kinds;

    /* At each site that the model marks, as it describes its layers: returns x, or what new layers
     * make of it. See <ablate/net.h>. It comes before `setup`, and may run several times. */
    ablate_value (*on_site)(void *state, struct ablate_net *net, ablate_value x);
} ablate_trick;

#define ABLATE_TRICK(table) ABLATE_PLUGIN_OF(ABLATE_KIND_TRICK, table)

#endif
