#include "data/source.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

static bool is_plain_name(const char *name) {
    return name && name[0] && name[0] != '.' && !strchr(name, '/');
}

static bool is_checksum(const char *checksum) {
    static const struct {
        const char *prefix;
        size_t digits;
    } kinds[] = {{"sha256:", 64}, {"sha1:", 40}, {"md5:", 32}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const char *digits = string_after(checksum, kinds[i].prefix);
        if (digits && strlen(digits) == kinds[i].digits) {
            return strspn(digits, "0123456789abcdefABCDEF") == kinds[i].digits;
        }
    }
    return false;
}

static const char *flaw_of_rows(const ablate_data_file *rows) {
    for (const ablate_data_file *row = rows; row && row->name; row++) {
        if (!is_plain_name(row->name) || row->bytes <= 0) {
            return "every file needs a name without a folder, and its size";
        }
        if (row->checksum && !is_checksum(row->checksum)) {
            return "a checksum is sha256:, sha1: or md5: and all of its hex digits";
        }
    }
    return NULL;
}

/* Earlier releases' tables end before them. */
static const ablate_data_form *forms_of(const ablate_data_source *source) {
    return source->size >= offsetof(ablate_data_source, forms) + sizeof(void *) ? source->forms
                                                                                : NULL;
}

const char *source_flaw(const ablate_data_source *source) {
    if (source->size < offsetof(ablate_data_source, downloads) + sizeof(void *) ||
        !is_plain_name(source->folder) || !source->files || !source->files[0].name) {
        return "it needs .size, a plain name as .folder, and .files";
    }
    const char *flaw = flaw_of_rows(source->files);
    flaw = flaw ? flaw : flaw_of_rows(source->downloads);
    for (const ablate_data_file *file = source->files; file->name && !flaw; file++) {
        const ablate_data_file *download = source_download_of(source, file);
        if (!download) {
            flaw = "a file names a download that .downloads lacks";
        } else if (!file->checksum && !download->checksum) {
            flaw = "every file, or else its download, needs a checksum";
        }
    }
    for (const ablate_data_form *form = forms_of(source); form && form->name && !flaw; form++) {
        const ablate_data_file *file = form->file ? source_find_file(source, form->file) : NULL;
        if (!form->description || (form->file && !(file && file->checksum && form->convert))) {
            flaw = "a form needs a description; and with .file, that file's checksum and .convert";
        }
    }
    return flaw;
}

size_t source_file_count(const ablate_data_source *source) {
    size_t count = 0;
    while (source->files[count].name) {
        count++;
    }
    return count;
}

/* Some unpackers make train-images.idx3-ubyte of train-images-idx3-ubyte.gz. */
static const char *after_spelling(const char *name, const char *start) {
    while (*start && (*name == *start || (*name == '.' && *start == '-'))) {
        name++;
        start++;
    }
    return *start ? NULL : name;
}

const ablate_data_file *source_find_file(const ablate_data_source *source, const char *name) {
    static const char *const endings[] = {"", ".gz", ".bz2", ".xz", ".zst"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        for (const ablate_data_file *file = source->files; file->name; file++) {
            const char *rest = after_spelling(name, file->name);
            if (rest && string_equal(rest, endings[i])) {
                return file;
            }
        }
    }
    return NULL;
}

const ablate_data_form *source_find_form(const ablate_data_source *source, const char *name) {
    for (const ablate_data_form *form = forms_of(source); form && form->name; form++) {
        if (string_equal(form->name, name)) {
            return form;
        }
    }
    return NULL;
}

const ablate_data_file *source_find_download(const ablate_data_source *source, const char *name) {
    for (const ablate_data_file *row = source->downloads; row && row->name; row++) {
        if (string_equal(row->name, name)) {
            return row;
        }
    }
    return NULL;
}

const ablate_data_file *source_download_of(const ablate_data_source *source,
                                           const ablate_data_file *file) {
    return file->download ? source_find_download(source, file->download) : file;
}

int64_t source_download_bytes(const ablate_data_source *source) {
    int64_t bytes = 0;
    for (const ablate_data_file *row = source->downloads; row && row->name; row++) {
        bytes += row->bytes;
    }
    for (const ablate_data_file *file = source->files; file->name; file++) {
        bytes += file->download ? 0 : file->bytes;
    }
    return bytes;
}
