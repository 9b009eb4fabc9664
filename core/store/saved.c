#include "store/saved.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "store/run_folder.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *const kind_names[SAVED_KIND_COUNT] = {"curves", "weights", "predictions"};
static const char *const suffixes[SAVED_KIND_COUNT] = {".curve.json", ".safetensors",
                                                       ".logits.npy"};

ablate_status save_parse(save_request *request, const char *list, ablate_error *error) {
    const strings names = {(char **)kind_names, SAVED_KIND_COUNT};
    AUTO(strings) words = string_split(list ? list : "", ", ");
    request->kinds = 0;
    for (size_t i = 0; list && (i < words.count || i == 0); i++) {
        const char *word = words.count ? words.items[i] : list;
        if (!strings_contain(&names, word)) {
            return suggest_refuse("--save: cannot save", word, &names, error);
        }
        request->kinds |= 1U << strings_index(&names, word);
    }
    return ABLATE_OK;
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
    AUTO_FREE char *name = trial_file_name(setting, identity, seed);
    return run_folder_path(run_folder, RUN_SAVED, "%s", name);
}

char *saved_path(const char *stem, saved_kind kind) {
    return string_printf("%s%s", stem, suffixes[kind]);
}

ablate_status saved_write_curve(const char *stem, const json_t *curve, ablate_error *error) {
    AUTO(text) content = {0};
    text_add_json(&content, curve, JSON_COMPACT | JSON_REAL_PRECISION(15));
    text_add_char(&content, '\n');
    AUTO_FREE char *path = saved_path(stem, SAVED_CURVES);
    return file_write(path, &content, error);
}

bool saved_all(save_request request, const char *stem) {
    bool all = true;
    for (int kind = 0; kind < SAVED_KIND_COUNT && all; kind++) {
        AUTO_FREE char *path = saved_path(stem, (saved_kind)kind);
        all = !save_wanted(request, (saved_kind)kind) || file_is_regular(path);
    }
    return all;
}
