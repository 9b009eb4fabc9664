/* A network for a test, written as a line of words. The first gives the data, and each of the rest
 * acts on a stack of values, which starts with the input:
 *
 *     images:h9,w7,c3,n5 conv:o16 dup conv bn gelu add mean head:b
 *
 * A word's fields are a letter and a number, which is 1 if it is left out.
 *
 *   images vectors tokens   h, w, c: the sides; n examples; l classes; r replicas; m: the
 *                           microbatch; t: workers in turn; x: the loss is scaled by 10^x
 *   layers                  o out; k side; s stride; p padding (-1: none); g groups; b bias;
 *                           G, B: no gain, no bias; f fp8; u untrained; e per example;
 *                           q precision; t: tied to the first layer; h, w: a param's sides
 *   dup swap over           as in Forth
 *
 * Or the rest is a model and its tricks: `model.name="resnet" trick.dropout.rate=0.3`. */
#ifndef ABLATE_TESTS_GRAPH_WORDS_H
#define ABLATE_TESTS_GRAPH_WORDS_H

#include "base/text.h"
#include "net/network.h"

enum { MAX_AUTHORS = 10 };

typedef struct test_network {
    network built;
    ablate_data_shape data;
    int32_t examples, replicas;
    double loss_factor;

    strings words;
    plugin_instance instances[MAX_AUTHORS];
} test_network;

/* `self` must not move, and must be freed whatever the outcome. */
ablate_status test_network_read(test_network *self, const char *line, const registry *plugins,
                                ablate_error *error);
void test_network_free(test_network *self);

#endif
