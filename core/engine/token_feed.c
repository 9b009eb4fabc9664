/* Batches of tokens, which stay on disk. The data set writes each sequence straight to its place in
 * pinned memory. Step t gets numbers t * batch_size and on of the seed's order, so the feed has no
 * cursor to save. */
#include "engine/training.h"

#include "base/clock.h"
#include "base/memory.h"

#include <math.h>
#include <stddef.h>

/* The steady speed of a training on tokens: after some steps of warm-up, the rest are cut into
 * three windows, and the median counts. The host waits for the device at their ends, and nowhere
 * else. */

enum { PACE_WINDOWS = 3 };

/* It starts as `{0}`. */
typedef struct token_pace {
    double loading_s; /* the feed adds to it */
    size_t marks;     /* ends of windows passed, the warm-up's included */
    double first_mark_s, last_mark_s;
    double rates[PACE_WINDOWS];
} token_pace;

enum { WARM_UP_STEPS = 20 };

/* A short trial gives up warm-up first, and then windows. */
static int64_t window_count(const training *run) {
    return run->trial.steps < PACE_WINDOWS ? run->trial.steps : PACE_WINDOWS;
}

static int64_t step_of_mark(const training *run, size_t mark) {
    const int64_t spare = run->trial.steps - window_count(run);
    const int64_t start = spare < WARM_UP_STEPS ? spare : WARM_UP_STEPS;
    return start + (run->trial.steps - start) * (int64_t)mark / window_count(run);
}

static double median_rate(const token_pace *self, int64_t windows) {
    const double *rates = self->rates;
    if (windows < PACE_WINDOWS) {
        return rates[windows - 1];
    }
    return fmax(fmin(rates[0], rates[1]), fmin(fmax(rates[0], rates[1]), rates[2]));
}

/* Call it once before each step, and once after the last, when it records `targets_per_s` and
 * `load_time_percent`. */
static void token_pace_observe(token_pace *self, training *run) {
    const ablate_trial *trial = &run->trial;
    if (trial->step != step_of_mark(run, self->marks)) {
        return;
    }
    training_wait(run);
    const double now = training_seconds(run);
    if (self->marks == 0) {
        self->first_mark_s = now;
        self->loading_s = 0;
    } else {
        const double steps = (double)(trial->step - step_of_mark(run, self->marks - 1));
        self->rates[self->marks - 1] =
            steps * trial->batch_size * trial->data->context / (now - self->last_mark_s);
    }
    self->last_mark_s = now;
    self->marks++;
    if (trial->step == trial->steps) {
        training_record(run, ALL_VARIANTS, "targets_per_s", median_rate(self, window_count(run)));
        training_record(run, ALL_VARIANTS, "load_time_percent",
                        100 * self->loading_s / (now - self->first_mark_s));
    }
}

typedef struct token_batches {
    ablate_tensor tokens; /* u16 [batch_size][context + 1] */
    ablate_tensor scores; /* [test_count] */
    uint16_t *unpinned;   /* as `tokens`, for when the back end stages nothing */
    uint16_t **rows;      /* [batch_size] */
    token_pace *pace;     /* which checkpoints keep */
} token_batches;

/* On a GPU, a stray token would end in an illegal address that names no culprit. */
static bool fit_vocabulary(const uint16_t *tokens, int64_t count, int32_t vocabulary) {
    enum { BLOCK = 256 }; /* at -O2, only a loop of known length is vectorised */
    const uint16_t last = (uint16_t)(vocabulary - 1);
    uint16_t strays = 0;
    int64_t i = 0;
    for (; i + BLOCK <= count && !strays; i += BLOCK) {
        for (int64_t k = 0; k < BLOCK; k++) {
            strays += tokens[i + k] > last;
        }
    }
    for (; i < count && !strays; i++) {
        strays += tokens[i] > last;
    }
    return !strays;
}

/* Deals the sequences to the workers in turn, each of which has a run of rows. */
static bool gather(token_batches *self, training *run, uint16_t *host,
                   ablate_sequence_request request, int64_t workers) {
    const int64_t length = self->tokens.shape[1];
    for (int64_t i = 0; i < request.count; i++) {
        self->rows[i] = host + (i % workers * (request.count / workers) + i / workers) * length;
    }
    request.rows = self->rows;
    const plugin_instance *source = &run->dataset->host.source;
    ablate_error error = {"the data set could not read its tokens"};
    ablate_status status = source->plugin->hooks.dataset.read(source->state, &request, &error);
    const int32_t vocabulary = run->trial.data->classes;
    if (status == ABLATE_OK && !fit_vocabulary(host, request.count * length, vocabulary)) {
        status = ablate_fail(&error, ABLATE_BAD_INPUT,
                             "dataset %s has given a token outside its vocabulary, 0 to %d",
                             source->plugin->entry.name, vocabulary - 1);
    }
    training_fail(run, status, error.message);
    return run->status == ABLATE_OK;
}

