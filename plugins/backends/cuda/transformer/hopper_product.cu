// An up projection and its epilogue in one kernel, on wgmma.
//
// The depth is only the stream's width, so a block keeps a whole tile of the weights, 128 or 256
// rows, in shared memory, and streams a band of tokens past it, 64 at a time. Blocks that run side
// by side have the same band, which they find in L2. Two warpgroups take turns: one multiplies
// while the other runs the epilogue. Writing the result bounds it about as much as the tensor cores
// do.
//
// TMA shuffles each 32 rows of the weights so that a thread's sums are runs of eight columns. They
// go straight to global memory, 16 bytes at a time.
#include "hopper/ptx.cuh"
#include "hopper/tensor_map.cuh"
#include "hopper/wgmma.cuh"
#include "transformer/share.cuh"

#include <algorithm>
#include <climits>

namespace transformer {
namespace {

using namespace hopper;

constexpr int tile_rows = 64;
constexpr int slab_depth = 64, slab_row_bytes = 2 * slab_depth;
constexpr int slot_bytes = tile_rows * slab_row_bytes;
constexpr int most_slots = 8, fewest_slots = 4;
constexpr int operand_bytes = 224 * 1024;
constexpr int consumer_warps = 8;

using TokenPlace = RingPlace<most_slots>;
using WeightPlace = RingPlace<1>;
constexpr int shared_bytes = operand_bytes + TokenPlace::barrier_bytes + WeightPlace::barrier_bytes;

struct Plan {
    CUtensorMap tokens, weights;
    int rows;         // of a replica
    int replica_rows; // of the packed weights, from one replica to the next
    int part_rows;    // and from one of the epilogue's inputs to the next
    int slabs;        // along the depth
    int slots;        // for the tokens' slabs; a power of two
    int pieces;       // tiles of the weights
    int bands, band_tiles;
    int items; // replicas x bands x pieces
};

struct Item {
    int replica, piece;
    int first_row, end_row; // within the replica

    __device__ Item(const Plan &plan, int index) {
        const int band = index / plan.pieces;
        piece = index % plan.pieces;
        replica = band / plan.bands;
        first_row = band % plan.bands * plan.band_tiles * tile_rows;
        end_row = min(plan.rows, first_row + plan.band_tiles * tile_rows);
    }
};

// The weights come first, and the slots last.
struct Shared {
    uint32_t base;

    __device__ uint32_t slot(const Plan &plan, const TokenPlace &place) const {
        return base + operand_bytes - (1 + (place.stage & (plan.slots - 1))) * slot_bytes;
    }
    __device__ TokenPlace first_token_place() const {
        return {base + operand_bytes};
    }
    __device__ WeightPlace first_weight_place() const {
        return {base + operand_bytes + TokenPlace::barrier_bytes};
    }
};

__device__ void load_tokens(uint32_t to, const CUtensorMap &map, int depth, int row, Barrier full) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
                 "l"(&map), "r"(depth), "r"(row), "r"(full.address)
                 : "memory");
}

__device__ void load_weights(uint32_t to, const CUtensorMap &map, int depth, int row,
                             Barrier full) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %3, %3, %4}], [%5];" ::"r"(to),
                 "l"(&map), "r"(depth), "r"(0), "r"(row / run_columns), "r"(full.address)
                 : "memory");
}

// A tile of the weights has as many rows for each of the epilogue's inputs.
template <int n, int parts>
__device__ void load_operands(const Plan &plan, Shared shared) {
    WeightPlace weights = shared.first_weight_place();
    TokenPlace place = shared.first_token_place();
    TokenPlace oldest = place; // with fewer slots than places, this one's slot is the next
    int unused_slots = plan.slots;
    for (int index = blockIdx.x; index < plan.items; index += gridDim.x) {
        const Item item(plan, index);
        weights.wait_until_empty();
        weights.full().arrive_expecting(plan.slabs * n * slab_row_bytes);
        const int first = item.replica * plan.replica_rows + item.piece * (n / parts);
        for (int box = 0; box < plan.slabs * parts; box++) {
            load_weights(shared.base + box * (n / parts) * slab_row_bytes, plan.weights,
                         box / parts * slab_depth, first + box % parts * plan.part_rows,
                         weights.full());
        }
        weights.advance();
        for (int row = item.first_row; row < item.end_row; row += tile_rows) {
            for (int slab = 0; slab < plan.slabs; slab++, place.advance()) {
                if (unused_slots > 0) {
                    unused_slots--;
                } else {
                    oldest.empty().wait(oldest.parity);
                    oldest.advance();
                }
                place.full().arrive_expecting(slot_bytes);
                load_tokens(shared.slot(plan, place), plan.tokens, slab * slab_depth,
                            item.replica * plan.rows + row, place.full());
            }
        }
    }
}

