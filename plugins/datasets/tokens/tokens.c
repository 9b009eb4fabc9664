/* Sequences for language models: the bytes of a text file, or a folder of uint16 shards. Both stay
 * on disk, and `load` looks at metadata alone. */
#include "corpus.h"
#include "loader.h"
#include "prepare.h"
#include "token_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct tokens {
    shard_options shards; /* first, so that its options' offsets hold here too */
    const char *path;
    int64_t context, group_tokens;
    bool prefetch;

    corpus source;
    loader *sequences;
} tokens;

static const char *const format_names[] = {[FORMAT_AUTO] = "auto",
                                           [FORMAT_TEXT] = "text",
                                           [FORMAT_UINT16] = "uint16",
                                           [FORMAT_UINT32] = "uint32",
                                           NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(tokens, path, PATH), .preset = "",
     .help = "A text file, whose bytes are the tokens, or a folder from 'ablate data prepare'"},
    {ABLATE_OPTION(tokens, context, INT), .preset = "1024", .min = 1, .max = 1U << 20U,
     .help = "The targets in a sequence"},
    {ABLATE_OPTION(shard_options, vocabulary, INT), .preset = "0", .max = MOST_VOCABULARY,
     .help = "The number of different tokens, if more than the data need; 0: as the data say"},
    {ABLATE_OPTION(tokens, group_tokens, INT), .preset = "67108864", .min = 1, .max = 1e12,
     .help = "Tokens that are read and shuffled together"},
    {ABLATE_OPTION(tokens, prefetch, BOOL), .preset = "true",
     .help = "Read the next group on a thread, while this one is in use"},
    {ABLATE_OPTION(shard_options, test_share, REAL), .preset = "0.05", .max = 0.9,
     .help = "For a text file and for prepare: the share at the end that is held out"},
    {ABLATE_OPTION(shard_options, format, CHOICE), .preset = "auto", .choices = format_names,
     .help =
         "For a text file and for prepare: what the files hold; auto also knows .npy and llm.c"},
    {ABLATE_OPTION(shard_options, shard_tokens, INT), .preset = "33554432", .min = 1, .max = 1e12,
     .help = "For prepare: the tokens in a shard"},
    {ABLATE_OPTION(shard_options, random_tokens, INT), .preset = "0", .max = 1e13,
     .help = "For prepare: in place of files, so many random tokens, for timing"},
    {0},
};

static ablate_status check(const void *state, ablate_error *error) {
    const tokens *self = state;
    if (self->shards.vocabulary == 1) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "a vocabulary needs two tokens or more");
    }
    if (self->group_tokens < self->context) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "group_tokens is %" PRId64 ", less than the context of %" PRId64,
                           self->group_tokens, self->context);
    }
    return ABLATE_OK;
}

static bool names_folder(const tokens *self) {
    struct stat facts;
    return stat(self->path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* However short the text, its test split has a sequence. */
static ablate_status split_text(tokens *self, int64_t bytes, ablate_error *error) {
    const int64_t share = llround(self->shards.test_share * (double)bytes);
    const int64_t held = share > self->context ? share : self->context + 1;
    if (bytes - held <= self->context) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has %" PRId64 " bytes, too few to train and test on with "
                           "dataset.context = %" PRId64,
                           self->path, bytes, self->context);
    }
    corpus *source = &self->source;
    source->is_text = true;
    source->vocabulary =
        self->shards.vocabulary ? (int32_t)self->shards.vocabulary : BYTE_VOCABULARY;
    const ablate_status status =
        corpus_add(&source->splits[TRAIN], (shard){strdup(self->path), 0, bytes - held}, error);
    return status == ABLATE_OK ? corpus_add(&source->splits[TEST],
                                            (shard){strdup(self->path), bytes - held, held}, error)
                               : status;
}

static ablate_status open_text(tokens *self, ablate_error *error) {
    token_file file;
    ablate_status status =
        token_file_open(&file, self->path, (token_format)self->shards.format, error);
    if (status == ABLATE_OK) {
        status = file.is_text ? split_text(self, file.values.count, error)
                              : ablate_fail(error, ABLATE_BAD_INPUT,
                                            "%s holds tokens, not text; make shards of them with "
                                            "'ablate data prepare tokens FILE... --out FOLDER', "
                                            "and name that folder",
                                            self->path);
    }
    token_file_close(&file);
    return status;
}

static ablate_status check_size(const shard *part, ablate_error *error) {
    struct stat facts;
    if (stat(part->path, &facts) != 0) {
        return fail_on(part->path, ABLATE_BAD_INPUT, error);
    }
    if (!S_ISREG(facts.st_mode) || facts.st_size != 2 * part->tokens) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has %lld bytes, but its manifest says %" PRId64
                           "; copy or prepare the folder again",
                           part->path, (long long)facts.st_size, 2 * part->tokens);
    }
    return ABLATE_OK;
}

