/* The table of `ablate check --gradients`. */
#include "inspect/subject.h"

#include "base/memory.h"
#include "net/gradient_check.h"

/* Few examples make the check quick, and leave few ReLUs and maxima near their kinks. */
enum { IMAGES = 4, VECTORS = 8, SEQUENCES = 2, MOST_CONTEXT = 16 };
enum { POINTS = 3 };
#define ALLOWED_ERROR 0.1
#define SMALL_ERROR 0.02

typedef struct checker {
    struct training *run;
    ablate_trial *trial;
    ablate_batch batch;
    double loss_scale, loss;
    grid *table;
    int wrong, unmeasured;
} checker;

static float *fetch(const ablate_trial *trial, ablate_tensor values) {
    float *host = memory_new((size_t)ablate_tensor_count(values), sizeof *host);
    ablate_download(trial, host, values);
    return host;
}

static double total_loss(void *context) {
    const checker *self = context;
    training_backpropagate(self->run, &self->batch);
    AUTO_FREE float *losses = fetch(self->trial, self->trial->losses);
    double sum = 0;
    for (int32_t i = 0; i < self->batch.count; i++) {
        sum += losses[i];
    }
    return self->loss_scale * sum;
}

/* Weights that start at zero would hide every gradient before them. */
static void shake(const ablate_trial *trial, const ablate_param *param, uint64_t point) {
    const int64_t count = ablate_tensor_count(param->value);
    const ablate_key key = ablate_random_key(1 + point, param->name);
    AUTO_FREE float *values = fetch(trial, param->value);
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += (double)values[i] * values[i];
    }
    const double fan_in = (double)count / (double)(param->value.shape[0] * param->value.shape[1]);
    const double size = squares > 0 ? sqrt(squares / (double)count) : 1 / sqrt(fan_in);
    for (int64_t i = 0; i < count; i++) {
        values[i] += (float)(0.3 * size * ablate_random_normal(key, (uint64_t)i));
    }
    ablate_upload(trial, param->value, values);
}

static gradient_verdict judge(checker *self, const ablate_param *param, const float *grads) {
    return gradient_check(self->trial, param, grads + param->offset, (objective){total_loss, self},
                          SMALL_ERROR);
}

/* A model that does not describe its layers may sum its losses or average them. */
static void choose_scale(checker *self, const network_program *program, const float *grads) {
    const ablate_trial *trial = self->trial;
    const double mean = (double)trial->replicas / trial->batch_size;
    if (program) {
        self->loss_scale = program->source->summed_loss ? 1 : mean;
        return;
    }
    int32_t last = trial->param_count - 1;
    while (!trial->params[last]->group) {
        last--;
    }
    self->loss_scale = 1;
    const double summed_error = judge(self, trial->params[last], grads).error;
    self->loss_scale = mean;
    self->loss_scale = judge(self, trial->params[last], grads).error < summed_error ? mean : 1;
}

/* A faint gradient shows only over long steps, which cross many kinks. */
static bool fails(const checker *self, gradient_verdict verdict) {
    const bool is_faint = verdict.norm < 1e-3 * self->loss;
    return !(verdict.error <= (is_faint ? 3 : 1) * ALLOWED_ERROR);
}

static void add_verdict(checker *self, const ablate_param *param, gradient_verdict verdict) {
    grid *table = self->table;
    const bool is_wrong = fails(self, verdict);
    const bool is_unmeasured =
        !is_wrong && (verdict.is_lost_in_rounding || verdict.error > ALLOWED_ERROR);
    grid_name(table, param->name);
    grid_number(table, verdict.norm, "%.3g", verdict.norm);
    if (isnan(verdict.slope)) {
        grid_blank(table);
    } else {
        grid_number(table, verdict.slope, "%.4f", verdict.slope);
    }
    grid_number(table, verdict.error, "%.4f", verdict.error);
    grid_text(table, "%s", is_wrong ? "WRONG" : (const char *[]){"ok", "too small"}[is_unmeasured]);
    self->wrong += is_wrong;
    self->unmeasured += is_unmeasured;
}

