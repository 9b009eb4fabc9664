#include "store/saved.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "store/run_folder.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name, *suffix;
} known[SAVED_KIND_COUNT] = {
    [SAVED_CURVES] = {"curves", ".curve.json"},
    [SAVED_WEIGHTS] = {"weights", ".safetensors"},
    [SAVED_PREDICTIONS] = {"predictions", ".logits.npy"},
};

static ablate_status refuse_kind(const char *word, ablate_error *error) {
    strings names = {0};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        strings_add(&names, known[i].name);
    }
    char *hint = suggest_hint(word, &names);
    (void)ablate_fail(error, ABLATE_BAD_INPUT, "--save: cannot save '%s'%s", word, hint);
    free(hint);
    strings_free(&names);
    return ABLATE_BAD_INPUT;
}

ablate_status save_parse(save_request *request, const char *list, ablate_error *error) {
    strings words = string_split(list ? list : "", ", ");
    ablate_status status = list && words.count == 0 ? refuse_kind(list, error) : ABLATE_OK;
    request->kinds = 0;
    for (size_t i = 0; i < words.count && status == ABLATE_OK; i++) {
        unsigned kind = 0;
        while (kind < SAVED_KIND_COUNT && !string_equal(words.items[i], known[kind].name)) {
            kind++;
        }
        if (kind == SAVED_KIND_COUNT) {
            status = refuse_kind(words.items[i], error);
        }
        request->kinds |= 1U << kind;
    }
    strings_free(&words);
    return status;
}

char *trial_file_name(const char *setting, const char *identity, uint64_t seed) {
    char *name = string_printf("%.80s%s%.8s-seed%" PRIu64, setting, identity ? "-" : "",
                               identity ? identity : "", seed);
    for (char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("-.=", *at))) {
            *at = '_';
        }
    }
    return name;
}

char *saved_stem(const char *run_folder, const char *setting, const char *identity, uint64_t seed) {
    char *name = trial_file_name(setting, identity, seed);
    char *stem = run_folder_path(run_folder, RUN_SAVED, "%s", name);
    free(name);
    return stem;
}

char *saved_path(const char *stem, saved_kind kind) {
    return string_printf("%s%s", stem, known[kind].suffix);
}

ablate_status saved_write_curve(const char *stem, const json_t *curve, ablate_error *error) {
    char *dumped = json_dumps(curve, JSON_COMPACT | JSON_REAL_PRECISION(15));
    text content = {0};
    text_printf(&content, "%s\n", dumped);
    char *path = saved_path(stem, SAVED_CURVES);
    const ablate_status status = file_write(path, &content, error);
    free(path);
    text_free(&content);
    free(dumped);
    return status;
}

bool saved_all(save_request request, const char *stem) {
    bool all = true;
    for (int kind = 0; kind < SAVED_KIND_COUNT && all; kind++) {
        char *path = saved_path(stem, (saved_kind)kind);
        all = !save_wanted(request, (saved_kind)kind) || file_is_regular(path);
        free(path);
    }
    return all;
}
