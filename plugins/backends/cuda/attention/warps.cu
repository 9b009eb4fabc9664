// Attention on warp-wide instructions: mma.sync from sm_80 on, and plain fp32 arithmetic on the
// general path, since sm_75 has no bf16 products.
//
// A block is one team (see passes.cuh), and copies its own tiles. Every warp reads the whole of
// each streamed tile for just 16 rows, so shared memory bounds it.
#include "attention/passes.cuh"
#include "mma/pipeline.cuh"

namespace attention {
namespace {

// sums (16x8, from `first` on) += a (16x16) b (16x8)
template <int count>
__device__ void multiply(float (&sums)[count], int first, const uint32_t (&a)[4], uint32_t b0,
                         uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, "
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[first]), "+f"(sums[first + 1]), "+f"(sums[first + 2]), "+f"(sums[first + 3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

template <int width>
struct TensorProducts {
    __device__ static void score(Scores &sums, Tile<width> own, Tile<width> tile) {
        const auto rows = Fragments<width>::load(own);
#pragma unroll
        for (int step = 0; step < width / 16; step++) {
#pragma unroll
            for (int row = 0; row < tile_rows; row += 16) {
                uint32_t b[4];
                mma::load_matrices(
                    b, tile.at(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2, row, 2 * step));
                multiply(sums, row / 2, rows.of_step[step], b[0], b[1]);
                multiply(sums, row / 2 + 4, rows.of_step[step], b[2], b[3]);
            }
        }
    }
    __device__ static void mix(float (&sums)[width / 2], const Weights &weights, Tile<width> tile) {
#pragma unroll
        for (int step = 0; step < tile_rows / 16; step++) {
#pragma unroll
            for (int piece = 0; piece < tile.pieces; piece += 2) {
                uint32_t b[4];
                mma::load_matrices_transposed(b,
                                              tile.at(lane() % 16, lane() / 16, 16 * step, piece));
                multiply(sums, 4 * piece, weights.of_step[step], b[0], b[1]);
                multiply(sums, 4 * piece + 4, weights.of_step[step], b[2], b[3]);
            }
        }
    }
};

template <int width>
struct PlainProducts {
    __device__ static float2 pair_at(Tile<width> tile, unsigned row, unsigned pair) {
        return unpack(in_shared<uint32_t>(tile.at(row, pair / 4) + pair % 4 * 4));
    }
    __device__ static void score(Scores &sums, Tile<width> own, Tile<width> tile) {
#pragma unroll 1
        for (unsigned pair = 0; pair < width / 2; pair++) {
#pragma unroll
            for (int i = 0; i < tile_rows / 2; i++) {
                const float2 a = pair_at(own, thread_row(row_of_sum(i)), pair);
                const float2 b = pair_at(tile, column_of_sum(i), pair);
                sums[i] = fmaf(a.y, b.y, fmaf(a.x, b.x, sums[i]));
            }
        }
    }
    __device__ static void mix(float (&sums)[width / 2], const Weights &weights, Tile<width> tile) {
        const uint32_t *packed = weights.of_step[0];
#pragma unroll 1
        for (unsigned row = 0; row < tile_rows; row++) {
            float of_row[2];
#pragma unroll
            for (int which = 0; which < 2; which++) {
                const float2 two =
                    unpack(__shfl_sync(whole_warp, packed[row / 8 * 2 + which], row / 2 % 4, 4));
                of_row[which] = row % 2 == 0 ? two.x : two.y;
            }
#pragma unroll
            for (int i = 0; i < width / 2; i += 2) {
                const float2 b = pair_at(tile, row, column_of_sum(i) / 2);
                sums[i] = fmaf(of_row[row_of_sum(i)], b.x, sums[i]);
                sums[i + 1] = fmaf(of_row[row_of_sum(i)], b.y, sums[i + 1]);
            }
        }
    }
};

template <Pass pass, int padded_width, bool ampere>
struct Team {
    static constexpr int width = padded_width;
    using Products = std::conditional_t<ampere, TensorProducts<width>, PlainProducts<width>>;

    const Job &job;
    uint32_t memory;
    Place place;
    int reach; // of the next stage
    bool has_two_stages;

    __device__ void copy(Tile<width> tile, Part part, Place from) const {
        const Share<width> mine(job, from);
        const auto rows = part == Part::mixed_grads ? job.in_mixed(job.mixed_grad, from)
                                                    : job.in_qkv(job.qkv, part, from);
#pragma unroll
        for (int i = 0; i < mine.count; i++) {
            const auto *source =
                mine.exists(i) ? rows.at(mine.row(i), mine.piece * piece_width) : rows.first;
            mma::copy_piece<ampere>(mine.in(tile, i), source, mine.exists(i));
        }
    }
    __device__ Place streamed_place() const {
        return {place.sequence, place.head, Roles<pass>::tile_of(job, reach)};
    }
    __device__ Tile<width> buffer() const {
        return {memory + (Roles<pass>::own_tiles + 2 * (has_two_stages ? reach % 2 : 0)) *
                             Tile<width>::bytes};
    }
    __device__ void copy_stage() const {
        copy(buffer(), Roles<pass>::streamed(0), streamed_place());
        copy(buffer().next(), Roles<pass>::streamed(1), streamed_place());
    }
    __device__ static void await_copies() {
        if constexpr (ampere) {
            asm volatile("cp.async.wait_all;" ::: "memory");
        }
        __syncthreads();
    }
    __device__ void start() const {
        copy(own(), Roles<pass>::own(0), place);
        if (Roles<pass>::own_tiles == 2) {
            copy(own().next(), Roles<pass>::own(1), place);
        }
        if (has_two_stages) {
            copy_stage();
        }
        await_copies();
    }

    __device__ Tile<width> own() const {
        return {memory};
    }
    template <int which>
    __device__ Tile<width> operand() const {
        return which == 0 ? own() : own().next();
    }
    // With two stages the next loads meanwhile; with one, other blocks hide the wait.
    __device__ Stage<width> next_stage() {
        if (!has_two_stages) {
            __syncthreads();
            copy_stage();
        }
        await_copies();
        const Stage<width> stage = {buffer(), buffer().next(), job.terms_of(streamed_place())};
        if (--reach > 0 && has_two_stages) {
            copy_stage();
        }
        return stage;
    }
    __device__ Stage<width> advance(auto score_next, auto mix_last) {
        mix_last();
        const Stage<width> stage = next_stage();
        score_next(stage);
        return stage;
    }
    __device__ static void score(Scores &sums, Tile<width> own, Tile<width> tile) {
#pragma unroll
        for (float &sum : sums) {
            sum = 0;
        }
        Products::score(sums, own, tile);
    }
    __device__ static void mix(float (&sums)[width / 2], const Weights &weights, Tile<width> tile) {
        Products::mix(sums, weights, tile);
    }

    // These products have ended when they return.
    __device__ static constexpr bool overlaps() {
        return false;
    }
    __device__ static void release_stage() {}
    template <int>
    __device__ static void finish(auto &...) {}
};

// A head's blocks are neighbours, so that they share its tiles in L2. The longest comes first.
template <Pass pass, int width, bool ampere>
__global__ void __launch_bounds__(team_threads)
    attend_on_warps(const __grid_constant__ Job job, int stages) {
    extern __shared__ __align__(1024) char memory[];
    await_inputs();
    if constexpr (mma::is_ampere_build || !ampere) {
        const int head = blockIdx.x / job.tiles;
        const int own = job.tiles - blockIdx.x % job.tiles;
        const Place place = {head / job.heads, head % job.heads, Roles<pass>::tile_of(job, own)};
        const int reach = job.streamed_tiles(own);
        Team<pass, width, ampere> team = {job, mma::shared_address(memory), place, reach,
                                          ampere && stages == 2};
        team.start();
        run_pass<pass>(team, job, place, reach);
    }
}

template <Pass pass, int width, bool ampere>
void run_padded(ablate_device *device, const Job &job) {
    constexpr int tile_bytes = Tile<width>::bytes;
    const mma::Residency room = mma::fit(
        mma::card_of(device), {0, Roles<pass>::own_tiles * tile_bytes, 2 * tile_bytes, 2, 2});
    launch(device, device->main, attend_on_warps<pass, width, ampere>,
           {dim3(job.sequences * job.heads * job.tiles), team_threads, room.bytes}, job,
           room.stages);
}

template <Pass pass>
void run_for_path(ablate_device *device, const Job &job) {
    if (device->path == KernelPath::general) {
        (job.head_width <= 64 ? run_padded<pass, 64, false> : run_padded<pass, 128, false>)(device,
                                                                                            job);
    } else {
        (job.head_width <= 64 ? run_padded<pass, 64, true> : run_padded<pass, 128, true>)(device,
                                                                                          job);
    }
}

} // namespace

void run_on_warps(ablate_device *device, Pass pass, const Job &job) {
    (pass == Pass::forward       ? run_for_path<Pass::forward>
     : pass == Pass::query_grads ? run_for_path<Pass::query_grads>
                                 : run_for_path<Pass::key_value_grads>)(device, job);
}

} // namespace attention
