#include "machine/host.h"
#include "support/support.h"

#include <ablate/cores.h>
#include <math.h>
#include <stdlib.h>

static nvml *open_scripted(const char *script) {
    write_file("nvml.txt", script);
    setenv("MOCK_NVML", "nvml.txt", 1);
    nvml *library = nvml_open();
    assert_non_null(library);
    return library;
}

static void gauges_come_from_the_gpu_with_that_uuid(void **state) {
    (void)state;
    nvml *library = open_scripted(
        "driver 580.1\ngpu GPU-b\npower_mw 1\ngpu GPU-a\nname Mock H100\npower_limit_mw 700000\n"
        "power_mw 71500 300000\nenergy_mj 5000000000000\nuse_percent 97\nclock_mhz 1755\n"
        "temperature_c 61\nthrottle_reasons 0x24\n"
        "pcie_generation 4\npcie_width 8\npcie_max_generation 5\npcie_max_width 16\n"
        "pcie_replays 3\ncorrected_errors 7\nuncorrected_errors 1\nprocesses 2\nmemory_used_bytes "
        "3145728\n");
    const nvml_gpu gpu = nvml_find(library, "GPU-a");
    const double expected[NVML_GAUGE_COUNT] = {700, 71.5, 5e9, 97, 1755, 61, 0x24, 4,
                                               8,   5,    16,  3,  7,    1,  2,    3};
    for (int gauge = 0; gauge < NVML_GAUGE_COUNT; gauge++) {
        assert_true(nvml_read(gpu, (nvml_gauge)gauge) == expected[gauge]);
    }
    assert_true(nvml_read(gpu, NVML_POWER_W) == 300);
    assert_true(nvml_read(gpu, NVML_POWER_W) == 300);
    const nvml_text name = nvml_name(gpu);
    const nvml_text driver = nvml_driver(library);
    assert_string_equal(name.string, "Mock H100");
    assert_string_equal(driver.string, "580.1");
    nvml_close(library);
}

static void what_is_unavailable_is_never_zero(void **state) {
    (void)state;
    unsetenv("MOCK_NVML");
    assert_null(nvml_open());
    nvml *library = open_scripted("gpu GPU-a\n");
    const nvml_gpu gpus[] = {nvml_find(library, "GPU-a"), nvml_find(library, "GPU-other"),
                             nvml_find(library, NULL), nvml_find(NULL, "GPU-a")};
    for (int i = 0; i < 4; i++) {
        assert_int_equal(gpus[i].handle != NULL, i == 0);
        assert_int_equal(nvml_name(gpus[i]).string[0], '\0');
        for (int gauge = 0; gauge < NVML_GAUGE_COUNT; gauge++) {
            assert_true(isnan(nvml_read(gpus[i], (nvml_gauge)gauge)));
        }
    }
    assert_int_equal(nvml_driver(NULL).string[0], '\0');
    nvml_close(library);
}

static void power_capping_is_told_from_faults(void **state) {
    (void)state;
    const nvml_throttle capped = nvml_throttle_of(0x04);
    assert_true(capped.power_cap && !capped.heat && !capped.hardware);
    assert_true(nvml_throttle_of(0x20).heat && nvml_throttle_of(0x40).heat);
    assert_true(nvml_throttle_of(0x08).hardware && nvml_throttle_of(0x80).hardware);
    const nvml_throttle unknown = nvml_throttle_of(NAN);
    assert_false(unknown.power_cap || unknown.heat || unknown.hardware);
}

static host_fingerprint fingerprint_with(const char *script) {
    nvml *library = open_scripted(script);
    const host_fingerprint fingerprint = host_fingerprint_of(library);
    nvml_close(library);
    return fingerprint;
}

static void a_host_is_its_set_of_gpus(void **state) {
    (void)state;
    const host_fingerprint first = fingerprint_with("gpu GPU-a\ngpu GPU-b\n");
    const host_fingerprint reordered = fingerprint_with("gpu GPU-b\ngpu GPU-a\n");
    const host_fingerprint other = fingerprint_with("gpu GPU-a\ngpu GPU-c\n");
    const host_fingerprint bare = host_fingerprint_of(NULL);
    assert_int_equal(first.gpus, 2);
    assert_string_equal(first.hex, reordered.hex);
    assert_string_not_equal(first.hex, other.hex);
    assert_int_equal(bare.gpus, 0);
    assert_string_not_equal(bare.hex, "");
}

static void the_tightest_cpu_quota_limits_the_cores(void **state) {
    (void)state;
    write_file("listing", "0::/job/step\n");
    write_file("mount/job/step/cpu.max", "max 100000\n");
    assert_int_equal(ablate_cgroup_cores(64, "listing", "mount"), 64);
    write_file("mount/job/cpu.max", "250000 100000\n");
    assert_int_equal(ablate_cgroup_cores(64, "listing", "mount"), 3);
    assert_int_equal(ablate_cgroup_cores(2, "listing", "mount"), 2);
    /* A container of version 1 sees its own group at the top, under the host's name for it. */
    write_file("listing", "5:cpuset:/a\n4:cpu,cpuacct:/docker/1f\n");
    write_file("mount/cpu/cpu.cfs_period_us", "100000\n");
    write_file("mount/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(ablate_cgroup_cores(64, "listing", "mount"), 64);
    write_file("mount/cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(ablate_cgroup_cores(64, "listing", "mount"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(gauges_come_from_the_gpu_with_that_uuid),
        scratch_test(what_is_unavailable_is_never_zero),
        cmocka_unit_test(power_capping_is_told_from_faults),
        scratch_test(a_host_is_its_set_of_gpus),
        scratch_test(the_tightest_cpu_quota_limits_the_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