// clang-format off
#define NAMES_128 NAMES_96 \
    ", %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define OPERANDS_128 OPERANDS_96, SUMS_8(48), SUMS_8(56)
#define MULTIPLY_BF16(width) \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %2, 0;" \
                 "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 " \
                 "{" NAMES_##width "}, %0, %1, keep, 1, 1, 0, 0; }" \
                 : "+l"(a), "+l"(b), "+r"(keep), OPERANDS_##width)
// clang-format on

template <int n>
__device__ void multiply_bf16(float (&sums)[n / 2], uint64_t a, uint64_t b, uint32_t keep) {
    if constexpr (n == 128) {
        MULTIPLY_BF16(128);
    } else {
        MULTIPLY_BF16(256);
    }
}

__device__ void hand_back(Barrier empty) {
    if (threadIdx.x % 32 == 0) {
        empty.arrive();
    }
}

// A warpgroup waits for its turn at the named barrier 1 + its index.
__device__ void await_turn(int group) {
    sync_threads(1 + group, 2 * warpgroup_threads);
}

__device__ void pass_turn(int group) {
    signal_threads(2 - group, 2 * warpgroup_threads);
}

template <int n>
__device__ void multiply_tile(float (&sums)[n / 2], const Plan &plan, Shared shared,
                              TokenPlace &place, int group) {
    await_turn(group);
    uint64_t weights = describe_operand<slab_row_bytes>(shared.base);
    Barrier last = {};
#pragma unroll 1
    for (int slab = 0; slab < plan.slabs; slab++, place.advance()) {
        const uint64_t tokens = describe_operand<slab_row_bytes>(shared.slot(plan, place));
        place.wait_until_full();
        begin_products();
#pragma unroll
        for (int step = 0; step < slab_depth / 16; step++) {
            multiply_bf16<n>(sums, tokens + 2 * step, weights + 2 * step, step > 0 || slab > 0);
        }
        commit_products();
        weights += n * slab_row_bytes / 16;
        wait_for_products<1>();
        if (slab > 0) {
            hand_back(last);
        }
        last = place.empty();
    }
    pass_turn(group);
    wait_for_products<0>();
    pin(sums);
    hand_back(last);
}

// Of the thread's upper or lower row, in the tile's run of that number.
template <int count>
__device__ Octet octet_of(const float (&sums)[count], int lower, int number) {
    Octet octet;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        octet.at[i] = sums[16 * number + i / 2 * 4 + 2 * lower + i % 2];
    }
    return octet;
}

template <int n, typename Epilogue>
__device__ void make_tile(const Plan &plan, const Epilogue &epilogue, Shared shared,
                          const Item &item, int top, TokenPlace &place, int group) {
    constexpr int runs = n / run_columns / Epilogue::inputs;
    const int start = item.replica * plan.rows;
    Share<Epilogue, runs> shares[2];
#pragma unroll
    for (int lower = 0; lower < 2; lower++) {
        shares[lower].begin(epilogue, start + top + own_row() + 8 * lower, start + plan.rows,
                            item.piece);
    }
    float sums[n / 2];
    multiply_tile<n>(sums, plan, shared, place, group);
#pragma unroll
    for (int lower = 0; lower < 2; lower++) {
#pragma unroll
        for (int run = 0; run < n / run_columns; run++) {
            shares[lower].values[run / runs][run % runs] = octet_of(sums, lower, run);
        }
        shares[lower].template apply<false>(epilogue);
    }
}

template <int n, typename Epilogue>
__device__ void make_tiles(const Plan &plan, const Epilogue &epilogue, Shared shared, int group) {
    WeightPlace weights = shared.first_weight_place();
    TokenPlace place = shared.first_token_place();
    if (group == 1) {
        pass_turn(group);
    }
    int turn = 0;
    for (int index = blockIdx.x; index < plan.items; index += gridDim.x, weights.advance()) {
        const Item item(plan, index);
        weights.wait_until_full();
        for (int top = item.first_row; top < item.end_row; top += tile_rows, turn ^= 1) {
            if (turn == group) {
                make_tile<n>(plan, epilogue, shared, item, top, place, group);
            } else {
                place.skip(plan.slabs);
            }
        }
        __syncwarp();
        hand_back(weights.empty());
    }
    if (turn == group) {
        await_turn(group); // the last one that was passed on
    }
}

