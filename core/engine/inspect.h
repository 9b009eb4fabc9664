/* For tools that look into a training rather than run it. */
#ifndef ABLATE_ENGINE_INSPECT_H
#define ABLATE_ENGINE_INSPECT_H

#include "engine/engine.h"
#include "net/program.h"

struct training;

/* Sets a training up and draws its weights. Then `look` may call the functions below, whose
 * failures stick to the training. They only enqueue. */
ablate_status engine_inspect(engine *self, const json_t *config,
                             void (*look)(struct training *run, void *context), void *context,
                             ablate_error *error);

ablate_trial *inspect_trial(struct training *run);
bool inspect_has_failed(const struct training *run);
void training_wait(struct training *run);
/* NULL unless the model describes its layers. */
network_program *inspect_program(struct training *run);

/* A whole step, with the tricks and the optimizers. */
void training_step(struct training *self);
/* The batch of the step at hand, which lasts until the next step or batch. */
ablate_batch training_next_batch(struct training *self);
/* The model's forward and backward passes. */
void training_backpropagate(struct training *self, const ablate_batch *batch);
/* Freezes the groups that have a `freeze_after`. Returns one of their parameters, or NULL. */
const ablate_param *inspect_freeze(struct training *run);

#endif
