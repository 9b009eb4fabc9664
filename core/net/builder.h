/* The host's side of <ablate/net.h>, private to this folder. */
#ifndef ABLATE_NET_BUILDER_H
#define ABLATE_NET_BUILDER_H

#include "base/text.h"
#include "net/network.h"

#include <jansson.h>

/* The sites of one name. */
typedef struct site_record {
    char *name;
    int32_t count;  /* in the whole model */
    int32_t passed; /* so far */
    ablate_value first;
} site_record;

typedef struct builder {
    ablate_net shown; /* first, so that the host's services find the rest */
    network *built;
    const network_author *authors;
    size_t author_count;
    size_t active; /* the author whose hook is running */

    ablate_net_options options;
    strings scopes;
    json_t *layer_names, *param_names; /* those that are taken, each with its last number */

    site_record *sites;
    size_t site_count;
    const char *site_name; /* NULL unless tricks are at a site */
    ablate_site site;
    strings *asked; /* for each author, the names of the sites that it has asked for */

    ablate_status status;
    ablate_error error;
} builder;

static inline bool is_norm(ablate_op op) {
    return op >= ABLATE_OP_BATCH_NORM && op <= ABLATE_OP_RMS_NORM;
}

static inline bool has_bias(const ablate_layer *spec) {
    return spec->bias || (is_norm(spec->op) && spec->op != ABLATE_OP_RMS_NORM && !spec->no_bias);
}

/* builder.c. Keeps the first failure, under the active author's name. `layer` may be NULL. */
__attribute__((format(printf, 3, 4))) void builder_fail(builder *self, const char *layer,
                                                        const char *format, ...);
/* `first` and `second`, of which either may be NULL, within the scopes, and with a number if that
 * name is among `taken`, which it joins. For the caller to free. */
char *builder_name(const builder *self, json_t *taken, const char *first, const char *second);
/* Whether x is the result of a layer. If not, the build fails. */
bool builder_knows(builder *self, ablate_value x);

/* layers.c. After a failure, it returns the input. */
ablate_value builder_add_layer(builder *self, const ablate_layer *spec);

/* params.c. Gives a new layer, whose shape is known, its parameters. */
void builder_add_params(builder *self, network_layer *layer, const ablate_layer *spec);

/* prune.c. Drops the layers that the last one does not depend on, and their parameters. */
void network_prune(network *self);

/* shapes.c. `shape` comes in with the layer's own sides, as far as they do not follow from the
 * inputs: the channels of a convolution, linear map or embedding, and all of a parameter's. */
ablate_status shape_infer(ablate_shape *shape, const network_layer *layer,
                          const ablate_shape *inputs, ablate_error *error);

#endif
