/* What is said of a GPU that cannot be used, and what a CPU is called. */
#include "processor_name.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

#define WARNING "warning: using the CPU, as this machine's GPU cannot be used: "

static int enter(void **state) {
    const int failed = scratch_enter(state);
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("MOCK_NVML", "nvml.txt", 1);
    write_file("nvml.txt", "gpu GPU-a\n");
    write_file("a.txt", "Some text, and some more of it, and more, and yet more of it.\n");
    write_file("a.ini", "[experiment]\nextends = recipes/lm-bytes.ini\nseeds = 2\n"
                        "[dataset]\npath = a.txt\ncontext = 4\n[model]\ndepth = 1\n"
                        "[train]\nsteps = 1\nbatch_size = 2\n");
    return failed;
}

static void assert_warned_once(process ended, const char *cause) {
    assert_status(ended, 0);
    assert_contains(ended.err, WARNING);
    assert_contains(ended.err, cause);
    assert_lacks(strstr(ended.err, WARNING) + 1, WARNING);
    process_free(&ended);
}

static void assert_silent(process ended) {
    assert_status(ended, 0);
    assert_lacks(ended.err, "GPU");
    process_free(&ended);
}

/* NVML shows GPUs, but the build has no back end for them, or CUDA's driver is too old. */
static void auto_says_why_it_takes_the_cpu(void **state) {
    (void)state;
    setenv("LD_LIBRARY_PATH", MOCK_NVML_FOLDER ":" OLD_DRIVER_FOLDER, 1);
#ifdef WITH_CUDA
    const char *cause = "the driver supports CUDA 11.4, and this build uses CUDA 1";
#else
    const char *cause = "needs the CUDA toolkit";
#endif
    assert_warned_once(run_ablate("run", "a.ini", "--jobs=2"), cause);
    assert_warned_once(run_ablate("trial", "a.ini"), cause);
    assert_silent(run_ablate("trial", "a.ini", "--device=cpu"));
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_silent(run_ablate("trial", "a.ini"));
}

static void a_back_end_that_does_not_load_is_named(void **state) {
    (void)state;
    write_file("backends/broken.so", "");
    setenv("ABLATE_PLUGIN_PATH", "backends", 1);
    setenv("LD_LIBRARY_PATH", MOCK_NVML_FOLDER ":" OLD_DRIVER_FOLDER, 1);
#ifdef WITH_CUDA
    write_file("lib/libcublasLt.so.12", "");
    write_file("lib/libcublasLt.so.13", "");
    setenv("LD_LIBRARY_PATH", "lib:" MOCK_NVML_FOLDER, 1);
    assert_warned_once(run_ablate("trial", "a.ini"), "libcublasLt");
#else
    assert_warned_once(run_ablate("trial", "a.ini"), "broken.so");
#endif
    unsetenv("ABLATE_PLUGIN_PATH");
}

static void each_kind_of_cpu_has_a_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"processor\t: 0\nmodel\t\t: 85\nmodel name\t: Intel Xeon\n", "Intel Xeon"},
        {"CPU implementer\t: 0x41\nCPU variant\t: 0x0\nCPU part\t: 0xd4f\n", "Arm Neoverse V2"},
        {"CPU implementer\t: 0x61\nCPU part\t: 0x023\n\nCPU part\t: 0x022\n",
         "Arm CPU (implementer 0x61, part 0x023)"},
        {"", "CPU"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char name[PROCESSOR_NAME_BYTES];
        write_file("cpuinfo", cases[i][0]);
        processor_name_read(name, "cpuinfo");
        assert_string_equal(name, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(auto_says_why_it_takes_the_cpu, enter, scratch_leave),
        cmocka_unit_test_setup_teardown(a_back_end_that_does_not_load_is_named, enter,
                                        scratch_leave),
        scratch_test(each_kind_of_cpu_has_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
