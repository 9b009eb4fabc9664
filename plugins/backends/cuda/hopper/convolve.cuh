// Implicit-GEMM convolution on wgmma: the forward pass, and the gradient by the input.
//
// A tile is 64 channels x up to 256 "columns": a run of pixels of one row x some images. A stage
// holds 32 channels of one input row, with a pixel more on each side, and the filters of one dy.
// The three dx are offsets into that one copy. Rows of padding and outputs that pooling drops are
// never computed; the padding at a row's two ends is multiplied as zeros, since products of
// different widths cannot be in flight on the same registers.
//
// Blocks are persistent. One thread loads, and two store. Two warpgroups take turns on the tensor
// cores, each with tiles of its own, so one's epilogue runs under the other's products. The two
// blocks of a cluster work on different images and each fetches half of the filters for both, which
// leaves some 30 bytes of L2 traffic per clock and SM. The tensor cores bound wide layers, and
// memory those of 64 channels.
//
// In fp8 the same stage holds 64 channels, and only the instruction differs.
#pragma once

#include "hopper/epilogue.cuh"
#include "hopper/tensor_map.cuh"
#include "hopper/wgmma.cuh"

#include <algorithm>

namespace hopper {

constexpr int cluster_blocks = 2;

// Division by multiplication, exact below 2^24: a division would hold up a warpgroup between tiles.
struct Divisor {
    uint32_t value;
    uint64_t inverse = (uint64_t{1} << 40) / value + 1;

    // Returns the remainder, and leaves the quotient in `number`.
    __device__ int split(uint32_t &number) const {
        const auto quotient = static_cast<uint32_t>(number * inverse >> 40);
        const uint32_t remainder = number - quotient * value;
        number = quotient;
        return remainder;
    }
};

struct ConvolutionPlan {
    CUtensorMap in, out, raw;
    Convolution job;
    Divisor deep, across, down; // tiles along the channels, a row and a column
    int tiles;                  // for each block of a cluster
};

template <typename Shape>
struct SharedLayout {
    static constexpr int input_bytes = (Shape::pixels + 2) * Shape::images * 64;
    static constexpr int stage_bytes = round_up(PackedFilters::block_bytes + input_bytes, 1024);
    static constexpr int result_bytes = Shape::results * 128;
    static constexpr int barrier_room = 256;
    static constexpr int stages =
        (most_shared_bytes - 2 * result_bytes - barrier_room) / stage_bytes;
    static constexpr int bytes = stages * stage_bytes + 2 * result_bytes + barrier_room;
    using Place = RingPlace<stages>;
    static_assert(stages >= 4 && Place::barrier_bytes + 2 * Barrier::bytes <= barrier_room);

    uint32_t base;

    __device__ uint32_t filters(uint32_t stage) const {
        return base + stage * stage_bytes;
    }
    __device__ uint32_t inputs(uint32_t stage) const {
        return filters(stage) + PackedFilters::block_bytes;
    }
    __device__ uint32_t results(int warpgroup) const {
        return base + stages * stage_bytes + warpgroup * result_bytes;
    }
    __device__ Place first_place() const {
        return {results(2)};
    }
    __device__ Barrier results_ready(int warpgroup) const {
        return {results(2) + Place::barrier_bytes + warpgroup * Barrier::bytes};
    }
};

// A block's tiles come in rounds of two, one for each warpgroup. Channels vary fastest and images
// slowest, so that the tiles in flight across the GPU share their inputs in L2.
template <typename Shape>
struct Schedule {
    const ConvolutionPlan &plan;
    int index = blockIdx.x / cluster_blocks;

    __device__ int stride() const {
        return gridDim.x / cluster_blocks;
    }
    __device__ bool has_round() const {
        return index < plan.tiles;
    }
    __device__ void next_round() {
        index += 2 * stride();
    }
    __device__ Tile tile(int warpgroup) const {
        uint32_t rest = index + warpgroup * stride();
        Tile tile;
        tile.exists = rest < plan.tiles;
        tile.out.channel = plan.deep.split(rest) * PackedFilters::tile_rows;
        tile.out.x = plan.across.split(rest) * (Shape::pixels / Shape::window);
        tile.out.y = plan.down.split(rest);
        tile.out.image = (rest * cluster_blocks + blockIdx.x % cluster_blocks) * Shape::images;
        return tile;
    }
};

// The input rows that one row of a tile's convolution reads.
struct RowTaps {
    int y, first_dy, end_dy;

