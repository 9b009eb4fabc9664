#include "data/fetch/unpack.h"

#include "base/draft.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "data/source.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_BYTES = 1U << 17U };
#define DRAFT_ENDING ".unpacking"

typedef enum wrapping { PLAIN, COMPRESSED, ARCHIVE } wrapping;

typedef struct unpacker {
    const fetch_order *order;
    parcel given;

    struct archive *reader;
} unpacker;

typedef struct checksum {
    const ablate_data_file *row;
    EVP_MD_CTX *digest; /* NULL if the row has no checksum: then only the size counts */
    int64_t bytes;
} checksum;

static checksum checksum_begin(const ablate_data_file *row) {
    checksum self = {.row = row};
    if (row->checksum) {
        AUTO_FREE char *algorithm = string_slice(row->checksum, strcspn(row->checksum, ":"));
        self.digest = EVP_MD_CTX_new();
        if (self.digest && !EVP_DigestInit_ex(self.digest, EVP_get_digestbyname(algorithm), NULL)) {
            EVP_MD_CTX_free(self.digest);
            self.digest = NULL;
        }
    }
    return self;
}

static void checksum_add(checksum *self, const void *bytes, size_t count) {
    self->bytes += (int64_t)count;
    if (self->digest) {
        (void)EVP_DigestUpdate(self->digest, bytes, count);
    }
}

/* Frees it. A mismatch is ABLATE_BAD_INPUT, with a message that has no subject: "has 5 bytes". */
static ablate_status checksum_end(checksum *self, ablate_error *error) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    if (self->digest) {
        (void)EVP_DigestFinal_ex(self->digest, digest, &length);
        EVP_MD_CTX_free(self->digest);
        self->digest = NULL;
    }
    char found[2 * EVP_MAX_MD_SIZE + 1] = "(not available)";
    for (size_t i = 0; i < length; i++) {
        (void)snprintf(found + 2 * i, 3, "%02x", digest[i]);
    }
    const ablate_data_file *row = self->row;
    if (self->bytes > row->bytes) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "has more than the %lld bytes expected",
                           (long long)row->bytes);
    }
    if (self->bytes < row->bytes) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "has %lld bytes, not %lld",
                           (long long)self->bytes, (long long)row->bytes);
    }
    if (row->checksum && !string_equal_fold(found, strchr(row->checksum, ':') + 1)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "has the checksum %s, not %s", found,
                           row->checksum);
    }
    return ABLATE_OK;
}

/* Filters are named one by one, since some of the others run outside programs. */
static bool open_reader(struct archive **reader, const char *path, wrapping form) {
    *reader = archive_read_new();
    if (form != PLAIN) {
        archive_read_support_filter_gzip(*reader);
        archive_read_support_filter_bzip2(*reader);
        archive_read_support_filter_xz(*reader);
        archive_read_support_filter_zstd(*reader);
    }
    if (form == ARCHIVE) {
        archive_read_support_format_tar(*reader);
        archive_read_support_format_zip(*reader);
    } else {
        archive_read_support_format_raw(*reader);
    }
    struct archive_entry *entry = NULL;
    return archive_read_open_filename(*reader, path, BLOCK_BYTES) == ARCHIVE_OK &&
           (form == ARCHIVE || archive_read_next_header(*reader, &entry) == ARCHIVE_OK);
}

static const char *trouble_of(struct archive *reader) {
    const char *words = archive_error_string(reader);
    return words ? words : "it is damaged";
}

/* Reads the entry into `sum` and `out`, which may be NULL, but never much over `limit` bytes. */
static ablate_status read_entry(struct archive *reader, checksum *sum, FILE *out, int64_t limit,
                                ablate_error *error) {
    char block[BLOCK_BYTES];
    while (sum->bytes <= limit) {
        const la_ssize_t count = archive_read_data(reader, block, sizeof block);
        if (count < 0) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "does not unpack: %s", trouble_of(reader));
        }
        if (count == 0) {
            break;
        }
        checksum_add(sum, block, (size_t)count);
        if (out && fwrite(block, (size_t)count, 1, out) != 1) {
            return ABLATE_FAILED;
        }
    }
    return ABLATE_OK;
}

