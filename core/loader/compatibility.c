#include "loader/compatibility.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    IMAGES = 1U << ABLATE_DATA_IMAGES,
    VECTORS = 1U << ABLATE_DATA_VECTORS,
    TOKENS = 1U << ABLATE_DATA_TOKENS,
};

ablate_data_kind data_kind_of(const plugin *data) {
    return data->hooks.dataset.kind ? data->hooks.dataset.kind : ABLATE_DATA_IMAGES;
}

const char *data_kind_name(ablate_data_kind kind) {
    static const char *const names[] = {[ABLATE_DATA_IMAGES] = "images",
                                        [ABLATE_DATA_VECTORS] = "vectors",
                                        [ABLATE_DATA_TOKENS] = "tokens"};
    return names[kind];
}

static uint32_t kinds_of_model(const ablate_model *model) {
    const uint32_t declared = model->data_kinds ? model->data_kinds : IMAGES;
    return model->needs_unlabelled ? declared & VECTORS : declared;
}

static uint32_t kinds_of_trick(const ablate_trick *trick) {
    uint32_t kinds = trick->data_kinds ? trick->data_kinds : IMAGES | VECTORS | TOKENS;
    if (trick->on_views) {
        kinds &= IMAGES;
    }
    if (trick->on_inputs || trick->on_targets || trick->predict) {
        kinds &= IMAGES | VECTORS;
    }
    return kinds;
}

ablate_status compatibility_check(const plugin *user, const plugin *data, ablate_error *error) {
    const uint32_t kinds = user->entry.kind == ABLATE_KIND_MODEL
                               ? kinds_of_model(&user->hooks.model)
                               : kinds_of_trick(&user->hooks.trick);
    if (kinds & 1U << data_kind_of(data)) {
        return ABLATE_OK;
    }
    AUTO(text) taken = {0};
    for (ablate_data_kind kind = ABLATE_DATA_IMAGES; kind <= ABLATE_DATA_TOKENS; kind++) {
        if (kinds & 1U << kind) {
            text_printf(&taken, "%s%s", taken.length ? " or " : "", data_kind_name(kind));
        }
    }
    return ablate_fail(error, ABLATE_BAD_INPUT, "%s %s works on %s, but dataset %s gives %s",
                       plugin_kind_name(user->entry.kind), user->entry.name,
                       taken.length ? text_string(&taken) : "no kind of data that has its hooks",
                       data->entry.name, data_kind_name(data_kind_of(data)));
}
