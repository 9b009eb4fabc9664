#include "loader/descriptor.h"

#include "base/memory.h"
#include "base/status.h"
#include "loader/option.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool descriptor_name_is_valid(const char *name) {
    return name && *name && name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] == '\0';
}

static ablate_option *copy_options(const ablate_plugin *entry) {
    ablate_option *table = NULL;
    size_t count = 0;
    for (const char *row = (const char *)entry->options;; row += entry->option_size) {
        ablate_option *option = ARRAY_PUSH(table, count);
        if (row) {
            memory_copy_known(option, sizeof *option, row, entry->option_size);
        }
        if (!option->name) {
            return table;
        }
    }
}

static const char *flaw_of_option(const ablate_plugin *entry, const ablate_option *option) {
    const size_t size = option_field_size(option);
    if (!descriptor_name_is_valid(option->name)) {
        return "needs a name of lower-case letters, digits and underscores";
    }
    if (option_find(entry->options, option->name) != option) {
        return "is declared twice";
    }
    if (!size) {
        return "has an unknown type";
    }
    if (size > entry->state_size || option->offset > entry->state_size - size) {
        return "lies outside the state; set .state_size, and give the field its type's C type";
    }
    if (option->type == ABLATE_OPTION_CHOICE && (!option->choices || !option->choices[0])) {
        return "has no choices";
    }
    json_auto_t *preset = option_preset(option);
    return option->preset && !preset ? "has a preset that its own type or limits refuse" : NULL;
}

static const char *missing_model_hook(const ablate_model *model) {
    if (!model->groups || !model->groups[0]) {
        return "groups";
    }
    for (const char *const *group = model->groups; *group; group++) {
        if (!descriptor_name_is_valid(*group)) {
            return "groups named in lower-case letters, digits and underscores";
        }
    }
    if (model->describe) {
        const bool doubled = model->refresh || model->backpropagate || model->predict ||
                             model->score || model->calibrate || model->needs_unlabelled;
        return doubled ? "either describe or passes of its own" : NULL;
    }
    const uint32_t tokens = 1U << ABLATE_DATA_TOKENS;
    if (model->data_kinds & tokens && !model->score) {
        return "score, since it takes tokens";
    }
    const bool predicts = model->predict || model->data_kinds == tokens;
    const bool whole = model->setup && model->init && model->backpropagate && predicts;
    return whole ? NULL : "describe, or else setup, init, backpropagate and predict";
}

static const char *missing_dataset_hook(const ablate_dataset *data) {
    if (data->kind > ABLATE_DATA_TOKENS) {
        return "a known kind of data";
    }
    if (data->kind == ABLATE_DATA_TOKENS && !data->read) {
        return "read, since it gives tokens";
    }
    return data->load ? NULL : "load";
}

static const char *missing_hook(const plugin *copy) {
    const ablate_backend *backend = &copy->hooks.backend;
    switch (copy->entry.kind) {
    case ABLATE_KIND_OPTIMIZER:
        return copy->hooks.optimizer.update ? NULL : "update";
    case ABLATE_KIND_SCHEDULE:
        return copy->hooks.schedule.shape ? NULL : "shape";
    case ABLATE_KIND_DATASET:
        return missing_dataset_hook(&copy->hooks.dataset);
    case ABLATE_KIND_MODEL:
        return missing_model_hook(&copy->hooks.model);
    case ABLATE_KIND_BACKEND:
        return backend->open && backend->close && backend->family ? NULL : "open, close and family";
    default:
        return NULL;
    }
}

static ablate_status check_copy(const plugin *copy, ablate_error *error) {
    const ablate_plugin *entry = &copy->entry;
    if (!descriptor_name_is_valid(entry->name)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: a plugin needs a name of lower-case letters, digits and "
                           "underscores",
                           copy->path);
    }
    const char *missing = missing_hook(copy);
    if (missing) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s '%s' must provide %s", copy->path,
                           plugin_kind_name(entry->kind), entry->name, missing);
    }
    for (const ablate_option *option = entry->options; option->name; option++) {
        const char *flaw = flaw_of_option(entry, option);
        if (flaw) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s: option '%s' %s", copy->path,
                               option->name, flaw);
        }
    }
    return ABLATE_OK;
}