template <int n, typename Epilogue>
__global__ void __launch_bounds__(3 * warpgroup_threads, 1)
    gemm_with_epilogue(const __grid_constant__ Plan plan,
                       const __grid_constant__ Epilogue epilogue) {
    extern __shared__ __align__(1024) char memory[];
    const Shared shared = {shared_address(memory)};
    if (threadIdx.x == 0) {
        prefetch(plan.tokens);
        prefetch(plan.weights);
        shared.first_token_place().init(consumer_warps / 2);
        shared.first_weight_place().init(consumer_warps);
        Barrier::publish_inits();
    }
    __syncthreads();
    await_inputs();
    const int group = warpgroup_index();
    if (group == 2) {
        give_up_registers<40>();
        if (threadIdx.x % warpgroup_threads == 0) {
            load_operands<n, Epilogue::inputs>(plan, shared);
        }
    } else {
        take_registers<232>();
        make_tiles<n>(plan, epilogue, shared, group);
    }
}

struct MapAxis {
    int64_t side, stride_rows;
    int box;
};

// Rows of `width` values, a slab deep, along the given further axes.
CUtensorMap describe_rows(ablate_device *device, const bf16 *data, int width,
                          std::initializer_list<MapAxis> axes) {
    Tiling tiling = {.type = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
                     .swizzle = CU_TENSOR_MAP_SWIZZLE_128B,
                     .rank = 1,
                     .sides = {static_cast<cuuint64_t>(width)},
                     .box = {slab_depth}};
    for (const MapAxis &axis : axes) {
        tiling.stride_bytes[tiling.rank - 1] = axis.stride_rows * width * sizeof(bf16);
        tiling.sides[tiling.rank] = axis.side;
        tiling.box[tiling.rank++] = axis.box;
    }
    return encode_tensor_map(device, data, tiling);
}

// Cuts each replica's rows into the bands with which the busiest block ends first. Changing the
// weights costs about a tile.
void choose_bands(Plan &plan, int replicas, int blocks) {
    const int tiles = ceil_div(plan.rows, tile_rows);
    const int columns = replicas * plan.pieces;
    int best = INT_MAX;
    for (int waves = 1; waves <= 24; waves++) {
        const int band_tiles = ceil_div(tiles, std::max(1, waves * blocks / columns));
        const int bands = ceil_div(tiles, band_tiles);
        const int cost = ceil_div(bands * columns, blocks) * (band_tiles + 1);
        if (cost < best) {
            best = cost;
            plan.bands = bands;
            plan.band_tiles = band_tiles;
        }
    }
    plan.items = plan.bands * columns;
}

template <int n, typename Epilogue>
int run(ablate_device *device, const Chunk &chunk, const Panel &panel, const bf16 *narrow,
        const Epilogue &epilogue) {
    static_assert(n >= least_piece_columns);
    Plan plan = {.rows = chunk.count,
                 .replica_rows = static_cast<int>(panel.replica_stride / panel.width),
                 .part_rows = epilogue.columns,
                 .slabs = ceil_div(panel.width, slab_depth),
                 .pieces = ceil_div(panel.rows, n)};
    const int room = (operand_bytes - plan.slabs * n * slab_row_bytes) / slot_bytes;
    if (room < fewest_slots) {
        return 0;
    }
    plan.slots = room >= most_slots ? most_slots : fewest_slots;
    plan.tokens =
        describe_rows(device, narrow, panel.width, {{chunk.replicas * chunk.count, 1, tile_rows}});
    // Row 8 j + 2 q + e of each 32 in shared memory is the weights' row 8 q + 2 j + e.
    const int runs = ceil_div((chunk.replicas - 1) * plan.replica_rows + panel.rows, run_columns);
    plan.weights = describe_rows(
        device, panel.data, panel.width,
        {{2, 1, 2}, {4, 8, 4}, {4, 2, 4}, {runs, run_columns, n / Epilogue::inputs / run_columns}});
    const int blocks = device->properties.multiProcessorCount;
    choose_bands(plan, chunk.replicas, blocks);
    launch(device, device->main, gemm_with_epilogue<n, Epilogue>,
           {dim3(std::min(blocks, plan.items)), dim3(3 * warpgroup_threads), shared_bytes}, plan,
           epilogue);
    return plan.pieces;
}

} // namespace

template <typename Epilogue>
int project_up_on_hopper(ablate_device *device, const Chunk &chunk, const Panel &panel,
                         const bf16 *narrow, const Epilogue &epilogue) {
    const int pieces = run<Epilogue::widest_tile>(device, chunk, panel, narrow, epilogue);
    return pieces > 0 ? pieces : run<128>(device, chunk, panel, narrow, epilogue);
}

#define INSTANTIATE(Epilogue)                                                                      \
    template int project_up_on_hopper(ablate_device *, const Chunk &, const Panel &, const bf16 *, \
                                      const Epilogue &);
FOR_EACH_EPILOGUE(INSTANTIATE)

} // namespace transformer
