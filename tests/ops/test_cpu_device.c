/* The CPU back end as a device. Like `ablate`, this program has GSL's BLAS loaded before it. */
#include "base/text.h"
#include "ops/cpu_test.h"

#include <dlfcn.h>
#include <link.h>

static const char *library_of(const void *address) {
    Dl_info info;
    return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

/* Looks through the addresses that the loader has written into the back end, and so reads
 * between its constants. */
__attribute__((no_sanitize("address"))) static int list_bound_libraries(struct dl_phdr_info *object,
                                                                        size_t size, void *names) {
    (void)size;
    for (int i = 0; string_ends_with(object->dlpi_name, "/cpu.so") && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_GNU_RELRO) {
            continue;
        }
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
        const char *start = (const char *)(object->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; at + sizeof(void *) <= segment->p_memsz; at += sizeof(void *)) {
            text_printf(names, "%s\n", library_of(*(void *const *)(start + at)));
        }
    }
    return 0;
}

static void products_come_from_openblas_and_not_from_gsl(void **state) {
    (void)state;
    assert_contains(library_of(dlsym(RTLD_DEFAULT, "cblas_sgemm")), "gslcblas");
    text libraries = {0};
    dl_iterate_phdr(list_bound_libraries, &libraries);
    assert_contains(text_string(&libraries), "openblas");
    assert_lacks(text_string(&libraries), "gslcblas");
    text_free(&libraries);
}

static void bad_requests_are_refused(void **state) {
    (void)state;
    test_device cpu;
    ablate_error error;
    assert_int_equal(test_device_open(&cpu, (device_spec){"cpu:3"}, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "cpu:3");
    assert_int_equal(test_device_open(&cpu, (device_spec){"cpu", "hopper"}, &error),
                     ABLATE_BAD_INPUT);
    assert_contains(error.message, "hopper");
}

static void families_are_found_by_name_and_revision(void **state) {
    const op_device *ops = &((fixture *)*state)->ops;
    assert_non_null(ops->backend->family(ops->handle, ABLATE_IMAGE_OPS, 1));
    assert_null(ops->backend->family(ops->handle, ABLATE_IMAGE_OPS, ABLATE_IMAGE_OPS_REVISION + 1));
    assert_null(ops->backend->family(ops->handle, "no such family", 1));
}

static void memory_is_aligned_counted_and_limited(void **state) {
    const op_device *ops = &((fixture *)*state)->ops;
    const size_t bytes = 1000000;
    void *memory = NULL;
    ablate_error error;
    for (int i = 0; i < 3; i++) {
        assert_int_equal(ops->backend->allocate(ops->handle, &memory, bytes, &error), ABLATE_OK);
        assert_int_equal((uintptr_t)memory % 256, 0);
        ops->backend->release(ops->handle, memory);
    }
    assert_in_range(ops->backend->info(ops->handle)->peak_bytes, bytes, 2 * bytes - 1);
    assert_int_equal(ops->backend->allocate(ops->handle, &memory, SIZE_MAX / 2, &error),
                     ABLATE_BAD_INPUT);
    assert_contains(error.message, "too little memory");
    assert_int_equal(ops->backend->wait(ops->handle, &error), ABLATE_OK);
}

static void an_op_without_room_for_its_scratch_fails_the_device(void **state) {
    const op_device *ops = &((fixture *)*state)->ops;
    const ablate_tensor huge = ABLATE_SHAPE(1, 1 << 24, 1 << 24);
    ops->tensor.orthogonalize(ops->handle, &huge, 1, (float[]){1, 0, 0}, 1);
    ablate_error error;
    assert_int_equal(ops->backend->wait(ops->handle, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "too little memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cpu_test(products_come_from_openblas_and_not_from_gsl),
        cpu_test(bad_requests_are_refused),
        cpu_test(families_are_found_by_name_and_revision),
        cpu_test(memory_is_aligned_counted_and_limited),
        cpu_test(an_op_without_room_for_its_scratch_fails_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
