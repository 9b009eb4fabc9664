/* The host's side of one training, private to the engine. It is built anew for each seed, from the
 * pool, so nothing carries over. A *variant* is one of the configurations that share it. */
#ifndef ABLATE_ENGINE_TRAINING_H
#define ABLATE_ENGINE_TRAINING_H

#include "engine/data.h"
#include "engine/engine.h"
#include "engine/feed.h"
#include "engine/inspect.h"
#include "engine/pool.h"
#include "loader/registry.h"
#include "plan/recipe.h"

/* A parameter group's learning rate over the steps: warm-up, the schedule's decay, floor. */

typedef struct rate {
    const plugin_instance *schedule;
    double start, floor;
    int64_t warmup, until; /* in steps */
    int64_t steps_per_epoch;
} rate;

rate rate_of(const recipe_group *wanted, const plugin_instance *schedule, int64_t steps_per_epoch,
             int64_t steps);

#define ALL_VARIANTS SIZE_MAX

/* A plugin at work. */
typedef struct instance {
    plugin_instance instance;
    size_t variant; /* the one that a prediction-only trick belongs to; else ALL_VARIANTS */
    const char *group;
    size_t device_bytes; /* that it has asked for */
} instance;

typedef struct group {
    ablate_group shown;
    ablate_param **params;
    instance optimizer, schedule;
    rate rate;
    int64_t freeze_step;
} group;

typedef enum training_phase {
    PHASE_MODEL_SETUP,
    PHASE_SETUP,
    PHASE_RUN,
} training_phase;

/* Some of the host's memory. */
typedef struct span {
    void *start;
    size_t bytes;
    const instance *owner; /* NULL: the engine */
    char *name;            /* with its owner's; only what `keep` has named has one */
} span;

/* A tensor from `state`, `plot` or `step_sum`. The name has its owner's in it. */
typedef struct named_tensor {
    char *name;
    ablate_tensor tensor;
    size_t variant;
} named_tensor;

typedef struct loss_log {
    ablate_tensor sums; /* [steps], of each step's losses */
    int64_t checked;    /* steps */
    double checked_at;  /* by `training_seconds` */
    bool diverged;
} loss_log;

typedef struct curves {
    json_t *columns; /* an object of them for each variant; NULL unless curves are saved */
    int64_t last_step;
    double spent_s;
} curves;

typedef struct training {
    ablate_trial trial; /* first, so that the host's services find the rest */
    const engine_job *job;
    engine_result *results; /* one for each variant */
    strings *metric_names;  /* owns those that plugins give */
    pool *pool;

    training_phase phase;
    const instance *active; /* whose callback is running, if any */
    size_t variant;         /* the one being set up or evaluated; else ALL_VARIANTS */
    ablate_status status;
    ablate_error error;

    double started_at; /* by `clock_seconds` */
    double paused_s;   /* since then, on what is not training */

    const device_data *dataset;
    data_cut data;
    const feed *feed;
    void *feed_state;
    curves curves;
    struct checkpointer *checkpointer; /* NULL without checkpoints */
    instance model;
    struct described *described; /* NULL unless the model describes its layers */
    group *groups;
    size_t group_count;
    instance *tricks; /* in the order of their hooks */
    size_t trick_count;
    ablate_param **params;
    size_t param_count;
    ablate_tensor *param_values, *param_grads;
    struct {
        ablate_tensor matrix;
        ablate_tensor apart; /* the weights as trained, during an evaluation */
    } replicas;
    named_tensor *states; /* zeroed before the seed */
    size_t state_count;
    named_tensor *plots, *step_sums;
    size_t plot_count, step_sum_count;
    span *host_states, *transients, *kept;
    size_t host_state_count, transient_count, kept_count;

    const ablate_batch *batch; /* this step's, during the tricks' `before_update` */
    int64_t batches_to_renew;  /* in this evaluation */
    /* Copies, which get their memory when they are first needed. */
    struct {
        ablate_tensor frozen, statistics, losses, targets;
    } spare;

    loss_log losses;
    ablate_tensor logits; /* [test_count][classes] */
} training;

static inline const ablate_trick *trick_hooks(const instance *trick) {
    return &trick->instance.plugin->hooks.trick;
}

static inline const ablate_optimizer *optimizer_hooks(const group *self) {
    return &self->optimizer.instance.plugin->hooks.optimizer;
}

/* described.c */
extern const ablate_model described_hooks;
void described_free(training *self);

static inline const ablate_model *model_hooks(const training *self) {
    const ablate_model *own = &self->model.instance.plugin->hooks.model;
    return own->describe ? &described_hooks : own;
}

/* Whether a trick belongs to the variant at hand. */
static inline bool training_includes(const training *self, const instance *trick) {
    return trick->variant == ALL_VARIANTS || trick->variant == self->variant;
}

/* Calls `hook(state, trial, ...)` of an instance, unless it has no such hook or the training has
 * failed. The arguments start with the trial. */
#define TRAINING_CALL(self, callee, hook, ...)                                                     \
    do {                                                                                           \
        if ((hook) && (self)->status == ABLATE_OK) {                                               \
            const instance *caller = (self)->active;                                               \
            (self)->active = (callee);                                                             \
            (hook)((callee)->instance.state, __VA_ARGS__);                                         \
            (self)->active = caller;                                                               \
        }                                                                                          \
    } while (0)

typedef void (*group_hook)(void *state, ablate_trial *trial, const ablate_group *group);

/* The same for an optimizer, which is idle if its group is empty. */
static inline void group_call(training *self, const group *callee, group_hook hook) {
    if (callee->shown.param_count > 0) {
        TRAINING_CALL(self, &callee->optimizer, hook, &self->trial, &callee->shown);
    }
}

