// The mma.sync kernels' plans for each kind of card. It needs no GPU.
#include "mma/plan.h"

#include <csetjmp>
#include <cstdarg>
#include <random>

extern "C" {
#include <cmocka.h>
}

namespace {

using namespace mma;

constexpr int kib = 1024;
constexpr Card t4 = {40, 64 * kib, 0, false};
constexpr Card a100 = {108, 164 * kib, kib, true};
constexpr Card rtx4090 = {128, 100 * kib, kib, true};
constexpr Card h100 = {132, 228 * kib, kib, true};
constexpr Card cards[] = {t4, a100, rtx4090, h100};

bool holds(const Card &card, int blocks, int64_t block_bytes) {
    return blocks * (block_bytes + card.reserved_bytes) <= card.sm_bytes;
}

void assert_covers(const Strips &strips, int width, int unit) {
    assert_in_range(strips.pixels, unit, most_strip_pixels);
    assert_int_equal(strips.pixels % unit, 0);
    assert_in_range(width, (strips.across - 1) * strips.pixels + 1, strips.across * strips.pixels);
}

void takes_all_the_blocks_and_then_all_the_stages_that_fit(void **) {
    std::mt19937 random(1);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    for (int turn = 0; turn < 20000; turn++) {
        const Card &card = cards[turn % 4];
        const Need need = {up_to(3 * kib), up_to(40 * kib), up_to(up_to(300 * kib)), up_to(3),
                           up_to(most_stages)};
        const auto bytes = [&](int stages) {
            return need.static_bytes + need.fixed_bytes + stages * need.stage_bytes;
        };
        const Residency room = fit(card, need);
        assert_in_range(room.blocks, 0, need.most_blocks);
        assert_true(room.blocks == need.most_blocks || !holds(card, room.blocks + 1, bytes(1)));
        if (room.blocks > 0) {
            const int most = card.copies_ahead ? need.most_stages : 1;
            assert_in_range(room.stages, 1, most);
            assert_int_equal(need.static_bytes + room.bytes, bytes(room.stages));
            assert_true(holds(card, room.blocks, bytes(room.stages)));
            assert_true(room.stages == most || !holds(card, room.blocks, bytes(room.stages + 1)));
        }
    }
}

void every_width_has_two_blocks_on_an_sm(void **) {
    for (const Card &card : cards) {
        for (int unit = 1; unit <= 2; unit++) {
            for (int width = unit; width <= 300; width += unit) {
                const Strips forward = plan_convolution(card, {width, unit, 16 * width, 4});
                assert_covers(forward, width, unit);
                assert_true(
                    holds(card, 2, ConvolutionShape::static_bytes + forward.residency.bytes));
                const Strips backward = plan_filter_gradient(card, {width, unit == 2});
                assert_covers(backward, width, unit);
                assert_true(holds(card, 2, backward.residency.bytes));
            }
        }
    }
}

void each_card_has_its_plan(void **) {
    struct Cut {
        int pixels, stages;
    };
    const struct {
        Card card;
        Cut convolution, gradient, pooled_gradient;
    } plans[] = {
        {t4, {7, 1}, {5, 1}, {2, 1}},
        {rtx4090, {8, 1}, {8, 1}, {6, 1}},
        {a100, {8, 2}, {8, 2}, {8, 1}},
        {h100, {8, 3}, {8, 3}, {8, 2}},
    };
    const auto assert_cut = [](const Strips &strips, const Cut &expected) {
        assert_int_equal(strips.pixels, expected.pixels);
        assert_int_equal(strips.residency.stages, expected.stages);
    };
    for (const auto &plan : plans) {
        assert_cut(plan_convolution(plan.card, {56, 1, 56 * 8, 1}), plan.convolution);
        assert_cut(plan_filter_gradient(plan.card, {56, false}), plan.gradient);
        assert_cut(plan_filter_gradient(plan.card, {56, true}), plan.pooled_gradient);
    }
}

void a_small_batch_has_narrow_strips_to_fill_the_card(void **) {
    assert_int_equal(plan_convolution(a100, {8, 1, 8 * 64, 1}).across, 1);
    assert_int_equal(plan_convolution(a100, {8, 1, 8 * 2, 1}).across, 4);
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(takes_all_the_blocks_and_then_all_the_stages_that_fit),
        cmocka_unit_test(every_width_has_two_blocks_on_an_sm),
        cmocka_unit_test(each_card_has_its_plan),
        cmocka_unit_test(a_small_batch_has_narrow_strips_to_fill_the_card),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
