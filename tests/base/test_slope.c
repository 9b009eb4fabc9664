/* The GPU tests' check of a gradient's scale. */
#include "support/slope.h"
#include "support/support.h"

#include <ablate/random.h>

enum { COUNT = 2000 };

/* One entry in 200 is drawn anew, as if its unit had tipped over. */
static bool passes(float scale) {
    static float found[COUNT];
    static float expected[COUNT];
    for (uint64_t i = 0; i < COUNT; i++) {
        expected[i] = ablate_random_normal(1, i);
        found[i] = scale * ablate_random_normal(i % 200 ? 1 : 2, i);
    }
    return slope_is_one("made up", found, expected, COUNT);
}

static void noise_passes_and_a_wrong_scale_does_not(void **state) {
    (void)state;
    assert_true(passes(1));
    assert_false(passes(0.9F));
    assert_false(passes(1.1F));
    assert_false(passes(0));
    assert_false(passes(NAN));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(noise_passes_and_a_wrong_scale_does_not)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