/* training.c */
/* The training clock, which stands still for curves and checkpoints, and which a resumed
 * trial carries on. It does not wait for the device. */
double training_seconds(const training *run);
/* Both wait for the device: a copy on the host, for the caller to free, and the sum in doubles. */
float *training_fetch(const training *self, ablate_tensor values);
double training_sum(const training *self, ablate_tensor values);
/* Device memory for as long as the training. After a failure the tensor has no data. */
ablate_tensor training_allocate(training *self, const char *name, ablate_tensor shape);
/* Allocates `*spare` at the first call. Returns false if the training has failed. */
bool training_reserve(training *self, ablate_tensor *spare, const char *name, ablate_tensor shape);
/* "optimizer sgd of group head", or "host" for NULL; for the caller to free. */
char *instance_name(const instance *self);
/* Keeps the first failure, under the name of the active plugin. ABLATE_OK changes nothing. */
void training_fail(training *self, ablate_status status, const char *message);
/* Adds or replaces a metric of one variant, or of all. `name` is not copied. */
void training_record(training *self, size_t variant, const char *name, double value);
/* Marks one variant, or all, as diverged. */
void training_diverge(const training *self, size_t variant, const char *cause);
#define TRICK_HOOK(name) offsetof(ablate_trick, name)
void training_hooks(training *self, size_t hook_offset);
/* Calls every trick's `on_views`, say: `training_batch_hooks(run, TRICK_HOOK(on_views), batch)`. */
void training_batch_hooks(training *self, size_t hook_offset, ablate_batch *batch);

/* curve.c. Unless curves are saved, these do nothing. Call the second after each step, and the
 * third once the results are complete, or the training has failed. */
void curves_begin(training *self);
void curves_observe(training *self);
void curves_end(training *self);
/* The points so far, for a checkpoint, as a new value; and back. */
json_t *curves_export(const training *self);
void curves_import(training *self, const json_t *exported);

/* checkpoint.c. Unless the job has a checkpoint, these do nothing. Call the first once the weights
 * are drawn, and the second after each step. */
void checkpoints_begin(training *self);
void checkpoints_observe(training *self);
void checkpoints_end(training *self);

/* save.c: what the job asks for of the variant being evaluated. `held_logits` may be NULL. */
void training_save_weights(training *self);
void training_save_predictions(training *self, const float *test_logits, const float *held_logits);

/* host.c */
const ablate_host *training_host(void);

/* params.c */
const ablate_param *params_declare(training *self, const char *name, ablate_role role,
                                   const char *group_name, ablate_tensor shape);
/* Gives the declared parameters their memory, and shows them to the trial and the groups. */
void params_place(training *self);
void params_free(training *self);

/* frozen.c: a frozen parameter has no gradient, and no optimizer moves it. */
bool group_is_frozen(const group *self);
/* After a backward pass, as a model need not skip them. */
void frozen_zero_grads(training *self);
/* Around the group's update. */
void frozen_set_aside(training *self, const group *updated);
void frozen_restore(const training *self, const group *updated);

/* statistics.c. Before an evaluation: runs the model's `calibrate`, or else does what
 * `renew_statistics` has asked for. */
void statistics_measure(training *self);
/* Around passes that must leave no trace in the parameters that no optimizer trains. */
void statistics_set_aside(training *self);
void statistics_restore(const training *self);

/* replicas.c */
void replicas_setup(training *self);
/* Gives every replica the first one's weights, or the mean. */
void replicas_equalize(training *self);
void replicas_average(training *self);
/* Around an evaluation. */
void replicas_set_aside(const training *self);
void replicas_restore(const training *self);

/* setup.c. The fields up to `pool` are given; `recipes` has one for each of the job's
 * configurations. Failures are left in `status`, here and below. */
void training_setup(training *self, const device_data *data, const recipe *recipes);
void training_free(training *self);

/* steps.c. Takes a training from its first weights to its last. */
void training_run(training *self);
/* Its start alone: the first weights, and all other state of the seed. */
void training_reset(training *self);
/* The host's `backpropagate`. */
void training_repeat_pass(training *self);

/* losses.c. Call the first after each step; the others wait for the device. */
void losses_observe(training *self);
/* Marks all variants as diverged if a loss so far is not finite. */
void losses_check(training *self);
/* An example's, over the steps from `first` up to now. */
double losses_mean(const training *self, int64_t first);
/* Records train_loss, unless the training has diverged. */
void losses_record(training *self);

/* evaluate.c. Records a variant's scores, or marks it as diverged. Returns the seconds that it
 * took to bring the predictions to the host. */
double training_evaluate(training *self, size_t variant);

/* unnamed_state.c: the host memory of plugins that name none of it with `keep`, as those of ABI 1.0
 * and 1.1 cannot: their states, and what `host_state` gave them.
 *
 * It has addresses in it, which differ from process to process. So a checkpoint holds only how it
 * has changed since the weights were drawn, and nothing where it has not. */

typedef struct unnamed_region {
    span memory;
    size_t number; /* 0: the plugin's state; from 1: each of its `host_state` */
    unsigned char *at_first;
} unnamed_region;

typedef struct unnamed_state {
    const training *run;
    unnamed_region *regions;
    size_t count;
} unnamed_state;

/* Takes note of how it all stands now. Tricks that only predict are left out. */
unnamed_state unnamed_state_watch(const training *run);
void unnamed_state_free(unnamed_state *self);

/* Fails, and names the plugin, if one holds something that a checkpoint would miss. */
ablate_status unnamed_state_check(const unnamed_state *self, ablate_error *error);

/* The exclusive or with how it stood, for the caller to free; NULL if nothing has changed. */
unsigned char *unnamed_state_change(const unnamed_state *self, const unnamed_region *region);
void unnamed_state_apply(const unnamed_region *region, const unsigned char *change);

#endif
