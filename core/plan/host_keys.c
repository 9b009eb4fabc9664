#include "plan/host_keys.h"

#include <ablate/ops/replica.h>

#include <math.h>

#define KEY(field, kind) ABLATE_OPTION(host_values, field, kind)

const ablate_option dataset_keys[] = {
    {KEY(name, TEXT), .help = "The data set"},
    {KEY(train_limit, INT), .preset = "0", .max = INFINITY,
     .help = "Use only the first so many training examples; 0: all"},
    {KEY(test_limit, INT), .preset = "0", .max = INFINITY,
     .help = "Use only the first so many test examples; 0: all"},
    {KEY(validation, INT), .preset = "0", .max = INFINITY,
     .help = "Training examples held out for the val_ metrics"},
    {0},
};

const ablate_option model_keys[] = {
    {KEY(name, TEXT), .help = "The model"},
    {0},
};

static const char *const last_batches[] = {
    [LAST_BATCH_DROP] = "drop", [LAST_BATCH_FILL] = "fill", NULL};

const ablate_option train_keys[] = {
    {KEY(epochs, REAL), .preset = "", .max = 1e6, .help = "Passes over the training examples"},
    {KEY(steps, INT), .preset = "", .min = 1, .max = 1e12, .help = "Updates, in place of epochs"},
    {KEY(batch_size, INT), .min = 1, .max = 1 << 24, .help = "Examples in a step"},
    {KEY(last_batch, CHOICE), .preset = "drop", .choices = last_batches,
     .help = "An epoch's last examples, too few for a batch; fill adds some of a second shuffle"},
    {KEY(whole_epochs, BOOL), .preset = "false", .help = "Rounds the training up to whole epochs"},
    {KEY(workers, INT), .preset = "1", .min = 1, .max = ABLATE_MAX_REPLICAS,
     .help = "Replicas of the model on one device, each with its share of a batch"},
    {0},
};

const ablate_option group_keys[] = {
    {KEY(name, TEXT), .help = "The optimizer"},
    {KEY(lr, REAL), .max = INFINITY, .help = "The peak learning rate"},
    {KEY(schedule, TEXT), .preset = "constant", .help = "The shape of the rate's decay"},
    {KEY(freeze_after, DURATION), .preset = "never", .help = "When the group stops training"},
    {0},
};

const ablate_option schedule_keys[] = {
    {KEY(warmup, DURATION), .preset = "0", .help = "How long the rate rises to its peak"},
    {KEY(start, REAL), .preset = "0", .max = 1, .help = "The share of lr where the warm-up starts"},
    {KEY(floor, REAL), .preset = "0", .max = 1, .help = "The share of lr where the decay ends"},
    {KEY(until, DURATION), .preset = "100%", .help = "When the decay ends"},
    {0},
};

const ablate_option trick_keys[] = {
    {KEY(enabled, BOOL), .preset = "false", .help = "A section or an option also turns it on"},
    {0},
};

const ablate_option *host_keys_of(ablate_kind kind) {
    static const ablate_option *const tables[ABLATE_KIND_BACKEND + 1] = {
        [ABLATE_KIND_TRICK] = trick_keys,       [ABLATE_KIND_OPTIMIZER] = group_keys,
        [ABLATE_KIND_SCHEDULE] = schedule_keys, [ABLATE_KIND_DATASET] = dataset_keys,
        [ABLATE_KIND_MODEL] = model_keys,
    };
    return tables[kind];
}
