/* Runs a model's description, and its tricks at its sites. */
#include "net/builder.h"

#include "base/memory.h"

#include <string.h>

static builder *builder_of(ablate_net *net) {
    return (builder *)net;
}

void builder_fail(builder *self, const char *layer, const char *format, ...) {
    if (self->status != ABLATE_OK) {
        return;
    }
    AUTO(text) message = {0};
    text_printf(&message, "%s %s: ", self->active ? "trick" : "model",
                self->authors[self->active].name);
    if (layer) {
        text_printf(&message, "layer %s: ", layer);
    }
    TEXT_ADD_ARGUMENTS(&message, format);
    self->status = ablate_fail(&self->error, ABLATE_BAD_INPUT, "%s", text_string(&message));
}

char *builder_name(const builder *self, json_t *taken, const char *first, const char *second) {
    AUTO(text) stem = {0};
    for (size_t i = 0; i < self->scopes.count; i++) {
        text_printf(&stem, "%s.", self->scopes.items[i]);
    }
    text_printf(&stem, "%s%s%s", first ? first : "", first && second ? "." : "",
                second ? second : "");
    char *name = string_copy(stem.data);
    json_t *last = json_object_get(taken, name);
    while (json_object_get(taken, name)) {
        free(name);
        (void)json_integer_set(last, json_integer_value(last) + 1);
        name = string_printf("%s%d", stem.data, (int)json_integer_value(last));
    }
    (void)json_object_set_new_nocheck(taken, name, json_integer(1));
    return name;
}

bool builder_knows(builder *self, ablate_value x) {
    if (x < 0 || x >= self->built->layer_count) {
        builder_fail(self, NULL, "%d is not the value of any layer", x);
    }
    return self->status == ABLATE_OK;
}

static void set_options(ablate_net *net, const ablate_net_options *given, size_t size) {
    builder *self = builder_of(net);
    const ablate_net_options *options = &self->options;
    network *built = self->built;
    if (built->layer_count > 1 || self->active) {
        builder_fail(self, NULL, "NET_OPTIONS must come before the model's first layer");
    }
    memory_copy_known(&self->options, sizeof self->options, given, size);
    built->summed_loss = options->summed_loss;
    built->workers_in_turn = options->workers_in_turn;
    built->microbatch = options->microbatch;
    built->fp8_until = options->fp8_until ? *options->fp8_until : built->fp8_until;
    if (built->microbatch > 0 && built->kind != ABLATE_DATA_TOKENS) {
        builder_fail(self, NULL, "only a network on tokens can have microbatches");
    }
}

static ablate_value add_layer(ablate_net *net, const ablate_layer *given, size_t size) {
    ablate_layer spec = {0};
    memory_copy_known(&spec, sizeof spec, given, size);
    if (spec.op <= ABLATE_OP_INPUT || spec.op > ABLATE_OP_CUSTOM ||
        spec.op == ABLATE_OP_CROSS_ENTROPY) {
        builder_fail(builder_of(net), spec.name, "op %d is not for plugins to add", (int)spec.op);
    }
    return builder_add_layer(builder_of(net), &spec);
}

static ablate_shape shape_of(ablate_net *net, ablate_value x) {
    builder *self = builder_of(net);
    return builder_knows(self, x) ? self->built->layers[x]->shape : (ablate_shape){1, 1, 1};
}

static void enter(ablate_net *net, const char *scope) {
    strings_add(&builder_of(net)->scopes, scope);
}

static void leave_to(builder *self, size_t depth) {
    strings *scopes = &self->scopes;
    while (scopes->count > depth) {
        free(scopes->items[--scopes->count]);
        scopes->items[scopes->count] = NULL;
    }
}

static void leave(ablate_net *net) {
    builder *self = builder_of(net);
    if (self->scopes.count == 0) {
        builder_fail(self, NULL, "net_leave has no net_enter before it");
    } else {
        leave_to(self, self->scopes.count - 1);
    }
}

static void move_to_end(const network *built, network_param *param) {
    int32_t at = built->param_count - 1;
    while (built->params[at] != param) {
        at--;
    }
    for (; at < built->param_count - 1; at++) {
        built->params[at] = built->params[at + 1];
    }
    built->params[at] = param;
}

static void list_last(ablate_net *net, ablate_value x) {
    const network *built = builder_of(net)->built;
    for (int k = 0; k < LAYER_PARAMS && builder_knows(builder_of(net), x); k++) {
        if (built->layers[x]->params[k]) {
            move_to_end(built, built->layers[x]->params[k]);
        }
    }
}

static void fail(ablate_net *net, const char *message) {
    builder_fail(builder_of(net), NULL, "%s", message);
}

/* Sites */

static site_record *find_site(const builder *self, const char *name) {
    for (size_t i = 0; i < self->site_count; i++) {
        if (string_equal(self->sites[i].name, name)) {
            return &self->sites[i];
        }
    }
    return NULL;
}

static ablate_value run_tricks(builder *self, ablate_value x) {
    const size_t depth = self->scopes.count;
    for (self->active = 1; self->active < self->author_count; self->active++) {
        const network_author *author = &self->authors[self->active];
        if (author->trick->on_site) {
            enter(&self->shown, author->name);
            x = author->trick->on_site(author->state, &self->shown, x);
            x = builder_knows(self, x) ? x : 0;
            leave_to(self, depth);
        }
    }
    self->active = 0;
    return x;
}

