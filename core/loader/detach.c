#include "loader/detach.h"

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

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