static ablate_status read_checked(struct archive *reader, const ablate_data_file *row, FILE *out,
                                  ablate_error *error) {
    checksum sum = checksum_begin(row);
    const ablate_status status = read_entry(reader, &sum, out, row->bytes, error);
    ablate_error second;
    const ablate_status verdict = checksum_end(&sum, status == ABLATE_OK ? error : &second);
    return status == ABLATE_OK ? verdict : status;
}

static bool file_matches(const char *path, wrapping form, const ablate_data_file *row) {
    struct archive *reader = NULL;
    ablate_error ignored;
    const bool same =
        open_reader(&reader, path, form) && read_checked(reader, row, NULL, &ignored) == ABLATE_OK;
    archive_read_free(reader);
    return same;
}

bool unpack_matches(const char *path, const ablate_data_file *row) {
    return file_matches(path, string_equal(path_name(path), row->name) ? PLAIN : COMPRESSED, row);
}

static char *draft_path(const fetch_order *order, const char *name) {
    return string_printf("%s/%s.%ld" DRAFT_ENDING, order->folder, name, (long)getpid());
}

static ablate_status fail_writing(const char *path, ablate_error *error) {
    return ablate_fail(error, ABLATE_FAILED, "cannot write %s: %s", path, strerror(errno));
}

/* A refusal is ABLATE_BAD_INPUT, with a message that has no subject. */
static ablate_status install(const unpacker *self, const ablate_data_file *file,
                             ablate_error *error) {
    const ablate_data_file *download = source_download_of(self->order->source, file);
    if (!file->checksum && !file_matches(self->given.path, PLAIN, download)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "is only taken from the published %s, with the checksum %s",
                           download->name, download->checksum);
    }
    AUTO_FREE char *path = path_join(self->order->folder, file->name);
    AUTO_FREE char *draft = draft_path(self->order, file->name);
    file_draft copy = draft_open(path, draft);
    ablate_status status =
        copy.out ? read_checked(self->reader, file, copy.out, error) : ABLATE_FAILED;
    copy.failure = status == ABLATE_FAILED && !copy.failure ? errno : copy.failure;
    if (status == ABLATE_BAD_INPUT) {
        draft_discard(&copy);
    } else if (!draft_commit(&copy)) {
        status = fail_writing(path, error);
    }
    self->order->wanted[file - self->order->source->files] = status != ABLATE_OK;
    return status;
}

/* The converted bytes go the way of any other file, and so meet its checksum. */
static ablate_status install_form(const unpacker *self, const ablate_data_form *form,
                                  ablate_error *error) {
    const ablate_data_file *file = source_find_file(self->order->source, form->file);
    AUTO_FREE char *given = NULL;
    size_t given_bytes = 0;
    FILE *memory = open_memstream(&given, &given_bytes);
    ablate_status status =
        memory ? read_entry(self->reader, &(checksum){0}, memory, 2 * file->bytes, error)
               : ABLATE_FAILED;
    if ((memory && fclose(memory) != 0) || status == ABLATE_FAILED) {
        status = ablate_fail(error, ABLATE_FAILED, "%s does not fit in memory", form->name);
    }
    AUTO_FREE uint8_t *converted = memory_new((size_t)file->bytes, 1);
    if (status == ABLATE_OK &&
        !form->convert(converted, (size_t)file->bytes, (uint8_t *)given, given_bytes)) {
        status =
            ablate_fail(error, ABLATE_BAD_INPUT,
                        "is named as in %s, but is damaged or something else", form->description);
    }
    if (status == ABLATE_OK) {
        const unpacker inner = {self->order, self->given, archive_read_new()};
        archive_read_support_format_raw(inner.reader);
        (void)archive_read_open_memory(inner.reader, converted, (size_t)file->bytes);
        (void)archive_read_next_header(inner.reader, &(struct archive_entry *){NULL});
        status = install(&inner, file, error);
        archive_read_free(inner.reader);
    }
    return status;
}

/* An entry that is packed in its turn, as in a zip of .gz files, is first copied out. */
static ablate_status unpack_nested(const unpacker *self, const char *name, int64_t bytes,
                                   ablate_error *error) {
    AUTO_FREE char *draft = draft_path(self->order, name);
    FILE *out = fopen(draft, "wbxe");
    checksum counter = {0};
    ablate_status status =
        out ? read_entry(self->reader, &counter, out, 2 * bytes, error) : ABLATE_FAILED;
    if ((out && fclose(out) != 0) || status == ABLATE_FAILED) {
        status = fail_writing(draft, error);
    }
    if (status == ABLATE_OK) {
        status = unpack_parcel(self->order, (parcel){draft, name, self->given.label, true}, error);
    }
    (void)remove(draft);
    return status;
}