static ablate_value mark_site(ablate_net *net, const char *name, ablate_value x, int32_t heads) {
    builder *self = builder_of(net);
    if (self->site_name) {
        builder_fail(self, NULL, "only a model may mark sites");
        return x;
    }
    site_record *record = find_site(self, name);
    if (!record) {
        record = ARRAY_PUSH(self->sites, self->site_count);
        record->name = string_copy(name);
    }
    self->site_name = name;
    self->site = (ablate_site){record->passed, record->count, heads};
    x = run_tricks(self, x);
    self->site_name = NULL;
    record->first = record->passed++ == 0 ? x : record->first;
    return x;
}

static const ablate_site *site_at(ablate_net *net, const char *name) {
    builder *self = builder_of(net);
    strings_add_once(&self->asked[self->active], name);
    return self->site_name && string_equal(self->site_name, name) ? &self->site : NULL;
}

static int32_t count_sites(ablate_net *net, const char *name) {
    const site_record *record = find_site(builder_of(net), name);
    return record ? record->count : 0;
}

static ablate_value first_at(ablate_net *net, const char *name) {
    const site_record *record = find_site(builder_of(net), name);
    if (!record || !record->passed) {
        builder_fail(builder_of(net), NULL, "the model has no site '%s' before this one", name);
    }
    return record ? record->first : 0;
}

static bool has_any_site(const builder *self, const strings *names) {
    for (size_t i = 0; i < names->count; i++) {
        if (find_site(self, names->items[i])) {
            return true;
        }
    }
    return names->count == 0;
}

/* A trick that changed nothing would be reported as worthless. Returns the culprit's place, or 0.
 */
static size_t refuse_idle_trick(const builder *self, ablate_error *error) {
    size_t culprit = 1;
    while (culprit < self->author_count && has_any_site(self, &self->asked[culprit])) {
        culprit++;
    }
    if (culprit == self->author_count) {
        return 0;
    }
    AUTO(text) offered = {0};
    for (size_t i = 0; i < self->site_count; i++) {
        text_printf(&offered, "%s%s", i ? ", " : "", self->sites[i].name);
    }
    AUTO_FREE char *wanted = strings_join(&self->asked[culprit], " or ");
    (void)ablate_fail(
        error, ABLATE_BAD_INPUT, "trick %s acts at the site %s, but model %s has only: %s",
        self->authors[culprit].name, wanted, self->authors[0].name, text_string(&offered));
    return culprit;
}

/* The whole */

static ablate_layer input_of(const ablate_data_shape *data) {
    ablate_layer input = {.op = ABLATE_OP_INPUT, .out = data->features};
    if (data->kind == ABLATE_DATA_IMAGES) {
        input.height = data->height;
        input.width = data->width;
        input.out = data->channels;
    } else if (data->kind == ABLATE_DATA_TOKENS) {
        input.width = data->context;
        input.out = 1;
    }
    return input;
}

/* With the first `count` authors. */
static void describe(builder *self, size_t count) {
    network_free(self->built);
    *self->built = (network){.kind = self->shown.data->kind, .fp8_until = {ABLATE_NEVER}};
    self->author_count = count;
    self->status = ABLATE_OK;
    self->options = (ablate_net_options){0};
    self->layer_names = json_object();
    self->param_names = json_object();

    const network_author *model = &self->authors[0];
    const ablate_layer input = input_of(self->shown.data);
    ablate_value x = builder_add_layer(self, &input);
    x = model->model->describe(model->state, &self->shown, x);
    leave_to(self, 0);
    x = mark_site(&self->shown, "logits", x, 1);
    builder_add_layer(self, &(ablate_layer){ABLATE_OP_CROSS_ENTROPY, x});

    json_decref(self->layer_names);
    json_decref(self->param_names);
    for (size_t i = 0; i < self->site_count; i++) {
        self->sites[i].count = self->sites[i].passed;
        self->sites[i].passed = 0;
    }
}

/* Returns the place of a trick whose sites the model lacks, or 0. */
static size_t build(network *built, ablate_status *status, const network_author *authors,
                    size_t count, const ablate_data_shape *data, ablate_error *error) {
    static const ablate_net_host host = {
        .options = set_options,
        .layer = add_layer,
        .shape = shape_of,
        .enter = enter,
        .leave = leave,
        .list_last = list_last,
        .fail = fail,
        .site = mark_site,
        .at = site_at,
        .site_count = count_sites,
        .first = first_at,
    };
    *built = (network){0};
    builder self = {{&host, data}, built, authors, .asked = memory_new(count, sizeof(strings))};
    describe(&self, 1); /* so that the tricks can know how many sites there are */
    describe(&self, count);
    *error = self.error;
    const size_t culprit = refuse_idle_trick(&self, error);
    *status = culprit ? ABLATE_BAD_INPUT : self.status;

    for (size_t i = 0; i < count; i++) {
        strings_free(&self.asked[i]);
    }
    for (size_t i = 0; i < self.site_count; i++) {
        free(self.sites[i].name);
    }
    free(self.asked);
    free(self.sites);
    strings_free(&self.scopes);
    return culprit;
}

ablate_status network_build(network *self, const network_author *authors, size_t count,
                            const ablate_data_shape *data, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    build(self, &status, authors, count, data, error);
    if (status == ABLATE_OK) {
        network_prune(self);
    }
    return status;
}

/* A description goes on after a failure, so the sites are seen even if these sizes do not suit it.
 */
ablate_status network_check_sites(size_t *culprit, const network_author *authors, size_t count,
                                  ablate_data_kind kind, ablate_error *error) {
    static const float ones[] = {1, 1, 1};
    const ablate_data_shape stand_in = {kind, 10, 32, 32, 3, ones, ones, 64, 64};
    network built;
    ablate_status ignored = ABLATE_OK;
    *culprit = build(&built, &ignored, authors, count, &stand_in, error);
    network_free(&built);
    return *culprit ? ABLATE_BAD_INPUT : ABLATE_OK;
}
