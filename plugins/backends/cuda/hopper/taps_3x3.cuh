// The stages of a padded 3x3 convolution of stride 1: one for each dy and chunk of the depth, with
// all three dx. In fp8 the same stage holds 64 channels, and only the instruction differs.
#pragma once

#include "hopper/convolve.cuh"

namespace hopper {

struct Taps3x3 {
    static constexpr int most_classes = 1;
    CUtensorMap in;

    __host__ __device__ int class_bits() const {
        return 0;
    }
    void describe_inputs(ablate_device *device, const Map &map, int images, int pixels) {
        in = describe_map(device, map, {PackedFilters::chunk_depth, images, pixels + 2});
    }
    __device__ void prefetch_maps() const {
        prefetch(in);
    }

    CUtensorMap describe_addend(ablate_device *device, const Map &map, Box box, Columns) const {
        return describe_map(device, map, box);
    }
    __device__ Corner addend_corner(const Tile &tile) const {
        return tile.out;
    }

    __device__ int stages(const Convolution &job, const Tile &, int y) const {
        return (end_dy(job, y) - first_dy(y)) * job.filters.depth_chunks;
    }

    template <typename Shape>
    __device__ void load(StageLoader<Shape> &loader, const Convolution &job, const Tile &tile,
                         int y) const {
        for (int dy = first_dy(y); dy < end_dy(job, y); dy++) {
#pragma unroll 1
            for (int chunk = 0; chunk < job.filters.depth_chunks; chunk++) {
                loader.load(
                    in,
                    {chunk * PackedFilters::chunk_depth, tile.out.image,
                     Shape::window * tile.out.x - 1, y + dy - 1},
                    Shape::pixels + 2,
                    job.filters.block(tile.out.channel / PackedFilters::tile_rows, dy, chunk), 3);
            }
        }
    }

    template <Kind kind, typename Shape, typename AtEnd>
    __device__ void multiply(float (&sums)[Shape::columns / 2], SharedLayout<Shape> shared,
                             typename SharedLayout<Shape>::Place &place, const Convolution &job,
                             const Tile &, int count, AtEnd at_end) const {
        const auto in_operands = [&]<Operands operands>() {
            const auto issue = [&](int stage, uint64_t filters, uint64_t inputs) {
                begin_products();
#pragma unroll
                for (int slice = 0; slice < 6; slice++) {
                    const int dx = slice / 2;
                    const int depth_bytes = slice % 2 * 32;
                    hopper::multiply<Shape::columns, operands>(
                        sums, filters + (dx * PackedFilters::tap_bytes + depth_bytes) / 16,
                        inputs + (dx * Shape::images * 64 + depth_bytes) / 16,
                        stage > 0 || slice > 0);
                }
                commit_products();
            };
            multiply_stages(sums, shared, place, count, issue, at_end);
        };
        constexpr Operands bytes = is_backward(kind) ? Operands::e4m3_e5m2 : Operands::e4m3_e4m3;
        if (kind != Kind::infer && job.fp8) {
            in_operands.template operator()<bytes>();
        } else {
            in_operands.template operator()<Operands::halves>();
        }
    }

  private:
    __device__ static int first_dy(int y) {
        return y == 0 ? 1 : 0;
    }
    __device__ static int end_dy(const Convolution &job, int y) {
        return min(3, job.in.height + 1 - y);
    }
};

template <Kind kind>
int convolve_plain(ablate_device *device, const Convolution &job) {
    return launch_cheapest<kind, TileShape<15, 16>, TileShape<13, 16>, TileShape<7, 32>,
                           TileShape<6, 32>, TileShape<5, 48>, TileShape<3, 64>, TileShape<2, 80>,
                           TileShape<16, 16>, TileShape<8, 32>, TileShape<4, 64>>(device, job,
                                                                                  Taps3x3{});
}

template <Kind kind>
int convolve_and_pool(ablate_device *device, const Convolution &job) {
    return launch_cheapest<kind, TileShape<30, 8, 2>, TileShape<26, 8, 2>, TileShape<14, 16, 2>,
                           TileShape<12, 16, 2>, TileShape<10, 24, 2>, TileShape<6, 32, 2>,
                           TileShape<4, 48, 2>>(device, job, Taps3x3{});
}

// convolve_backward.cu
int convolve_backward(ablate_device *device, const Convolution &job);

} // namespace hopper
