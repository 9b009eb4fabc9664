#include "store/checkpoints.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "store/run_folder.h"

#include <inttypes.h>

enum { DEFAULT_EVERY_S = 600, DIGITS_IN_NAME = 16 };

ablate_status checkpoints_parse_interval(double *every_s, const char *written,
                                         ablate_error *error) {
    *every_s = written ? 0 : DEFAULT_EVERY_S;
    if (!written || string_equal_fold(written, "never") ||
        (number_parse_seconds(written, every_s) && *every_s >= 0 && *every_s <= 1e9)) {
        return ABLATE_OK;
    }
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "--checkpoint-every takes a time such as 90s, 10min or 2h, or never; not "
                       "'%.80s'",
                       written);
}

char *checkpoints_path(const char *run_folder, const char *identity, uint64_t seed) {
    return run_folder_path(run_folder, RUN_CHECKPOINTS, "%.*s-seed%" PRIu64 ".checkpoint",
                           DIGITS_IN_NAME, identity, seed);
}

strings checkpoints_list_identities(const char *run_folder) {
    AUTO(strings) paths = {0};
    strings starts = {0};
    ablate_error ignored;
    (void)run_folder_list(&paths, run_folder, RUN_CHECKPOINTS, ".checkpoint", &ignored);
    for (size_t i = 0; i < paths.count; i++) {
        strings_printf(&starts, "%.*s", DIGITS_IN_NAME, path_name(paths.items[i]));
    }
    return starts;
}

size_t checkpoints_count_foreign(const char *run_folder, const hash *identities, size_t count) {
    AUTO(strings) names = checkpoints_list_identities(run_folder);
    size_t foreign = 0;
    for (size_t i = 0; i < names.count; i++) {
        bool known = false;
        for (size_t k = 0; k < count && !known; k++) {
            known = string_after(identities[k].hex, names.items[i]);
        }
        foreign += !known;
    }
    return foreign;
}