static ablate_status check_header(const ablate_plugin *entry, const char *path,
                                  ablate_error *error) {
    if (entry->abi_major &&
        (entry->abi_major != ABLATE_ABI_MAJOR || entry->abi_minor > ABLATE_ABI_MINOR)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: built for plugin ABI %u.%u, but this program has ABI %d.%d; "
                           "rebuild the plugin with this program's headers",
                           path, entry->abi_major, entry->abi_minor, ABLATE_ABI_MAJOR,
                           ABLATE_ABI_MINOR);
    }
    if (!entry->abi_major || entry->size < offsetof(ablate_plugin, summary) || !entry->hooks ||
        entry->option_size < offsetof(ablate_option, preset) || entry->kind < ABLATE_KIND_TRICK ||
        entry->kind > ABLATE_KIND_BACKEND) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: " ABLATE_ENTRY_SYMBOL
                           " must start with ABLATE_TRICK(hooks) or one of its siblings",
                           path);
    }
    return ABLATE_OK;
}

ablate_status descriptor_copy(plugin **copy, const ablate_plugin *entry, const char *path,
                              ablate_error *error) {
    *copy = NULL;
    TRY(check_header(entry, path, error));
    plugin *full = memory_new(1, sizeof *full);
    memory_copy_known(&full->entry, sizeof full->entry, entry, entry->size);
    memory_copy_known(&full->hooks, sizeof full->hooks, entry->hooks, entry->hooks_size);
    full->entry.hooks = &full->hooks;
    full->entry.options = copy_options(&full->entry);
    full->entry.summary = full->entry.summary ? full->entry.summary : "";
    full->path = string_copy(path);
    const ablate_status status = check_copy(full, error);
    if (status == ABLATE_OK) {
        *copy = full;
    } else {
        descriptor_free(full);
    }
    return status;
}

void descriptor_free(plugin *copy) {
    if (copy) {
        free((void *)copy->entry.options);
        free(copy->path);
        free(copy);
    }
}

const char *plugin_kind_name(ablate_kind kind) {
    static const char *const names[] = {
        [ABLATE_KIND_TRICK] = "trick",       [ABLATE_KIND_OPTIMIZER] = "optimizer",
        [ABLATE_KIND_SCHEDULE] = "schedule", [ABLATE_KIND_DATASET] = "dataset",
        [ABLATE_KIND_MODEL] = "model",       [ABLATE_KIND_BACKEND] = "backend",
    };
    return names[kind];
}

/* The gaps that a sanitizer keeps between variables are copied too, so no `memcpy` will do. */
__attribute__((no_sanitize_address)) static void copy_words(volatile uintptr_t *to,
                                                            const uintptr_t *from, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof *to; i++) {
        to[i] = from[i];
    }
}

/* Where the system forbids executable memory without a file, the segment stays as it is. */
static void detach_segment(uintptr_t base, const ElfW(Phdr) * segment) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const uintptr_t first = (base + segment->p_vaddr) / page * page;
    const size_t bytes =
        (base + segment->p_vaddr + segment->p_filesz - first + page - 1) / page * page;
    const int access = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                       (segment->p_flags & PF_X ? PROT_EXEC : 0);
    void *place = (void *)first; /* NOLINT(performance-no-int-to-ptr): the loader gives numbers */
    char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (copy == MAP_FAILED) {
        return;
    }
    copy_words((uintptr_t *)copy, place, bytes);
    __builtin___clear_cache(copy, copy + bytes);
    if (mprotect(copy, bytes, access) != 0 ||
        mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
        (void)munmap(copy, bytes);
    }
}

static int detach_if_holding(struct dl_phdr_info *library, size_t size, void *address) {
    (void)size;
    const ElfW(Phdr) *end = library->dlpi_phdr + library->dlpi_phnum;
    bool holds = false;
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < end; segment++) {
        holds = holds ||
                (segment->p_type == PT_LOAD &&
                 (uintptr_t)address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz);
    }
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; holds && segment < end; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R) {
            detach_segment(library->dlpi_addr, segment);
        }
    }
    return holds;
}

void library_detach(const void *address) {
    (void)dl_iterate_phdr(detach_if_holding, (void *)address);
}

/* The linker stores "rand" as the end of "srand", so names are matched by their ends. */
static bool imports_hidden_state(const struct link_map *library) {
    const char *names = NULL;
    size_t bytes = 0;
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB) {
            names = (const char *)entry->d_un.d_ptr; /* NOLINT(performance-no-int-to-ptr) */
        } else if (entry->d_tag == DT_STRSZ) {
            bytes = entry->d_un.d_val;
        }
    }
    static const char *const endings[] = {"rand", "random", "rand48", "strtok"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(endings) && names && !found; i++) {
        found = memmem(names, bytes, endings[i], strlen(endings[i]) + 1) != NULL;
    }
    return found;
}

bool plugin_suits_threads(const plugin *source) {
    Dl_info place;
    struct link_map *library = NULL;
    return source->entry.abi_minor >= 2 &&
           !(dladdr1(source->entry.name, &place, (void **)&library, RTLD_DL_LINKMAP) &&
             imports_hidden_state(library));
}