static ablate_status check_split(const tokens *self, size_t which, ablate_error *error) {
    const token_split *split = &self->source.splits[which];
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < split->shard_count && status == ABLATE_OK; i++) {
        status = check_size(&split->shards[i], error);
    }
    if (status == ABLATE_OK && split->tokens <= self->context) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has %" PRId64 " %s tokens, too few for dataset.context = %" PRId64,
                           self->path, split->tokens, split_names[which], self->context);
    }
    return status;
}

static ablate_status open_shards(tokens *self, ablate_error *error) {
    ablate_status status = manifest_read(&self->source, self->path, error);
    for (size_t split = 0; split < SPLITS && status == ABLATE_OK; split++) {
        status = check_split(self, split, error);
    }
    const int64_t asked = self->shards.vocabulary;
    if (status == ABLATE_OK && asked && asked < self->source.vocabulary) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has a vocabulary of %d, but dataset.vocabulary is only %" PRId64,
                           self->path, self->source.vocabulary, asked);
    }
    return status;
}

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    (void)folder;
    tokens *self = state;
    /* Not in `check`, so that a recipe can leave the choice of data to its user. */
    if (!self->path[0]) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "tokens needs something to read: --set dataset.path=FILE names a text "
                           "file, or a folder from 'ablate data prepare tokens'");
    }
    const ablate_status status =
        names_folder(self) ? open_shards(self, error) : open_text(self, error);
    if (status != ABLATE_OK) {
        return status;
    }
    const corpus *source = &self->source;
    self->sequences = loader_new(source, self->context, self->group_tokens, self->prefetch);
    if (!self->sequences) {
        return out_of_memory(error);
    }
    data->shape->kind = ABLATE_DATA_TOKENS;
    data->shape->classes =
        self->shards.vocabulary ? (int32_t)self->shards.vocabulary : source->vocabulary;
    data->shape->context = (int32_t)self->context;
    data->train->count = loader_count(self->sequences, &source->splits[TRAIN]);
    data->test->count = loader_count(self->sequences, &source->splits[TEST]);
    return ABLATE_OK;
}

static ablate_status read_sequences(void *state, const ablate_sequence_request *request,
                                    ablate_error *error) {
    const tokens *self = state;
    return loader_read(self->sequences, request, error);
}

/* The shards count beside their manifest, since one may be overwritten in place. */
static void files(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor) {
    (void)folder;
    const tokens *self = state;
    char *manifest = names_folder(self) ? path_in(self->path, MANIFEST_NAME) : NULL;
    if (self->path[0]) {
        visit(visitor, manifest ? manifest : self->path);
    }
    corpus listed = {0};
    ablate_error ignored; /* `load` will explain */
    if (manifest && manifest_read(&listed, self->path, &ignored) == ABLATE_OK) {
        for (const token_split *split = listed.splits; split < listed.splits + SPLITS; split++) {
            for (size_t i = 0; i < split->shard_count; i++) {
                visit(visitor, split->shards[i].path);
            }
        }
    }
    corpus_free(&listed);
    free(manifest);
}

static void destroy(void *state) {
    tokens *self = state;
    loader_free(self->sequences);
    corpus_free(&self->source);
}

static ablate_status prepare(const void *state, ablate_preparation *job, ablate_error *error) {
    const tokens *self = state;
    return prepare_shards(&self->shards, job, error);
}

static ablate_status verify(const void *state,
                            void (*report)(void *listener, const char *path, bool sound),
                            void *listener, ablate_error *error) {
    const tokens *self = state;
    corpus listed = {0};
    const ablate_status status =
        names_folder(self) ? manifest_read(&listed, self->path, error) : ABLATE_OK;
    for (size_t split = 0; split < SPLITS && status == ABLATE_OK; split++) {
        for (size_t i = 0; i < listed.splits[split].shard_count; i++) {
            const shard *part = &listed.splits[split].shards[i];
            ablate_error ignored;
            report(listener, part->path,
                   check_size(part, &ignored) == ABLATE_OK &&
                       strcmp(sha256_of_file(part->path).hex, part->checksum.hex) == 0);
        }
    }
    corpus_free(&listed);
    return status;
}

static const void *extension(const char *name, uint32_t revision) {
    static const ablate_preparer preparer = {.prepare = prepare, .verify = verify};
    return strcmp(name, ABLATE_PREPARER) == 0 && revision <= ABLATE_PREPARER_REVISION ? &preparer
                                                                                      : NULL;
}

static bool outline(const void *state, ablate_data_shape *shape) {
    const tokens *self = state;
    *shape = (ablate_data_shape){ABLATE_DATA_TOKENS, (int32_t)self->shards.vocabulary,
                                 .context = (int32_t)self->context};
    return self->shards.vocabulary > 0;
}

static const ablate_dataset hooks = {.load = load,
                                     .files = files,
                                     .read = read_sequences,
                                     .kind = ABLATE_DATA_TOKENS,
                                     .outline = outline};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "tokens",
    .summary = "Your own text as bytes, or shards of tokens, for language models",
    .options = options,
    .state_size = sizeof(tokens),
    .check = check,
    .destroy = destroy,
    .extension = extension,
};
