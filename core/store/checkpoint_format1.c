/* Format 1 had no named numbers. After the tensors ("OWNER: NAME") came each plugin's state and
 * each of its `host_state` ("OWNER"), as the exclusive or with what they held before the first
 * step. */
#include "store/checkpoint_file.h"

#include "base/memory.h"

#include <string.h>

/* Where the numbers lay that the shipped plugins now name. All started as zero, so the exclusive or
 * is their value. */
static const struct {
    const char *owner, *name;
    size_t number, offset, bytes; /* no bytes: the whole block */
} places[] = {
    {"host", "pace"},
    {"optimizer muon", "rescaled_in", 0, 40, 8},
    {"optimizer normalized_sgd", "rescaled_in", 0, 40, 8},
    {"optimizer schedule_free_adamw", "highest_lr", 0, 32, 8},
    {"optimizer schedule_free_adamw", "weight_sum", 0, 40, 8},
    {"trick hard_examples", "shown", 0, 136, 4},
    {"trick hard_examples", "listed", 0, 140, 4},
    {"trick hard_examples", "examples", 2},
    {"trick hard_examples", "order", 3},
};

/* Takes `name`. */
static void add(checkpoint_reader *self, char *name, const char *start, size_t bytes) {
    checkpoint_block *added = ARRAY_PUSH(self->blocks, self->block_count);
    *added = (checkpoint_block){.start = start, .bytes = bytes, .is_optional = true};
    added->name = name;
}

static bool is_zero(const checkpoint_block *block) {
    size_t i = 0;
    while (i < block->bytes && block->start[i] == 0) {
        i++;
    }
    return i == block->bytes;
}

/* In both forms, since a user's plugin of the same name still has the old one. */
static void add_host_memory(checkpoint_reader *self, const checkpoint_block *old, size_t number) {
    if (!is_zero(old)) {
        add(self, checkpoint_unnamed_block(old->name, number), old->start, old->bytes);
    }
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *group = string_after(old->name, places[i].owner);
        if (group && (group[0] == '\0' || group[0] == ' ') && places[i].number == number &&
            places[i].offset + places[i].bytes <= old->bytes) {
            add(self, string_printf("%s: %s", old->name, places[i].name),
                old->start + places[i].offset, places[i].bytes ? places[i].bytes : old->bytes);
        }
    }
}

void checkpoint_migrate_format1(checkpoint_reader *self) {
    AUTO_FREE checkpoint_block *old = self->blocks;
    const size_t count = self->block_count;
    self->blocks = NULL;
    self->block_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t number = 0;
        for (size_t k = 0; k < i; k++) {
            number += string_equal(old[k].name, old[i].name);
        }
        if (strstr(old[i].name, ": ")) {
            add(self, string_copy(old[i].name), old[i].start, old[i].bytes);
            self->blocks[self->block_count - 1].is_optional = string_after(old[i].name, "model ");
        } else {
            add_host_memory(self, &old[i], number);
        }
    }
    for (size_t i = 0; i < count; i++) {
        free(old[i].name);
    }
}
