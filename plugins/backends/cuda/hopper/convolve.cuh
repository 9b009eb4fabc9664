// Implicit-GEMM convolution on wgmma: the forward pass, and the gradient by the input.
//
// A tile is 64 channels x up to 240 "columns": a run of pixels of one row x some images. A stage
// holds 32 channels of one input row, with a pixel more on each side, and the filters of one dy.
// The three dx are offsets into that one copy. Rows of padding and outputs that pooling drops are
// never computed; the padding at a row's two ends is multiplied as zeros, since products of
// different widths cannot be in flight on the same registers.
//
// Blocks are persistent. One thread loads. Two warpgroups take turns on the tensor cores, each with
// tiles of its own, so one's epilogue runs under the other's products. The two blocks of a cluster
// work on different images and each fetches half of the filters for both, which leaves some 30
// bytes of L2 traffic per clock and SM. The tensor cores bound wide layers, and memory those of 64
// channels.
#pragma once

#include "hopper/epilogue.cuh"
#include "hopper/tensor_map.cuh"
#include "hopper/wgmma.cuh"

#include <algorithm>

namespace hopper {

struct ConvolutionPlan {
    CUtensorMap in, out, raw;
    Convolution job;
    int across; // tiles in a row
    int tiles;  // for each cluster rank
    int cluster;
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
    __device__ Barrier raw_loaded(int warpgroup) const {
        return {results(2) + Place::barrier_bytes + warpgroup * Barrier::bytes};
    }
};

// A block's tiles come in rounds of two, one for each warpgroup. Channels vary fastest and images
// slowest, so that the tiles in flight across the GPU share their inputs in L2.
template <typename Shape>
struct Schedule {
    const ConvolutionPlan &plan;
    int index = blockIdx.x / plan.cluster;

    __device__ int stride() const {
        return gridDim.x / plan.cluster;
    }
    __device__ bool has_round() const {
        return index < plan.tiles;
    }
    __device__ void next_round() {
        index += 2 * stride();
    }
    __device__ Tile tile(int warpgroup) const {
        const Convolution &job = plan.job;
        unsigned rest = index + warpgroup * stride();
        Tile tile;
        tile.exists = rest < plan.tiles;
        tile.out.channel = rest % job.filters.row_tiles * PackedFilters::tile_rows;
        rest /= job.filters.row_tiles;
        tile.out.x = rest % plan.across * (Shape::pixels / Shape::window);
        rest /= plan.across;
        tile.out.y = rest % job.out.height;
        tile.out.image =
            (rest / job.out.height * plan.cluster + blockIdx.x % plan.cluster) * Shape::images;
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
    const int share = PackedFilters::block_bytes / plan.cluster;
    const int offset = blockIdx.x % plan.cluster * share;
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
                                    place.full(), plan.cluster);
                }
            }
        }
    }
}

// Named barriers; 0 is __syncthreads'.
constexpr int turn_barrier = 1;    // and the next: a warpgroup may start its products
constexpr int results_barrier = 3; // and the next: within a warpgroup

// Multiplies `stages` stages, and calls `pass_turn` once the last has been issued.
template <typename Shape, typename PassTurn>
__device__ void multiply_row(float (&sums)[Shape::columns / 2], SharedLayout<Shape> shared,
                             typename SharedLayout<Shape>::Place &place, int stages, int cluster,
                             PassTurn pass_turn) {
    const auto release = [&](Barrier empty) {
        if (threadIdx.x % 32 < cluster) {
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
            multiply<Shape::columns>(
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
    const bool is_leader = threadIdx.x % warpgroup_threads == 0;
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
    uint32_t raw_parity = 0;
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
        if (epilogue == Epilogue::backward && is_leader) {
            wait_for_stored_boxes();
            shared.raw_loaded(warpgroup).arrive_expecting(shared.result_bytes);
            load_box(shared.results(warpgroup), plan.raw, tile.out, shared.raw_loaded(warpgroup));
        }
        TileResults<Shape, epilogue> results(job, tile);
#pragma unroll
        for (int row = 0; row < Shape::window; row++) {
            const int others = RowTaps(job, other, Shape::window * other.out.y + row).stages(job);
            const int own = RowTaps(job, tile, Shape::window * tile.out.y + row).stages(job);
            place.skip(warpgroup == 1 ? others : 0);
            await_turn();
            multiply_row(sums, shared, place, own, plan.cluster, pass_turn);
            place.skip(warpgroup == 0 ? others : 0);
            if (row + 1 < Shape::window) {
                results.keep_upper_row(sums);
            }
        }
        if (epilogue == Epilogue::backward) {
            shared.raw_loaded(warpgroup).wait(raw_parity);
            raw_parity ^= 1;
        } else {
            if (is_leader) {
                wait_for_stored_boxes();
            }
            sync_threads(results_barrier + warpgroup, warpgroup_threads);
        }
        results.write(shared.results(warpgroup), sums);
        publish_to_copy_engine();
        sync_threads(results_barrier + warpgroup, warpgroup_threads);
        if (is_leader) {
            store_box(plan.out, tile.out, shared.results(warpgroup));
        }
        results.add_sums(slot);
    }
    if (warpgroup == 0) {
        await_turn();
    }
    if (is_leader) {
        wait_for_stored_boxes();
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
        shared.first_place().init(plan.cluster * warpgroup_threads / 32);
        shared.raw_loaded(0).init(1);
        shared.raw_loaded(1).init(1);
        Barrier::publish_inits();
    }
    __syncthreads();
    sync_cluster();
    await_inputs();
    const int warpgroup = warpgroup_index();
    if (warpgroup == 2) {
        give_up_registers<40>();
        if (threadIdx.x % warpgroup_threads == 0) {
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
struct Tiling {
    int across, tiles, clusters;
    int64_t cost;
};

template <typename Shape>
Tiling tile_job(const ablate_device *device, const Convolution &job) {
    const int cluster_blocks = tune("T_CLUSTER", 2);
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
    const int cluster_blocks = tune("T_CLUSTER", 2);
    const Tiling tiling = tile_job<Shape>(device, job);
    const Box results = {PackedFilters::tile_rows, Shape::images, Shape::pixels / Shape::window};
    ConvolutionPlan plan = {
        .in = describe_map(device, job.in,
                           {PackedFilters::chunk_depth, Shape::images, Shape::pixels + 2}),
        .out = describe_map(device, job.out, results),
        .job = job,
        .across = tiling.across,
        .tiles = tiling.tiles,
        .cluster = cluster_blocks,
    };
    if (epilogue == Epilogue::backward) {
        Map raw = job.out;
        raw.data = const_cast<half *>(job.raw);
        plan.raw = describe_map(device, raw, results);
    }
    const int blocks = tiling.clusters * cluster_blocks;
    launch(device, device->main, convolve_tiles<Shape, epilogue>,
           {dim3(blocks), 3 * warpgroup_threads, SharedLayout<Shape>::bytes,
            static_cast<unsigned>(cluster_blocks)},
           plan);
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
                           TileShape<6, 32>, TileShape<3, 64>, TileShape<2, 80>>(device, job);
}

template <Epilogue epilogue>
int convolve_and_pool(ablate_device *device, const Convolution &job) {
    return launch_cheapest<epilogue, TileShape<30, 8, 2>, TileShape<26, 8, 2>, TileShape<14, 16, 2>,
                           TileShape<12, 16, 2>, TileShape<6, 32, 2>, TileShape<4, 48, 2>>(device,
                                                                                           job);
}

} // namespace hopper
