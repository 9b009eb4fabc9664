#include "data/verify.h"

#include "base/file.h"
#include "data/fingerprint.h"
#include "data/source.h"

/* A file without a checksum of its own is known by its download, or by what came out of that. */
static data_verdict judge(const fetch_module *module, const ablate_data_source *source,
                          const char *path) {
    const char *name = path_name(path);
    const ablate_data_file *file = source_find_file(source, name);
    if (file && file->checksum) {
        return module->matches(path, file) ? DATA_GOOD : DATA_DAMAGED;
    }
    const ablate_data_file *download = source_find_download(source, name);
    if (download && download->checksum && module->matches(path, download)) {
        return DATA_GOOD;
    }
    if (file && !module->matches(path, file)) {
        return DATA_DAMAGED;
    }
    const data_approval approval = data_approval_of(path);
    if (approval == DATA_NEVER_APPROVED) {
        return DATA_UNCHECKED;
    }
    return approval == DATA_AS_APPROVED ? DATA_GOOD : DATA_DAMAGED;
}

data_verdict data_verify_file(const fetch_module *module, const ablate_data_source *source,
                              const char *path) {
    if (!file_is_regular(path)) {
        return DATA_MISSING;
    }
    data_fingerprints_renew(&(strings){(char **)&path, 1});
    const data_verdict verdict = judge(module, source, path);
    if (verdict == DATA_GOOD) {
        data_approve(path);
    }
    return verdict;
}

const char *data_verdict_name(data_verdict verdict) {
    static const char *const names[] = {[DATA_GOOD] = "ok",
                                        [DATA_UNCHECKED] = "unchecked",
                                        [DATA_DAMAGED] = "damaged",
                                        [DATA_MISSING] = "missing"};
    return names[verdict];
}
