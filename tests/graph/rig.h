/* A network on a device, with seeded weights and data, in buffers that have guards. */
#ifndef ABLATE_TESTS_GRAPH_RIG_H
#define ABLATE_TESTS_GRAPH_RIG_H

#include "graph/passes.h"
#include "net/program.h"

enum { WEIGHTS, GRADS, MEMORY, SOURCE, MOMENTS, VIEWS, INPUTS, TARGETS, LOSSES, LOGITS, BUFFERS };

typedef struct rig {
    ablate_trial trial;
    test_network *net;
    pass_setting setting;
    pass_results results;

    network_program program;
    const ablate_graph_ops *device_ops;
    ablate_graph_ops scaled_ops;
    ablate_param *params;
    float *weights; /* as uploaded */
    int64_t weight_count;

    ablate_tensor buffers[BUFFERS]; /* flat */
    void *allocations[BUFFERS];
    ablate_images source;
    ablate_batch batch;
} rig;

/* `self` must not move. If the device refuses the network, the results say so. */
bool rig_open(rig *self, test_network *net, pass_setting setting);
pass_results rig_close(rig *self);

/* For `trial.step`. The weights stay on the host until they are uploaded. */
void rig_draw_weights(rig *self);
void rig_upload_weights(rig *self);
void rig_draw_batch(rig *self);
/* From now on, passes read the images from INPUTS. */
void rig_gather_images(rig *self);

/* Uploads the weights, runs the batch, and adds to the results. Returns false if the batch's images
 * are too small. */
bool rig_run_pass(rig *self, const char *name, bool training);

/* A copy on the host, for the caller to free. */
float *rig_fetch(const rig *self, ablate_tensor values);
int64_t rig_input_floats(const test_network *net);

/* The gradients are those of this times the sum of all losses. */
static inline double rig_loss_scale(const test_network *net) {
    return net->loss_factor * (net->built.summed_loss ? 1 : 1.0 * net->replicas / net->examples);
}

#endif
