/* A network that a model and its tricks have described through <ablate/net.h>: its layers, their
 * shapes and their parameters. It knows no device. */
#ifndef ABLATE_NET_NETWORK_H
#define ABLATE_NET_NETWORK_H

#include "base/text.h"
#include "loader/registry.h"

#include <ablate/model.h>
#include <ablate/net.h>
#include <ablate/ops/graph.h>
#include <ablate/trick.h>

typedef struct network_param {
    char *name;
    ablate_role role;
    const char *group;         /* one of the model's; NULL: no optimizer trains it */
    ablate_tensor shape;       /* without the replica axis */
    ablate_init init;          /* never the "usual" */
    const ablate_param *bound; /* see `network_bind` */
} network_param;

enum { LAYER_WEIGHTS, LAYER_BIAS, LAYER_RUNNING, LAYER_PARAMS };

typedef struct network_layer {
    ablate_node node;
    ablate_shape shape; /* for the data set's own size */
    network_param *params[LAYER_PARAMS];
    ablate_custom_layer custom;
    ablate_shape (*custom_shape)(const void *state, const ablate_shape *inputs);
} network_layer;

typedef struct network {
    ablate_data_kind kind;
    network_layer **layers; /* from the input to the cross-entropy */
    int32_t layer_count;
    network_param **params;
    int32_t param_count;
    strings dropped; /* the layers that the logits do not depend on */

    bool summed_loss, workers_in_turn;
    int64_t microbatch;
    ablate_duration fp8_until;
} network;

/* A model, with `model`, or else a trick. */
typedef struct network_author {
    const char *name;
    void *state;
    const ablate_model *model;
    const ablate_trick *trick;
} network_author;

static inline network_author network_author_of(const plugin_instance *used) {
    const plugin *source = used->plugin;
    const bool is_model = source->entry.kind == ABLATE_KIND_MODEL;
    return (network_author){source->entry.name, used->state, is_model ? &source->hooks.model : NULL,
                            is_model ? NULL : &source->hooks.trick};
}

/* `authors` are the model, and then its tricks in the order of their hooks. Their states must
 * outlive the network. An error names the plugin and the layer. */
ablate_status network_build(network *self, const network_author *authors, size_t count,
                            const ablate_data_shape *data, ablate_error *error);
/* Accepts a zeroed one, and one that has failed to build. */
void network_free(network *self);

/* Without data: refuses the first trick that acts at sites which the model lacks, and writes its
 * place among the authors. */
ablate_status network_check_sites(size_t *culprit, const network_author *authors, size_t count,
                                  ablate_data_kind kind, ablate_error *error);

/* Points the nodes to each parameter's `bound`, which the caller has set. Custom layers will get
 * `trial`. */
void network_bind(network *self, ablate_trial *trial);
/* Draws the bound parameters for `trial->seed`. Every replica starts alike. */
void network_draw(const network *self, const ablate_trial *trial);

/* What decides the nodes' states in a pass. */
typedef struct network_mode {
    int32_t height, width; /* of the images; 0: the data set's */
    bool training, fp8;
} network_mode;

/* states [layer_count], by which of the bound parameters are frozen. ABLATE_BAD_INPUT if a layer
 * cannot take images of that size. */
ablate_status network_plan(ablate_node_state *states, const network *self, network_mode mode,
                           ablate_error *error);

/* The option in which a trick lists the shorter sides that it shrinks the images to, or NULL. */
const char *shrunk_sides_option(const plugin *trick);
/* Refuses such a trick if a layer cannot take one of those sizes. Accepts any other. */
ablate_status network_check_sizes(const network *self, const plugin_instance *trick,
                                  ablate_error *error);

/* "conv", "batch_norm", "relu" */
const char *layer_kind(const ablate_node *node);
/* Of the matrix products in one example's forward pass. A multiply-add counts as two. */
double layer_flops(const network *self, int32_t index);

#endif