    __device__ RowTaps(const Convolution &job, const Tile &tile, int row)
        : y(row), first_dy(row == 0 ? 1 : 0),
          end_dy(tile.exists ? min(3, job.in.height + 1 - row) : first_dy) {}

    __device__ int stages(const Convolution &job) const {
        return (end_dy - first_dy) * job.filters.depth_chunks;
    }
};

template <typename Shape>
__device__ void load_tiles(const ConvolutionPlan &plan, SharedLayout<Shape> shared) {
    const Convolution &job = plan.job;
    const int share = PackedFilters::block_bytes / cluster_blocks;
    const int offset = blockIdx.x % cluster_blocks * share;
    auto place = shared.first_place();
    for (Schedule<Shape> schedule = {plan}; schedule.has_round(); schedule.next_round()) {
#pragma unroll 1
        for (int turn = 0; turn < 2 * Shape::window; turn++) {
            const Tile tile = schedule.tile(turn % 2);
            const RowTaps taps(job, tile, Shape::window * tile.out.y + turn / 2);
            for (int dy = taps.first_dy; dy < taps.end_dy; dy++) {
#pragma unroll 1
                for (int chunk = 0; chunk < job.filters.depth_chunks; chunk++, place.advance()) {
                    place.wait_until_empty();
                    place.full().arrive_expecting(PackedFilters::block_bytes + shared.input_bytes);
                    load_box(shared.inputs(place.stage), plan.in,
                             {chunk * PackedFilters::chunk_depth, tile.out.image,
                              Shape::window * tile.out.x - 1, taps.y + dy - 1},
                             place.full());
                    const char *filters =
                        job.filters.block(tile.out.channel / PackedFilters::tile_rows, dy, chunk);
                    broadcast_bytes(shared.filters(place.stage) + offset, filters + offset, share,
                                    place.full(), cluster_blocks);
                }
            }
        }
    }
}

// Named barriers, each with the next number for the second warpgroup. 0 is __syncthreads'.
constexpr int turn_barrier = 1;    // the warpgroup may start its products
constexpr int written_barrier = 3; // it has written a tile's results
constexpr int written_threads = warpgroup_threads + 32;

// What the backward epilogue finds in its buffer of results.
__host__ __device__ inline const half *tile_input(const Convolution &job) {
    return job.raw != nullptr ? job.raw : job.addend;
}

// A warp serves each warpgroup's buffer of results, so that the warpgroup never waits for a copy.
template <typename Shape, Epilogue epilogue>
__device__ void store_tiles(const ConvolutionPlan &plan, SharedLayout<Shape> shared,
                            int warpgroup) {
    const bool is_leader = threadIdx.x % 32 == 0;
    const Barrier ready = shared.results_ready(warpgroup);
    for (Schedule<Shape> schedule = {plan}; schedule.tile(warpgroup).exists;
         schedule.next_round()) {
        const Corner corner = schedule.tile(warpgroup).out;
        if (is_leader && epilogue == Epilogue::backward && tile_input(plan.job) != nullptr) {
            ready.arrive_expecting(shared.result_bytes);
            load_box(shared.results(warpgroup), plan.raw, corner, ready);
        } else if (is_leader) {
            ready.arrive();
        }
        __syncwarp();
        sync_threads(written_barrier + warpgroup, written_threads);
        if (is_leader) {
            store_box(plan.out, corner, shared.results(warpgroup));
            wait_for_stored_boxes();
        }
    }
}

// Multiplies `stages` stages, and calls `pass_turn` once the last has been issued.
template <Operands operands, typename Shape, typename PassTurn>
__device__ void multiply_row(float (&sums)[Shape::columns / 2], SharedLayout<Shape> shared,
                             typename SharedLayout<Shape>::Place &place, int stages,
                             PassTurn pass_turn) {
    const auto release = [&](Barrier empty) {
        if (threadIdx.x % 32 < cluster_blocks) {
            empty.arrive_in(threadIdx.x % 32);
        }
    };
    Barrier previous = {};
#pragma unroll 1
    for (int stage = 0; stage < stages; stage++, place.advance()) {
        const uint64_t filters = describe_operand<64>(shared.filters(place.stage));
        const uint64_t inputs = describe_operand<64>(shared.inputs(place.stage));
        place.wait_until_full();
        begin_products();
#pragma unroll
        for (int slice = 0; slice < 6; slice++) {
            const int dx = slice / 2;
            const int depth_bytes = slice % 2 * 32;
            multiply<Shape::columns, operands>(
                sums, filters + (dx * PackedFilters::tap_bytes + depth_bytes) / 16,
                inputs + (dx * Shape::images * 64 + depth_bytes) / 16, stage > 0 || slice > 0);
        }
        commit_products();
        if (stage == stages - 1) {
            pass_turn();
        }
        wait_for_products<1>();
        if (stage > 0) {
            release(previous);
        }
        previous = place.empty();
    }
    wait_for_products<0>();
    pin(sums);
    release(previous);
}

template <typename Shape, Epilogue epilogue>
__device__ void compute_tiles(const ConvolutionPlan &plan, SharedLayout<Shape> shared,
                              int warpgroup) {
    const Convolution &job = plan.job;
    const int slot = 2 * blockIdx.x + warpgroup;
    if (epilogue != Epilogue::infer) {
        clear_sums(job.sums, slot);
    }
    const auto await_turn = [&] { sync_threads(turn_barrier + warpgroup, 2 * warpgroup_threads); };
    const auto pass_turn = [&] {
        signal_threads(turn_barrier + 1 - warpgroup, 2 * warpgroup_threads);
    };
    if (warpgroup == 1) {
        pass_turn();
    }
    auto place = shared.first_place();
    uint32_t ready_parity = 0;
    GradientScale scale = {epilogue == Epilogue::backward ? job.begin_gradient() : float2{}};
    float sums[Shape::columns / 2] = {};
    for (Schedule<Shape> schedule = {plan}; schedule.has_round(); schedule.next_round()) {
        const Tile tile = schedule.tile(warpgroup);
        const Tile other = schedule.tile(1 - warpgroup);
        if (!tile.exists) {
            for (int row = 0; row < Shape::window; row++) {
                await_turn();
                pass_turn();
            }
            break;
        }
        TileResults<Shape, epilogue> results(job, tile, scale);
#pragma unroll
        for (int row = 0; row < Shape::window; row++) {
            const int others = RowTaps(job, other, Shape::window * other.out.y + row).stages(job);
            const int own = RowTaps(job, tile, Shape::window * tile.out.y + row).stages(job);
            place.skip(warpgroup == 1 ? others : 0);
            await_turn();
            const auto at_end = [&] {
                pass_turn();
                results.load_norms(); // under the last products
            };
            constexpr Operands bytes =
                epilogue == Epilogue::backward ? Operands::e4m3_e5m2 : Operands::e4m3_e4m3;
            if (epilogue != Epilogue::infer && job.fp8) {
                multiply_row<bytes>(sums, shared, place, own, at_end);
            } else {
                multiply_row<Operands::halves>(sums, shared, place, own, at_end);
            }
            place.skip(warpgroup == 0 ? others : 0);
            if (row + 1 < Shape::window) {
                results.keep_upper_row(sums);
            }
        }
        shared.results_ready(warpgroup).wait(ready_parity);
        ready_parity ^= 1;
        results.write(shared.results(warpgroup), sums);
        publish_to_copy_engine(); // would also wait for global stores, so those come after
        signal_threads(written_barrier + warpgroup, written_threads);
        results.store_choices();
        results.add_sums(slot);
    }
    if (warpgroup == 0) {
        await_turn();
    }
    if (epilogue == Epilogue::backward) {
        job.end_gradient(scale.factors, __half2float(__hmax(scale.peak.x, scale.peak.y)));
    }
}

template <typename Shape, Epilogue epilogue>
__global__ void __launch_bounds__(3 * warpgroup_threads, 1)
    convolve_tiles(const __grid_constant__ ConvolutionPlan plan) {
    extern __shared__ __align__(1024) char memory[];
    const SharedLayout<Shape> shared = {shared_address(memory)};
    if (threadIdx.x == 0) {
        prefetch(plan.in);
        prefetch(plan.out);
        shared.first_place().init(cluster_blocks * warpgroup_threads / 32);
        shared.results_ready(0).init(1);
        shared.results_ready(1).init(1);
        Barrier::publish_inits();
    }
    __syncthreads();
    sync_cluster();
    await_inputs();
    const int warpgroup = warpgroup_index();
    if (warpgroup == 2) {
        give_up_registers<40>();
        const int warp = __shfl_sync(whole_warp, threadIdx.x % warpgroup_threads / 32, 0);
        if (warp < 2) {
            store_tiles<Shape, epilogue>(plan, shared, warp);
        } else if (warp == 2 && threadIdx.x % 32 == 0) {
            load_tiles(plan, shared);
        }
    } else {
        take_registers<232>();
        compute_tiles<Shape, epilogue>(plan, shared, warpgroup);
    }
    __syncwarp();
    sync_cluster(); // a block's barriers must outlive the other block's last arrival
}

// How a job falls into tiles of one shape.
struct TileCount {
    int across, tiles, clusters;
    int64_t cost;
};

template <typename Shape>
TileCount tile_job(const ablate_device *device, const Convolution &job) {
    constexpr int overhead_in_columns = 16;
    const int across = ceil_div(Shape::window * job.out.width, Shape::pixels);
    const int tiles = job.filters.row_tiles * across * job.out.height *
                      ceil_div(job.out.batch, cluster_blocks * Shape::images);
    const int clusters = std::min(tiles, device->properties.multiProcessorCount / cluster_blocks);
    return {across, tiles, clusters,
            int64_t{ceil_div(tiles, clusters)} * (Shape::columns + overhead_in_columns)};
}

template <typename Shape, Epilogue epilogue>
int launch_tiles(ablate_device *device, const Convolution &job) {
    const TileCount count = tile_job<Shape>(device, job);
    const Box results = {PackedFilters::tile_rows, Shape::images, Shape::pixels / Shape::window};
    ConvolutionPlan plan = {
        .in = describe_map(device, job.in,
                           {PackedFilters::chunk_depth, Shape::images, Shape::pixels + 2}),
        .out = describe_map(device, job.out, results),
        .job = job,
        .deep = {static_cast<uint32_t>(job.filters.row_tiles)},
        .across = {static_cast<uint32_t>(count.across)},
        .down = {static_cast<uint32_t>(job.out.height)},
        .tiles = count.tiles,
    };
    if (epilogue == Epilogue::backward && tile_input(job) != nullptr) {
        plan.raw = describe_map(device, job.out.at(tile_input(job)), results);
    }
    const int blocks = count.clusters * cluster_blocks;
    launch(device, device->main, convolve_tiles<Shape, epilogue>,
           {dim3(blocks), 3 * warpgroup_threads, SharedLayout<Shape>::bytes, cluster_blocks}, plan);
    return 2 * blocks;
}

// Any shape serves any job; the cheapest is launched.
template <Epilogue epilogue, typename... Shapes>
int launch_cheapest(ablate_device *device, const Convolution &job) {
    const int64_t costs[] = {tile_job<Shapes>(device, job).cost...};
    int (*const launchers[])(ablate_device *,
                             const Convolution &) = {launch_tiles<Shapes, epilogue>...};
    return launchers[std::min_element(std::begin(costs), std::end(costs)) - costs](device, job);
}

template <Epilogue epilogue>
int convolve_plain(ablate_device *device, const Convolution &job) {
    return launch_cheapest<epilogue, TileShape<15, 16>, TileShape<13, 16>, TileShape<7, 32>,
                           TileShape<6, 32>, TileShape<5, 48>, TileShape<3, 64>, TileShape<2, 80>,
                           TileShape<8, 32>, TileShape<4, 64>>(device, job);
}

template <Epilogue epilogue>
int convolve_and_pool(ablate_device *device, const Convolution &job) {
    return launch_cheapest<epilogue, TileShape<30, 8, 2>, TileShape<26, 8, 2>, TileShape<14, 16, 2>,
                           TileShape<12, 16, 2>, TileShape<10, 24, 2>, TileShape<6, 32, 2>,
                           TileShape<4, 48, 2>>(device, job);
}

} // namespace hopper
