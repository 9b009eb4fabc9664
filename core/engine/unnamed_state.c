#include "engine/host_memory.h"

#include "base/memory.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void watch(host_memory *self, span memory, bool is_plugin_state) {
    if (memory.owner && memory.owner->variant != ALL_VARIANTS) {
        return;
    }
    unsigned char *copy = memcpy(memory_new(1, memory.bytes), memory.start, memory.bytes);
    *ARRAY_PUSH(self->regions, self->count) = (host_region){memory, is_plugin_state, copy};
}

static void watch_plugin(host_memory *self, const instance *owner) {
    const plugin_instance *loaded = &owner->instance;
    watch(self, (span){loaded->state, loaded->plugin->entry.state_size, owner}, true);
}

host_memory host_memory_watch(const training *run) {
    host_memory self = {.run = run};
    watch_plugin(&self, &run->model);
    for (size_t i = 0; i < run->group_count; i++) {
        if (run->groups[i].shown.param_count > 0) {
            watch_plugin(&self, &run->groups[i].optimizer);
        }
    }
    for (size_t i = 0; i < run->trick_count; i++) {
        watch_plugin(&self, &run->tricks[i]);
    }
    for (size_t i = 0; i < run->host_state_count; i++) {
        watch(&self, run->host_states[i], false);
    }
    return self;
}

void host_memory_free(host_memory *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->regions[i].at_first);
    }
    free(self->regions);
    *self = (host_memory){0};
}

unsigned char *host_memory_change(const host_memory *self, const host_region *region) {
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
    return change;
}

void host_memory_apply(const host_region *region, const unsigned char *change) {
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

static bool changes_an_address(const host_memory *self, const host_region *region) {
    static const unsigned char same[sizeof(void *)] = {0};
    const unsigned char *now = region->memory.start;
    unsigned char *change = host_memory_change(self, region);
    bool found = false;
    for (size_t i = 0; i + sizeof same <= region->memory.bytes && !found; i += sizeof same) {
        found = memcmp(change + i, same, sizeof same) != 0 &&
                (is_address(now + i) || is_address(region->at_first + i));
    }
    free(change);
    return found;
}

static const char *find_fault(const host_memory *self, const host_region *region) {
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

ablate_status host_memory_check(const host_memory *self, ablate_error *error) {
    for (size_t i = 0; i < self->count; i++) {
        const host_region *region = &self->regions[i];
        const char *fault = region->is_plugin_state ? find_fault(self, region) : NULL;
        if (fault) {
            char *name = instance_name(region->memory.owner);
            (void)ablate_fail(error, ABLATE_BAD_INPUT,
                              "%s %s; see host_state and transient in <ablate/trial.h>", name,
                              fault);
            free(name);
            return ABLATE_BAD_INPUT;
        }
    }
    return ABLATE_OK;
}
