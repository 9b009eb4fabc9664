/* Decentralised training: in each step, packed workers average their weights with their peers.
 * Lian et al., "Can Decentralized Algorithms Outperform Centralized Algorithms?", arXiv 1705.09056;
 * one peer at a time as in Ying et al., "Exponential Graph is Provably Efficient for Decentralized
 * Deep Training", arXiv 2110.13363. Gradients are taken before the mixing, and an optimizer's
 * moments never mix. With one worker it does nothing. */
#include <ablate/trick.h>

typedef enum topology { COMPLETE, RING, EXPONENTIAL, PAIRS, HYPERCUBE } topology;
typedef enum order { ADAPT_WHILE_COMBINE, ADAPT_THEN_COMBINE } order;

typedef struct mixing {
    int topology, order;
    float *matrix; /* [replicas][replicas] */
    ablate_tensor device_matrix;
} mixing;

static const char *const topologies[] = {
    [COMPLETE] = "complete", [RING] = "ring",           [EXPONENTIAL] = "exponential",
    [PAIRS] = "ring_pairs",  [HYPERCUBE] = "hypercube", NULL};
static const char *const orders[] = {
    [ADAPT_WHILE_COMBINE] = "awc", [ADAPT_THEN_COMBINE] = "atc", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(mixing, topology, CHOICE), .preset = "complete", .choices = topologies,
     .help = "Whom a worker averages with: all, or else one peer that changes with the step"},
    {ABLATE_OPTION(mixing, order, CHOICE), .preset = "awc", .choices = orders,
     .help = "awc mixes before the optimizer's update, and atc after it"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    mixing *self = state;
    const int32_t count = trial->replicas;
    if (self->topology == PAIRS && count > 1 && count % 2 != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "ring_pairs needs an even train.workers, not %d; ring takes any", count);
    }
    if (self->topology == HYPERCUBE && (count & (count - 1)) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "hypercube needs a power of 2 as train.workers, not %d; exponential "
                           "takes any",
                           count);
    }
    self->device_matrix = trial->host->scratch(trial, "matrix", ABLATE_SHAPE(count, count));
    self->matrix = trial->host->host_state(trial, ablate_tensor_bytes(self->device_matrix));
    trial->host->transient(trial, self->matrix, ablate_tensor_bytes(self->device_matrix));
    return ABLATE_OK;
}

/* 1, 2, 4 and so on, while that is below `count`; and then again. */
static int32_t hop(int32_t count, int64_t step) {
    int32_t rounds = 1;
    while (1 << rounds < count) {
        rounds++;
    }
    return 1 << (step % rounds);
}

static int32_t peer_of(topology graph, int32_t worker, int32_t count, int64_t step) {
    switch (graph) {
    case RING:
        return (worker + (step % 2 == 0 ? count - 1 : 1)) % count;
    case PAIRS:
        return (worker + ((worker + step) % 2 == 0 ? 1 : count - 1)) % count;
    case HYPERCUBE:
        return worker ^ hop(count, step);
    default:
        return (worker + count - hop(count, step)) % count;
    }
}

static void mix(const mixing *self, const ablate_trial *trial, order now) {
    const int32_t count = trial->replicas;
    if (count == 1 || self->order != (int)now) {
        return;
    }
    float *entry = self->matrix;
    for (int32_t worker = 0; worker < count; worker++) {
        const int32_t peer = peer_of((topology)self->topology, worker, count, trial->step);
        for (int32_t other = 0; other < count; other++) {
            const float paired = other == worker || other == peer ? 0.5F : 0;
            *entry++ = self->topology == COMPLETE ? 1 / (float)count : paired;
        }
    }
    ablate_upload(trial, self->device_matrix, self->matrix);
    trial->replica_ops->mix(trial->device, trial->param_values, trial->param_count,
                            self->device_matrix);
}

static void before_update(void *state, ablate_trial *trial) {
    mix(state, trial, ADAPT_WHILE_COMBINE);
}

static void after_update(void *state, ablate_trial *trial) {
    mix(state, trial, ADAPT_THEN_COMBINE);
}

static const ablate_trick hooks = {
    .priority = 50, /* after tricks that add to the gradients, before those that average weights */
    .setup = setup,
    .before_update = before_update,
    .after_update = after_update,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "mixing",
    .summary = "Averages the weights of packed workers with those of their peers",
    .options = options,
    .state_size = sizeof(mixing),
};
