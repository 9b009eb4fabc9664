#include "engine/training.h"

#include "base/memory.h"
#include "store/checkpoint_file.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void watch(unnamed_state *self, span memory, const char *owner, size_t number) {
    unsigned char *copy = memcpy(memory_new(1, memory.bytes), memory.start, memory.bytes);
    memory.name = checkpoint_unnamed_block(owner, number);
    *ARRAY_PUSH(self->regions, self->count) = (unnamed_region){memory, number, copy};
}

static void watch_plugin(unnamed_state *self, const instance *owner) {
    const training *run = self->run;
    bool is_named = false;
    for (size_t i = 0; i < run->kept_count; i++) {
        is_named = is_named || run->kept[i].owner == owner;
    }
    if (is_named || owner->variant != ALL_VARIANTS) {
        return;
    }
    AUTO_FREE char *name = instance_name(owner);
    const plugin_instance *loaded = &owner->instance;
    watch(self, (span){loaded->state, loaded->plugin->entry.state_size, owner}, name, 0);
    for (size_t i = 0, number = 1; i < run->host_state_count; i++) {
        if (run->host_states[i].owner == owner) {
            watch(self, run->host_states[i], name, number++);
        }
    }
}

unnamed_state unnamed_state_watch(const training *run) {
    unnamed_state self = {.run = run};
    watch_plugin(&self, &run->model);
    for (size_t i = 0; i < run->group_count; i++) {
        if (run->groups[i].shown.param_count > 0) {
            watch_plugin(&self, &run->groups[i].optimizer);
        }
    }
    for (size_t i = 0; i < run->trick_count; i++) {
        watch_plugin(&self, &run->tricks[i]);
    }
    return self;
}

void unnamed_state_free(unnamed_state *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->regions[i].at_first);
        free(self->regions[i].memory.name);
    }
    free(self->regions);
    *self = (unnamed_state){0};
}

unsigned char *unnamed_state_change(const unnamed_state *self, const unnamed_region *region) {
    const unsigned char *now = region->memory.start;
    const size_t bytes = region->memory.bytes;
    unsigned char *change = memory_new(1, bytes);
    for (size_t i = 0; i < bytes; i++) {
        change[i] = now[i] ^ region->at_first[i];
    }
    for (size_t i = 0; i < self->run->transient_count; i++) {
        const span *left_out = &self->run->transients[i];
        const uintptr_t offset = (uintptr_t)left_out->start - (uintptr_t)now;
        if (offset < bytes) {
            memset(change + offset, 0,
                   left_out->bytes < bytes - offset ? left_out->bytes : bytes - offset);
        }
    }
    for (size_t i = 0; i < bytes; i++) {
        if (change[i]) {
            return change;
        }
    }
    free(change);
    return NULL;
}

void unnamed_state_apply(const unnamed_region *region, const unsigned char *change) {
    unsigned char *now = region->memory.start;
    for (size_t i = 0; i < region->memory.bytes; i++) {
        now[i] ^= change[i];
    }
}

/* Whether this process has something mapped there, which covers a GPU's memory too. Below the
 * program itself lie only reserved ranges, which a count or two small numbers could hit. */
static bool is_address(const unsigned char *word) {
    char *pointer = NULL;
    memcpy((void *)&pointer, word, sizeof pointer);
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    return (uintptr_t)pointer >= (uintptr_t)is_address / 2 &&
           msync(pointer - ((uintptr_t)pointer % page), page, MS_ASYNC) == 0;
}

static bool changes_an_address(const unnamed_state *self, const unnamed_region *region) {
    static const unsigned char same[sizeof(void *)] = {0};
    const unsigned char *now = region->memory.start;
    AUTO_FREE unsigned char *change = unnamed_state_change(self, region);
    bool found = false;
    for (size_t i = 0; change && i + sizeof same <= region->memory.bytes && !found;
         i += sizeof same) {
        found = memcmp(change + i, same, sizeof same) != 0 &&
                (is_address(now + i) || is_address(region->at_first + i));
    }
    return found;
}

static const char *find_fault(const unnamed_state *self, const unnamed_region *region) {
    const instance *owner = region->memory.owner;
    bool accounted_for = !owner->instance.plugin->entry.destroy;
    for (size_t i = 0; i < self->run->transient_count; i++) {
        accounted_for = accounted_for || self->run->transients[i].owner == owner;
    }
    if (!accounted_for) {
        return "allocates memory of its own";
    }
    return changes_an_address(self, region) ? "changes an address in its state" : NULL;
}

ablate_status unnamed_state_check(const unnamed_state *self, ablate_error *error) {
    for (size_t i = 0; i < self->count; i++) {
        const unnamed_region *region = &self->regions[i];
        const char *fault = region->number == 0 ? find_fault(self, region) : NULL;
        if (fault) {
            AUTO_FREE char *name = instance_name(region->memory.owner);
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s %s; see keep in <ablate/trial.h>", name,
                               fault);
        }
    }
    return ABLATE_OK;
}
