/* The order of the ops. The matrices' gradients are deferred, since no other op waits for them. */
#include "network.h"

static void multiply_upwards(const network *self, const ablate_ladder_pass *pass, int depth) {
    self->ops->multiply(self->device, pass, self->levels[depth].noisy,
                        &self->matrices[encoder_matrix(depth)], false,
                        self->levels[depth - 1].hidden, pass->streams);
}

static void decode(const network *self) {
    const ablate_ladder_ops *ops = self->ops;
    const ablate_ladder_pass *pass = &self->training;
    ops->softmax(self->device, pass, &self->levels[self->top]);
    for (int depth = self->top; depth > 0; depth--) {
        const ablate_ladder_level *level = &self->levels[depth];
        ops->decode(self->device, pass, level);
        ops->multiply(self->device, pass, level[-1].signal, &self->matrices[decoder_matrix(depth)],
                      false, level->estimate, 1);
    }
}

static void decode_backward(const network *self) {
    const ablate_ladder_ops *ops = self->ops;
    const ablate_ladder_pass *pass = &self->training;
    ops->reconstruct(self->device, pass, &self->levels[0]);
    for (int depth = 1; depth <= self->top; depth++) {
        const ablate_ladder_level *level = &self->levels[depth];
        const ablate_ladder_matrix *matrix = &self->matrices[decoder_matrix(depth)];
        const void *grad = level[-1].signal_grad;
        ops->matrix_backward(self->device, pass, matrix, grad, level->estimate, 1, true);
        ops->multiply(self->device, pass, level->estimate_grad, matrix, true, grad, 1);
        ops->decode_backward(self->device, pass, level);
    }
}

static void encode_backward(const network *self) {
    const ablate_ladder_ops *ops = self->ops;
    const ablate_ladder_pass *pass = &self->training;
    for (int depth = self->top; depth > 0; depth--) {
        const ablate_ladder_level *level = &self->levels[depth];
        const ablate_ladder_matrix *matrix = &self->matrices[encoder_matrix(depth)];
        ops->encode_backward(self->device, pass, level);
        ops->matrix_backward(self->device, pass, matrix, level->product_grad, level[-1].hidden,
                             pass->streams, depth > 1);
        if (depth > 1) {
            ops->multiply(self->device, pass, level[-1].hidden_grad, matrix, true,
                          level->product_grad, pass->streams);
        }
    }
}

void network_backpropagate(const network *self, float *losses, const float *targets) {
    const ablate_ladder_pass *pass = &self->training;
    for (int depth = 1; depth <= self->top; depth++) {
        multiply_upwards(self, pass, depth);
        self->ops->encode(self->device, pass, &self->levels[depth]);
    }
    decode(self);
    decode_backward(self);
    self->ops->classify(self->device, pass, &self->levels[self->top], self->levels[0].units, losses,
                        targets);
    encode_backward(self);
    self->ops->join(self->device);
}

void network_infer(const network *self, float *logits, const ablate_batch *batch, float share) {
    ablate_ladder_pass pass = self->training;
    pass.rows = batch->count;
    pass.streams = 1;
    pass.noise = 0;
    const float *inputs = batch->inputs.data;
    self->ops->load(self->device, &pass, &self->levels[0], &inputs, 0);
    for (int depth = 1; depth <= self->top; depth++) {
        multiply_upwards(self, &pass, depth);
        self->ops->infer(self->device, &pass, &self->levels[depth], share);
    }
    if (logits) {
        self->ops->read_out(self->device, &pass, &self->levels[self->top], logits);
    }
}