static ablate_batch send(token_batches *self, training *run, ablate_sequence_request request,
                         int64_t workers) {
    const ablate_trial *trial = &run->trial;
    const ablate_backend *backend = trial->backend;
    const ablate_tensor tokens = ablate_tensor_slice(self->tokens, 0, request.count);
    const size_t bytes = ablate_tensor_bytes(tokens);
    uint16_t *pinned = backend->stage ? backend->stage(trial->device, bytes) : NULL;
    uint16_t *host = pinned ? pinned : self->unpinned;

    const double start = clock_seconds();
    const bool gathered = gather(self, run, host, request, workers);
    self->pace->loading_s += request.shuffled ? clock_seconds() - start : 0;

    const size_t piece = pinned ? bytes : MOST_UPLOAD_BYTES;
    for (size_t done = 0; gathered && done < bytes; done += piece) {
        backend->upload(trial->device, (char *)tokens.data + done, (char *)host + done,
                        bytes - done < piece ? bytes - done : piece);
    }
    return (ablate_batch){.count = (int32_t)request.count, .tokens = tokens};
}

static ablate_sequence_request batch_of_step(const training *run, int64_t step) {
    const ablate_trial *trial = &run->trial;
    return (ablate_sequence_request){.training = true,
                                     .shuffled = trial->train_count,
                                     .seed = run->job->seed,
                                     .first = step * trial->batch_size,
                                     .count = trial->batch_size};
}

static void setup(void *state, training *run) {
    token_batches *self = state;
    ablate_trial *trial = &run->trial;
    if (run->data.test.count == 0) {
        training_fail(run, ABLATE_BAD_INPUT, "the data set has no sequences to test on");
    }
    ablate_tensor tokens = ABLATE_SHAPE(trial->batch_size, trial->data->context + 1);
    tokens.dtype = ABLATE_U16;
    self->tokens = trial->host->scratch(trial, "tokens", tokens);
    self->scores = trial->host->scratch(trial, "scores", ABLATE_SHAPE(trial->test_count));
    self->pace = trial->host->host_state(trial, sizeof *self->pace);
    trial->host->keep(trial, "pace", self->pace, sizeof *self->pace);
    if (run->status == ABLATE_OK) {
        self->unpinned = memory_new(1, ablate_tensor_bytes(tokens));
        self->rows = (uint16_t **)memory_new((size_t)trial->batch_size, sizeof *self->rows);
        /* Like any other data, the first tokens are read before the clock starts. */
        (void)gather(self, run, self->unpinned, batch_of_step(run, 0), 1);
    }
}

static void destroy(void *state) {
    token_batches *self = state;
    free(self->unpinned);
    free((void *)self->rows);
}

static ablate_batch next(void *state, training *run) {
    token_batches *self = state;
    token_pace_observe(self->pace, run);
    return send(self, run, batch_of_step(run, run->trial.step), run->trial.replicas);
}

static void after_step(void *state, training *run) {
    token_batches *self = state;
    if (run->trial.step == run->trial.steps) {
        token_pace_observe(self->pace, run);
    }
}

/* All sequences have as many targets, so the mean over them is that over the targets. */
static double mean_loss(token_batches *self, training *run, const data_rows *rows) {
    ablate_trial *trial = &run->trial;
    ablate_sequence_request request = {.training = rows != &run->data.test};
    for (int64_t done = 0; done < rows->count && run->status == ABLATE_OK; done += request.count) {
        request.first = rows->first + done;
        request.count =
            rows->count - done < trial->batch_size ? rows->count - done : trial->batch_size;
        const ablate_batch batch = send(self, run, request, 1);
        TRAINING_CALL(run, &run->model, model_hooks(run)->score, trial,
                      ablate_tensor_slice(self->scores, done, request.count), &batch);
    }
    return training_sum(run, ablate_tensor_slice(self->scores, 0, rows->count)) /
           (double)rows->count;
}

/* What language modelling calls validation data is the test split, unless more is held out. */
static double evaluate(void *state, training *run) {
    const data_cut *cut = &run->data;
    const double test = mean_loss(state, run, &cut->test);
    const double held = cut->validation.count > 0 ? mean_loss(state, run, &cut->validation) : test;
    const double scored_at = clock_seconds();
    if (isfinite(test) && isfinite(held)) {
        training_record(run, run->variant, "loss", test);
        training_record(run, run->variant, "val_loss", held);
    } else {
        training_diverge(run, run->variant, "the held-out loss is not finite");
    }
    return scored_at;
}

const feed token_feed = {
    .state_size = sizeof(token_batches),
    .setup = setup,
    .destroy = destroy,
    .next = next,
    .after_step = after_step,
    .evaluate = evaluate,
};
