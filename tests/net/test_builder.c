/* What the builder makes of a description, and what it refuses. */
#include "base/memory.h"
#include "graph/words.h"
#include "support/support.h"

static void mistakes_name_their_layer(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"images:h8 conv:o4 dup conv:s2 add mean head",
         "model words: layer 4.add: its inputs are 8 x 8 x 4 and 4 x 4 x 4"},
        {"images:h8 conv:o4 dup conv:o6 mul mean head", "layer 4.multiply: its inputs are"},
        {"images:h8 conv:o4 head", "layer 2.linear: it gives logits of 8 x 8 x 10, but the data"},
        {"images:h8 mean linear:o7", "need 1 x 1 x 10"},
        {"images:h8 conv:o8,g2 mean head", "layer 1.conv: 3 channels do not make 2 equal groups"},
        {"images:h8,c4 conv:o7,g2 mean head", "7 channels do not make 2 equal groups"},
        {"images:h8 conv:o8 gn:g3 mean head", "layer 2.group_norm: 8 channels"},
        {"images:h3 max:k2 max:k2 head", "layer 2.max_pool: its window of side 2 does not fit"},
        {"images:h8 conv:p3 mean head", "its padding must be"},
        {"images:h8 conv:k-3 mean head", "negative or too large"},
        {"images:h8 conv:o-3 mean head", "empty or too large"},
        {"images:h8 conv:o2000000000 mean head", "empty or too large"},
        {"images:h8 conv:f,s2 mean head", "can have fp8"},
        {"images:h8 bn:o16 mean head", "it would ignore the field 'out'"},
        {"images:h8 conv:w16 mean head", "the field 'width'"},
        {"images:h8 conv:G mean head", "the field 'no_gain'"},
        {"images:h8 bn:G,u mean head", "the field 'weights'"},
        {"images:h8 linear:s2 mean head", "the field 'stride'"},
        {"images:h8 param swap add mean head", "a NET_PARAM can only be"},
        {"images:h8 embed:o4 mean head", "an embedding takes the tokens themselves"},
        {"vectors:c8 linear:o4 head:t", "tied to has no such weights"},
        {"tokens:w8 linear:o4 head", "an embedding takes the tokens themselves"},
        {"tokens:w8 embed:o6 rope:g2 head", "2 heads of an even size"},
        {"tokens:w8 embed:o6 dup dup linear:o4 attn head", "queries, keys and values differ"},
        {"tokens:w8 embed:o4 conv head", "layer 2.conv: on tokens it would let each position see"},
        {"tokens:w8 embed:o4 bn head", "see later ones"},
        {"tokens:w8 embed:o4 gn head", "see later ones"},
        {"tokens:w8 embed:o4 dup mean add head", "see later ones"},
        {"tokens:w8 embed:o4 dup flat linear:o4 add head", "see later ones"},
        {"images:h8,m2 mean head", "only a network on tokens can have microbatches"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        test_network net;
        ablate_error error;
        assert_int_equal(test_network_read(&net, rows[i][0], NULL, &error), ABLATE_BAD_INPUT);
        assert_contains(error.message, rows[i][1]);
        test_network_free(&net);
    }
}

static void unused_layers_go_with_their_parameters(void **state) {
    (void)state;
    test_network net;
    ablate_error error;
    assert_int_equal(
        test_network_read(&net, "images:h8 dup conv bn swap conv:o4 mean head", NULL, &error),
        ABLATE_OK);
    assert_int_equal(net.built.layer_count, 5);
    assert_int_equal(net.built.param_count, 2);
    assert_string_equal(net.built.params[0]->name, "5.filters");
    assert_int_equal(net.built.params[0]->role, ABLATE_ROLE_STEM);
    assert_int_equal(net.built.layers[2]->node.inputs[0], 1);
    test_network_free(&net);
}

/* For each node: g needs a gradient, t only trains, . runs as in an evaluation; 8 has fp8 too. */
static void assert_states(const network *built, const char *expected) {
    ablate_node_state states[16];
    char found[16] = "";
    ablate_error error;
    assert_int_equal(network_plan(states, built, (network_mode){0, 0, true, true}, &error), 0);
    for (int32_t i = 0; i < built->layer_count; i++) {
        found[i] =
            (char)(states[i].fp8 ? '8' : ".tgg"[2 * states[i].needs_grad + states[i].training]);
    }
    assert_string_equal(found, expected);
}

static void frozen_layers_stop_the_backward_pass(void **state) {
    (void)state;
    test_network net;
    ablate_error error;
    assert_int_equal(
        test_network_read(&net, "images:h8 conv bn:G conv:f bn:G mean head", NULL, &error), 0);
    ablate_param *params = memory_new((size_t)net.built.param_count, sizeof *params);
    for (int32_t i = 0; i < net.built.param_count; i++) {
        params[i] = (ablate_param){.group = net.built.params[i]->group};
        net.built.params[i]->bound = &params[i];
    }
    network_bind(&net.built, NULL);
    assert_states(&net.built, ".gg8gggg");
    params[0].frozen = params[1].frozen = true;
    assert_states(&net.built, "..t8gggg");
    params[2].frozen = true; /* the running statistics */
    assert_states(&net.built, "...ggggg");
    free(params);
    test_network_free(&net);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_name_their_layer),
        cmocka_unit_test(unused_layers_go_with_their_parameters),
        cmocka_unit_test(frozen_layers_stop_the_backward_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