/* Says why a file was refused, which is no reason to stop looking. */
static ablate_status carry_on(const unpacker *self, const char *name, ablate_status status,
                              const ablate_error *error) {
    if (status == ABLATE_BAD_INPUT) {
        terminal_say("  %s: %s %s.", self->given.label, name, error->message);
    }
    return status == ABLATE_FAILED ? status : ABLATE_OK;
}

static ablate_status unpack_entry(const unpacker *self, const char *name, ablate_error *error) {
    const ablate_data_file *file = source_find_file(self->order->source, name);
    const ablate_data_file *download = source_find_download(self->order->source, name);
    const ablate_data_form *form = source_find_form(self->order->source, name);
    ablate_status status = ABLATE_OK;
    if (file && strlen(file->name) == strlen(name)) {
        status = install(self, file, error);
    } else if (form && form->file) {
        status = install_form(self, form, error);
    } else if (!self->given.nested && form) {
        status = unpack_nested(self, name, source_download_bytes(self->order->source), error);
    } else if (!self->given.nested && (file || download)) {
        status = unpack_nested(self, name, download ? download->bytes : file->bytes, error);
    }
    return carry_on(self, name, status, error);
}

static ablate_status unpack_entries(const unpacker *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    struct archive_entry *entry = NULL;
    int code = ARCHIVE_OK;
    while (status == ABLATE_OK) {
        code = archive_read_next_header(self->reader, &entry);
        if (code != ARCHIVE_OK && code != ARCHIVE_WARN) {
            break;
        }
        const char *path = archive_entry_pathname(entry);
        if (path && archive_entry_filetype(entry) == AE_IFREG &&
            unpack_wants(self->order, path_name(path))) {
            status = unpack_entry(self, path_name(path), error);
        } else if (path) {
            strings_add(self->order->passed_over, path);
        }
    }
    if (status == ABLATE_OK && code != ARCHIVE_EOF) {
        terminal_say("  %s: the archive is cut short or damaged.", self->given.label);
    }
    return status;
}

ablate_status unpack_parcel(const fetch_order *order, parcel given, ablate_error *error) {
    const ablate_data_file *file = source_find_file(order->source, given.name);
    if (file && !order->wanted[file - order->source->files]) {
        return ABLATE_OK;
    }
    const ablate_data_form *other = file ? NULL : source_find_form(order->source, given.name);
    wrapping form = other && other->file ? PLAIN : ARCHIVE;
    if (file) {
        form = strlen(file->name) == strlen(given.name) ? PLAIN : COMPRESSED;
    }
    unpacker self = {order, given};
    ablate_status status = ABLATE_OK;
    if (!open_reader(&self.reader, given.path, form)) {
        terminal_say("  %s: cannot be read%s: %s.", given.label,
                     form == ARCHIVE ? " as a tar or zip archive" : "", trouble_of(self.reader));
        strings_add(order->passed_over, given.label);
    } else if (file) {
        status = carry_on(&self, file->name, install(&self, file, error), error);
    } else if (form == PLAIN) {
        status = carry_on(&self, other->name, install_form(&self, other, error), error);
    } else {
        status = unpack_entries(&self, error);
    }
    archive_read_free(self.reader);
    return status;
}

bool unpack_wants(const fetch_order *order, const char *name) {
    const ablate_data_form *form = source_find_form(order->source, name);
    const bool holds_any = form && !form->file;
    const ablate_data_file *named =
        source_find_file(order->source, form && form->file ? form->file : name);
    for (size_t i = 0; order->source->files[i].name; i++) {
        const ablate_data_file *file = &order->source->files[i];
        if (order->wanted[i] && (file == named || holds_any ||
                                 (file->download && string_equal(file->download, name)))) {
            return true;
        }
    }
    return false;
}

void unpack_tidy(const fetch_order *order) {
    AUTO(strings) names = file_list(order->folder);
    for (size_t i = 0; i < names.count; i++) {
        if (string_ends_with(names.items[i], DRAFT_ENDING)) {
            AUTO_FREE char *path = path_join(order->folder, names.items[i]);
            (void)remove(path);
        }
    }
}