/* Moves to new weights, and returns the gradients there. */
static float *take_gradients(checker *self, network_program *program, uint64_t point) {
    const ablate_trial *trial = self->trial;
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (trial->params[i]->group) {
            shake(trial, trial->params[i], point);
        }
    }
    if (program) {
        program->fp8_steps = 0; /* rounding has no slope */
        program->skips_backward = false;
    }
    total_loss(self);
    float *grads = fetch(trial, trial->grads);
    if (program) {
        program->skips_backward = true;
    }
    return grads;
}

typedef struct tally {
    gradient_verdict latest;
    int passed, failed;
} tally;

/* A kink that lies too near spoils the test at one point, and a wrong gradient at most of them. So
 * a parameter that fails at first is judged by the majority of three. */
static bool is_open(tally votes) {
    return votes.failed ? votes.failed < 2 && votes.passed < 2 : votes.passed == 0;
}

static void check_all(struct training *run, void *context) {
    checker *self = context;
    ablate_trial *trial = self->trial = inspect_trial(run);
    network_program *program = inspect_program(run);
    AUTO_FREE tally *votes = memory_new((size_t)trial->param_count, sizeof *votes);
    self->run = run;
    self->batch = training_next_batch(run);
    bool any_open = true;
    for (uint64_t point = 0; point < POINTS && any_open; point++) {
        AUTO_FREE float *grads = take_gradients(self, program, point);
        if (point == 0) {
            choose_scale(self, program, grads);
        }
        self->loss = total_loss(self);
        any_open = false;
        for (int32_t i = 0; i < trial->param_count && !inspect_has_failed(run); i++) {
            if (trial->params[i]->group && !trial->params[i]->frozen && is_open(votes[i])) {
                votes[i].latest = judge(self, trial->params[i], grads);
                ++*(fails(self, votes[i].latest) ? &votes[i].failed : &votes[i].passed);
                any_open = any_open || is_open(votes[i]);
            }
        }
    }
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (votes[i].passed || votes[i].failed) {
            add_verdict(self, trial->params[i], votes[i].latest);
        }
    }
}

static void shrink(subject *self) {
    static const int64_t examples[] = {[ABLATE_DATA_IMAGES] = IMAGES,
                                       [ABLATE_DATA_VECTORS] = VECTORS,
                                       [ABLATE_DATA_TOKENS] = SEQUENCES};
    self->batch_size = self->workers * examples[self->data.kind];
    self->data.context = self->data.context < MOST_CONTEXT ? self->data.context : MOST_CONTEXT;
}

static grid *new_table(const subject *self) {
    grid *table = grid_headed(self->model->entry.name, "parameter,>gradient,>slope,>error,verdict");
    grid_note(table,
              "Finite differences on the CPU, near the first weights, on %d random examples.",
              (int)self->batch_size);
    grid_note(table, "The slope is the loss's along the gradient, over the gradient's norm, and "
                     "should be 1.");
    grid_note(table,
              "The error is a share of that norm. ReLUs and maxima cause some; %.1f is allowed.",
              ALLOWED_ERROR);
    return table;
}

ablate_status subject_check_gradients(grid **table, subject *self, ablate_error *error) {
    if (self->model->hooks.model.needs_unlabelled) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "model %s reports no loss for its unlabelled examples, so its gradients "
                           "cannot be checked",
                           self->model->entry.name);
    }
    shrink(self);
    checker check = {.table = new_table(self)};
    AUTO_POINTER(engine) *trainer = NULL;
    ablate_status status = engine_open(&trainer, self->plugins, &(device_spec){"cpu"}, NULL, error);
    status = status ? status : subject_inspect(self, trainer, check_all, &check, error);

    if (status != ABLATE_OK) {
        grid_free(check.table);
        return status;
    }
    if (check.unmeasured) {
        grid_note(check.table,
                  "Too small: the loss moves by little more than its rounding, as it does "
                  "for a bias before a batch norm.");
    }
    *table = check.table;
    return check.wrong ? ablate_fail(error, ABLATE_FAILED, "%d parameters have wrong gradients",
                                     check.wrong)
                       : ABLATE_OK;
}
