#include "graph/passes.h"

#include "base/memory.h"
#include "graph/rig.h"
#include "net/gradient_check.h"

#include <string.h>

static void drop_outputs(pass_results *results, size_t first) {
    for (; results->count > first; results->count--) {
        free(results->outputs[results->count - 1].name);
        free(results->outputs[results->count - 1].values);
    }
}

static void repeat_pass(rig *self, const char *name) {
    pass_results *results = &self->results;
    const size_t count = results->count;
    rig_run_pass(self, name, true);
    for (size_t i = 0; i < count; i++) {
        const pass_output *again = &results->outputs[count + i];
        if (memcmp(again->values, results->outputs[i].values, (size_t)again->count * 4) != 0) {
            text_printf(&results->faults, " %s has other bits;", again->name);
            break;
        }
    }
    drop_outputs(results, count);
}

static void shrink_batch(rig *self, int32_t count) {
    self->batch.count = self->batch.images.count = count;
}

static void run_smaller_pass(rig *self) {
    const int32_t share = self->net->examples / self->net->replicas;
    ablate_image_batch *images = &self->batch.images;
    const ablate_image_batch whole = *images;
    shrink_batch(self, (share - share / 3) * self->net->replicas);
    images->height -= images->height / 4;
    images->width -= images->width / 4;
    if (!rig_run_pass(self, "smaller", true)) {
        images->height = whole.height;
        images->width = whole.width;
        rig_run_pass(self, "smaller", true);
    }
    *images = whole;
    shrink_batch(self, self->net->examples);
}

/* All parameters of the first third of the layers, and the weights of a later one. */
static void freeze(const rig *self, bool frozen) {
    const network *built = &self->net->built;
    bool seeks_one = true;
    for (int32_t i = 0; i < built->layer_count - 3; i++) {
        network_param *const *params = built->layers[i]->params;
        const bool is_late = i >= built->layer_count / 2 && seeks_one && params[LAYER_WEIGHTS];
        for (int k = 0; k < LAYER_PARAMS; k++) {
            if (params[k] && (i <= built->layer_count / 3 || (is_late && k == LAYER_WEIGHTS))) {
                ((ablate_param *)params[k]->bound)->frozen = frozen;
            }
        }
        seeks_one = seeks_one && !is_late;
    }
}

pass_results passes_run(test_network *net, pass_setting setting) {
    rig self;
    if (rig_open(&self, net, setting)) {
        rig_draw_weights(&self);
        rig_draw_batch(&self);
        rig_run_pass(&self, "first", true);
        if (!string_equal(setting.target->backend_name, "cpu") || setting.unfused) {
            repeat_pass(&self, "second");
            repeat_pass(&self, "third");
        }
        self.trial.step++;
        rig_draw_weights(&self);
        rig_draw_batch(&self);
        rig_run_pass(&self, "next", true);
        run_smaller_pass(&self);
        shrink_batch(&self, net->examples - net->examples / 4);
        rig_run_pass(&self, "evaluation", false);
        shrink_batch(&self, net->examples);
        freeze(&self, true);
        if (setting.seed % 2) {
            rig_gather_images(&self);
        }
        rig_run_pass(&self, "frozen", true);
    }
    return rig_close(&self);
}

void pass_results_free(pass_results *self) {
    drop_outputs(self, 0);
    free(self->outputs);
    text_free(&self->faults);
    text_free(&self->kernels);
}

/* Finite differences */

static double scaled_loss(void *context) {
    rig *self = context;
    const test_network *net = self->net;
    ablate_error error;
    self->program.weights_changed = true;
    (void)program_train(&self->program, self->buffers[LOSSES], &self->batch, &error);
    float *losses = rig_fetch(self, self->buffers[LOSSES]);
    double sum = 0;
    for (int32_t i = 0; i < net->examples; i++) {
        sum += losses[i];
    }
    free(losses);
    return sum * rig_loss_scale(net);
}

pass_results passes_differentiate(test_network *net, pass_setting setting, double allowed) {
    rig self;
    net->built.fp8_until = (ablate_duration){0}; /* rounding has no slope */
    if (rig_open(&self, net, setting)) {
        rig_draw_weights(&self);
        rig_draw_batch(&self);
        rig_upload_weights(&self);
        scaled_loss(&self);
        float *grads = rig_fetch(&self, self.buffers[GRADS]);
        for (int32_t p = 0; p < net->built.param_count; p++) {
            const ablate_param *param = &self.params[p];
            const gradient_verdict verdict =
                param->group ? gradient_check(&self.trial, param, grads + param->offset,
                                              (objective){scaled_loss, &self}, allowed)
                             : (gradient_verdict){0};
            if (!(verdict.error <= allowed)) {
                text_printf(&self.results.faults, " %s is off by %.3g, slope %.3f;", param->name,
                            verdict.error, verdict.slope);
            }
        }
        free(grads);
    }
    return rig_close(&self);
}
