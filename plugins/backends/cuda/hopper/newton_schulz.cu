// Newton-Schulz on the Gram matrix, as in github.com/Dao-AILab/gram-newton-schulz.
// A step multiplies X by Z = a + b R + c R R, where R = X X', so the next R is Z R Z'. A run of
// steps thus needs two long products: the first R, and the product of all Z with X.
//
// R and Z commute only until they are rounded. Products therefore keep their order, and only those
// that are symmetric in any case are mirrored: else ill-conditioned matrices lose all accuracy.
//
// Each product is one launch for all matrices, which keep their own sizes. X is bf16, so that
// it can be stored before its norm is known, and the squares are fp16. Memory bounds the first and
// the last kernel, and latency the others.
#include "hopper/newton_schulz.cuh"

#include "hopper/directions.cuh"
#include "reduce.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

namespace hopper {
namespace {

using namespace tiled;

// What brings a matrix's X to the norm 1, and its weights to theirs.
struct Factors {
    float x, weights;
};

// For whole warps.
__device__ Factors find_factors(const Layout &layout, const Squares *squares) {
    Squares total = {};
    constexpr int depth = 6; // loads in flight
    for (int first = threadIdx.x % 32; first < layout.cuts; first += 32 * depth) {
#pragma unroll
        for (int i = first; i < first + 32 * depth; i += 32) {
            const Squares term = i < layout.cuts ? squares[layout.cut + i] : Squares{};
            total = {total.x + term.x, total.weights + term.weights};
        }
    }
    const float weights_norm = sqrtf(warp_sum(total.weights));
    return {1 / float(sqrt(warp_sum(total.x)) + 1e-7 * headroom),
            weights_norm == 0 ? 1 : layout.matrix.norm / weights_norm};
}

constexpr int gram_splits = 4;

// Block r of a cluster gets, in its first warpgroup's `sums[0]`, the total of tile r.
__device__ void add_across_cluster(Sums (&sums)[2], void *memory) {
    using Shares = float4[gram_splits][side / 8][warpgroup_threads];
    const int thread = threadIdx.x % warpgroup_threads, rank = blockIdx.x % gram_splits;
    sync_cluster(); // all have done with their memory
#pragma unroll
    for (int half = 0; half < 2; half++) {
        auto &remote =
            *static_cast<Shares *>(__cluster_map_shared_rank(memory, 2 * warpgroup_index() + half));
#pragma unroll
        for (int i = 0; i < side / 8; i++) {
            const float *own = sums[half] + 4 * i;
            remote[rank][i][thread] = {own[0], own[1], own[2], own[3]};
        }
    }
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    if (warpgroup_index() != 0) {
        return;
    }
#pragma unroll
    for (int i = 0; i < side / 8; i++) {
        float4 total = {};
        for (const auto &share : *static_cast<const Shares *>(memory)) {
            total = mix(1, total, 1, share[i][thread]);
        }
        float *own = sums[0] + 4 * i;
        own[0] = total.x, own[1] = total.y, own[2] = total.z, own[3] = total.w;
    }
}

// For X so large that X X' would overflow.
constexpr float huge_norm = 0x1p50F, huge_scale = 0x1p-64F;

__device__ void shrink_tiles(Tile *tiles, int count) {
    auto *pairs = reinterpret_cast<nv_bfloat162 *>(tiles);
    for (int i = threadIdx.x; i < count * side * side / 2; i += pair_threads) {
        pairs[i] *= __float2bfloat162_rn(huge_scale);
    }
    publish_to_copy_engine();
    __syncthreads();
}

struct Gram {
    Tile *out;
    const Tile *x;
    const Squares *squares; // null: X is past its first steps
    Factors *factors;       // found from those
};

// out = X X'. A cluster shares the depth of 2 x 2 tiles, and a warpgroup has a row of them.
template <int stages>
__global__ void __launch_bounds__(pair_threads, 2)
    multiply_gram(Gram job, const __grid_constant__ Batch batch) {
    extern __shared__ __align__(1024) char memory[];
    auto &ring = *reinterpret_cast<Ring<4, stages> *>(memory);
    const int rank = blockIdx.x % gram_splits, warpgroup = warpgroup_index();
    const int matrix = batch.find(&Layout::lower, blockIdx.x / gram_splits);
    const Layout &layout = batch.layouts[matrix];
    int i = 0, j = blockIdx.x / gram_splits - layout.lower;
    while (j > i) {
        j -= ++i;
    }
    const int loaded = i == j ? 2 : 4;
    ring.init();
    Sums sums[2] = {};
    Factors factors = {1};
    pin(sums[0]);
    pin(sums[1]);
    ring.run(
        ceil_div(layout.across - rank, gram_splits), loaded, [](int, Tile *, Barrier) {},
        [&](int step, Tile *to, Barrier full) {
            const Tile *column = job.x + layout.wide + step * gram_splits + rank;
            for (int k = 0; k < loaded; k++) {
                load_tiles(to + k, column + (2 * (k < 2 ? i : j) + k % 2) * layout.across, 1, full);
            }
        },
        [&] {
            if (job.squares != nullptr) {
                factors = find_factors(layout, job.squares);
                if (threadIdx.x == 0 && blockIdx.x == gram_splits * layout.lower) {
                    job.factors[matrix] = factors;
                }
            }
        },
        [&](Tile *tiles) {
            if (factors.x < 1 / huge_norm) {
                shrink_tiles(tiles, loaded);
            }
            begin_products();
            multiply_tiles<Form::by_transpose>(sums[0], tiles[warpgroup], tiles[loaded - 2]);
            multiply_tiles<Form::by_transpose>(sums[1], tiles[warpgroup], tiles[loaded - 1]);
        });
    pin(sums[0]);
    pin(sums[1]);
    add_across_cluster(sums, memory);
    i = 2 * i + rank / 2, j = 2 * j + rank % 2;
    if (warpgroup != 0 || j > i) {
        return;
    }
    const float factor = factors.x < 1 / huge_norm ? factors.x / huge_scale : factors.x;
#pragma unroll
    for (float &sum : sums[0]) {
        sum *= factor * factor;
    }
    Tile *out = job.out + layout.square;
    store_tile<half2>(out + i * layout.down + j, i == j ? nullptr : out + j * layout.down + i,
                      ring.tiles[2], sums[0]);
}

// out = by_product left right' + by_left left + by_identity I
struct SquareProduct {
    Tile *out, *left, *right;
    bool is_symmetric, to_bf16;
    float by_product = 1, by_left = 0, by_identity = 0;
};

struct SquareProducts {
    SquareProduct each[2];
    bool rights_are_old; // the kernel before does not write them
};

template <int height>
using SquareRing = Ring<height + 1, 12 / (height + 1)>; // two fit on an SM

// A block has `height` tiles of a column, one for each warpgroup. Grid: those x products.
template <int height>
__global__ void __launch_bounds__(warpgroup_threads *height)
    multiply_squares(const __grid_constant__ SquareProducts jobs,
                     const __grid_constant__ Batch batch) {
    extern __shared__ __align__(1024) char memory[];
    auto &ring = *reinterpret_cast<SquareRing<height> *>(memory);
    const SquareProduct job = jobs.each[blockIdx.y];
    const Layout &layout = batch.layouts[batch.find(&Layout::square, height * blockIdx.x)];
    const int down = layout.down, index = blockIdx.x - layout.square / height;
    const int warpgroup = warpgroup_index();
    const int top = index / down * height, i = top + warpgroup, j = index % down;
    if (job.is_symmetric && j >= top + height) {
        return;
    }
    Tile *left = job.left + layout.square + top * down;
    const Tile *right = job.right + layout.square + j * down;
    Tile *out = job.out + layout.square;
    ring.init();
    Sums sums = {};
    uint32_t addends[side / 4] = {};
    pin(sums);
    ring.run(
        down, height + 1,
        [&](int step, Tile *to, Barrier full) {
            if (jobs.rights_are_old) {
                load_tiles(to + height, right + step, 1, full);
            }
        },
        [&](int step, Tile *to, Barrier full) {
            for (int row = 0; row < height; row++) {
                load_tiles(to + row, left + row * down + step, 1, full);
            }
            if (!jobs.rights_are_old) {
                load_tiles(to + height, right + step, 1, full);
            }
        },
        [&] {
            if (job.by_left != 0) {
#pragma unroll
                for (int k = 0; k < side / 2; k += 2) {
                    addends[k / 2] = left[warpgroup * down + j].at(row_of(k), column_of(k));
                }
            }
        },
        [&](const Tile *tiles) {
            begin_products();
            multiply_tiles<Form::halves_by_transpose>(sums, tiles[warpgroup], tiles[height]);
        });
    pin(sums);
    if (job.is_symmetric && j > i) {
        return;
    }
#pragma unroll
    for (int k = 0; k < side / 2; k++) {
        const float2 addend = widen_pair<half2>(addends[k / 2]);
        const bool on_diagonal = i == j && row_of(k - k % 2) == column_of(k) + k % 2;
        sums[k] = job.by_product * sums[k] + job.by_left * (k % 2 == 0 ? addend.x : addend.y) +
                  (on_diagonal ? job.by_identity : 0);
    }
    Tile *mirror = job.is_symmetric && i != j ? out + j * down + i : nullptr;
    if (job.to_bf16) {
        store_tile<nv_bfloat162>(out + i * down + j, mirror, ring.tiles[warpgroup], sums);
    } else {
        store_tile<half2>(out + i * down + j, mirror, ring.tiles[warpgroup], sums);
    }
}

// A thread's eight groups of four columns in each tile of the result, from the block's corner.
__device__ int finished_row(int k) {
    return threadIdx.x / warpgroup_threads * side + own_row() + k % 2 * 8;
}
__device__ int finished_column(int k) {
    return k / 2 * 16 + threadIdx.x % 2 * 8 + threadIdx.x % 4 / 2 * 4;
}

// Neighbouring lanes trade pairs for that.
__device__ float4 finished_four(const Sums &sums, int k) {
    const bool is_odd = threadIdx.x % 2 != 0;
    const float *low = sums + k / 2 * 8 + k % 2 * 2, *high = low + 4;
    const float first = __shfl_xor_sync(whole_warp, is_odd ? low[0] : high[0], 1);
    const float second = __shfl_xor_sync(whole_warp, is_odd ? low[1] : high[1], 1);
    return is_odd ? float4{first, second, high[0], high[1]} : float4{low[0], low[1], first, second};
}

// Takes 2 x 2 tiles of the result from the weights, or else stores them in the matrix. The weights
// are loaded a tile ahead. Subtracting `uphill` waits for them, so only a kernel that `ascends`
// has that code.
template <bool vectors, bool ascends>
struct Descent {
    const Layout &layout;
    int top, left;
    float4 weights[8];

    __device__ void load(int k) {
        const float *all = layout.matrix.weights;
        weights[k % 8] = all != nullptr ? layout.load<vectors>(all, top + finished_row(k),
                                                               left + finished_column(k))
                                        : float4{};
        if (const float *uphill = layout.matrix.uphill; ascends && uphill != nullptr) {
            weights[k % 8] = mix(1, weights[k % 8], -1,
                                 layout.load<vectors, false>(uphill, top + finished_row(k),
                                                             left + finished_column(k)));
        }
    }

    __device__ void begin() {
#pragma unroll
        for (int k = 0; k < 8; k++) {
            load(k);
        }
    }

    // `tapers` has a factor for each of the block's columns, or if it is transposed, rows.
    __device__ void finish(const Sums (&sums)[2], float factor, const float *tapers, float kept) {
        const WideMatrix &matrix = layout.matrix;
        float *out = matrix.weights != nullptr ? matrix.weights : matrix.data;
        const bool has_uphill = ascends && matrix.uphill != nullptr;
        const float to_uphill = has_uphill ? factor * matrix.ascent : 0;
        const float to_out = matrix.weights != nullptr ? to_uphill - factor * matrix.rate : factor;
#pragma unroll
        for (int k = 0; k < 16; k++) {
            const int row = finished_row(k), column = finished_column(k);
            const float4 by = !vectors && matrix.transposed
                                  ? float4{tapers[row], tapers[row], tapers[row], tapers[row]}
                                  : reinterpret_cast<const float4 &>(tapers[column]);
            float4 x = finished_four(sums[k / 8], k % 8);
            x = {by.x * x.x, by.y * x.y, by.z * x.z, by.w * x.w};
            layout.store<vectors>(out, top + row, left + column,
                                  mix(kept, weights[k % 8], to_out, x));
            if (has_uphill) {
                layout.store<vectors, false>(
                    matrix.uphill, top + row, left + column,
                    {to_uphill * x.x, to_uphill * x.y, to_uphill * x.z, to_uphill * x.w});
            }
            if (k < 8) {
                load(k + 8);
            }
        }
    }
};

// `place` is a column of the layer's own matrix, whether or not X is its transpose.
__device__ float taper_at(const Layout &layout, int place, float log_taper) {
    const WideMatrix &matrix = layout.matrix;
    const int tap = place / matrix.channels;
    const int twice_distance = abs(tap / matrix.width * 2 - (matrix.height - 1)) +
                               abs(tap % matrix.width * 2 - (matrix.width - 1));
    return exp2f(layout.middle + 0.5F * log_taper * twice_distance);
}

struct Application {
    Tile *out; // null: this is the last run
    const Tile *q, *x;
    const Factors *factors;
    bool is_first;
    float kept, log_taper;
};

// out = Q X. A block has 2 x 2 tiles, and a warpgroup a row of them.
template <bool ascends>
__global__ void __launch_bounds__(pair_threads, 2)
    apply_steps(Application job, const __grid_constant__ Batch batch) {
    extern __shared__ __align__(1024) char memory[];
    auto &ring = *reinterpret_cast<Ring<4, 3> *>(memory);
    const int matrix = batch.find(&Layout::wide, 4 * blockIdx.x);
    const Layout layout = batch.layouts[matrix];
    const int index = 2 * blockIdx.x - layout.wide / 2;
    const int top = index / layout.across * 2, j = index % layout.across;
    const int warpgroup = warpgroup_index();
    alignas(float4) __shared__ float tapers[2 * side];
    if (threadIdx.x < 2 * side) {
        const int first = (layout.matrix.transposed ? top : j) * side;
        tapers[threadIdx.x] = taper_at(layout, first + threadIdx.x, job.log_taper);
    }
    ring.init();
    // Of the inputs, the kernel before writes only Q.
    Descent<true, ascends> descent = {layout, top * side, j * side};
    if (job.out == nullptr && layout.in_vectors) {
        descent.begin();
    }
    Sums sums[2] = {};
    Factors factors;
    pin(sums[0]);
    pin(sums[1]);
    ring.run(
        layout.down, 4,
        [&](int step, Tile *to, Barrier full) {
            load_tiles(to + 2, job.x + layout.wide + step * layout.across + j, 2, full);
        },
        [&](int step, Tile *to, Barrier full) {
            const Tile *left = job.q + layout.square + top * layout.down + step;
            for (int row = 0; row < 2; row++) {
                load_tiles(to + row, left + row * layout.down, 1, full);
            }
        },
        [&] { factors = job.factors[matrix]; },
        [&](const Tile *tiles) {
            begin_products();
            multiply_tiles<Form::plain>(sums[0], tiles[warpgroup], tiles[2]);
            multiply_tiles<Form::plain>(sums[1], tiles[warpgroup], tiles[3]);
        });
    pin(sums[0]);
    pin(sums[1]);
    const float factor = job.is_first ? factors.x : 1;
    if (job.out != nullptr) {
        Tile *out = job.out + layout.wide + (top + warpgroup) * layout.across + j;
#pragma unroll
        for (int half = 0; half < 2; half++) {
#pragma unroll
            for (float &sum : sums[half]) {
                sum *= factor;
            }
            store_tile<nv_bfloat162>(out + half, nullptr, &ring.tiles[warpgroup][half], sums[half]);
        }
    } else if (layout.in_vectors) {
        descent.finish(sums, factor, tapers, job.kept * factors.weights);
    } else {
        Descent<false, ascends> by_elements = {layout, top * side, j * side};
        by_elements.begin();
        by_elements.finish(sums, factor, tapers, job.kept * factors.weights);
    }
}

constexpr int longest_run = 3;

// Rounding gives R negative eigenvalues of up to 2^-12, which each step multiplies by a^2, and only
// a new X X' removes. A run ends before they matter. A table that starts steeply, as Polar
// Express's does, also leaves little margin above the singular values: Q's rounding in a longer run
// can exceed it, and the later steps then diverge.
int run_length(const Iteration &iteration, int done) {
    constexpr float most_growth = 256, steep = 5;
    const int longest =
        std::min(iteration.steps - done, iteration.coefficients[0] > steep ? 2 : longest_run);
    int length = 1;
    for (float growth = 1; length < longest; length++) {
        const float a = iteration.coefficients[(done + length - 1) * iteration.stride];
        growth *= a * a;
        if (a > steep || growth > most_growth) {
            break;
        }
    }
    return length;
}

constexpr int square_arrays = 3 + longest_run;

// From R in the first of the `square_arrays`, finds Q, the product of a run's Z, in bf16.
const Tile *multiply_run(ablate_device *device, const Batch &batch, Tile *r, int tiles,
                         const float *coefficients, int stride, int steps) {
    const auto multiply = [&](const SquareProduct &first, const SquareProduct &second = {}) {
        const unsigned count = second.out != nullptr ? 2 : 1;
        const SquareProducts jobs = {{first, second}, first.left != first.right};
        // Blocks of one tile are faster, as long as they all run at once.
        const int working = (first.is_symmetric ? tiles / 2 : tiles) + (count - 1) * tiles;
        if (working <= 2 * device->properties.multiProcessorCount) {
            launch(device, device->main, multiply_squares<1>,
                   {dim3(tiles, count), warpgroup_threads, sizeof(SquareRing<1>)}, jobs, batch);
        } else {
            launch(device, device->main, multiply_squares<2>,
                   {dim3(tiles / 2, count), pair_threads, sizeof(SquareRing<2>)}, jobs, batch);
        }
    };
    Tile *w = r + tiles, *both = w + tiles;
    Tile *earlier = nullptr; // the transposed product of the Z so far
    for (int step = 0;; step++, coefficients += stride) {
        Tile *z = both + (1 + step) * tiles;
        multiply({z, r, r, true, steps == 1, coefficients[2], coefficients[1], coefficients[0]});
        if (steps == 1) {
            return z;
        }
        if (step + 1 == steps) {
            multiply({w, z, earlier, false, true});
            return w;
        }
        multiply({w, z, r});
        multiply({r, w, z, true}, {step > 0 ? both : nullptr, earlier, z});
        earlier = step > 0 ? both : z;
    }
}

} // namespace

bool suits_newton_schulz(std::span<const WideMatrix> matrices) {
    constexpr int64_t most_tile_products = 40000; // beyond, cuBLAS's larger tiles win
    constexpr int most_across = 256;              // or a few clusters would do all of X X'
    int64_t products = 0;
    for (const WideMatrix &matrix : matrices) {
        const int64_t down = tiles_for(matrix.rows), across = tiles_for(matrix.columns);
        products += across <= most_across ? down * down * across : most_tile_products + 1;
    }
    return matrices.size() <= most_matrices && products <= most_tile_products;
}

void newton_schulz(ablate_device *device, std::span<const WideMatrix> matrices,
                   const Iteration &iteration) {
    Batch batch = {};
    const Layout &total = lay_out(batch, matrices, iteration);
    const size_t bytes = sizeof(Tile) * (2 * total.wide + square_arrays * total.square + 1) +
                         sizeof(Squares) * total.cut + sizeof(Factors) * most_matrices;
    Queue &queue = device->main;
    const auto start = reinterpret_cast<uintptr_t>(scratch(device, queue, bytes));
    Tile *x = reinterpret_cast<Tile *>(round_up(start, alignof(Tile))), *next = x + total.wide;
    Tile *gram = next + total.wide;
    auto *squares = reinterpret_cast<Squares *>(gram + square_arrays * total.square);
    auto *factors = reinterpret_cast<Factors *>(squares + total.cut);

    cut_directions(device, x, squares, batch, total.cut, iteration);
    // Where all clusters find room without it, four stages keep two blocks from sharing an SM,
    // whose rate of loads bounds them.
    const bool is_spread =
        gram_splits * total.lower <= device->properties.multiProcessorCount * 7 / 8;
    const bool ascends = std::ranges::any_of(matrices, &WideMatrix::uphill);
    for (int done = 0; done < iteration.steps; std::swap(x, next)) {
        const bool is_first = done == 0;
        const float *coefficients = iteration.coefficients + done * iteration.stride;
        const int steps = run_length(iteration, done);
        done += steps;
        launch(device, queue, is_spread ? multiply_gram<4> : multiply_gram<3>,
               {dim3(gram_splits * total.lower), pair_threads,
                is_spread ? sizeof(Ring<4, 4>) : sizeof(Ring<4, 3>), gram_splits},
               {gram, x, is_first ? squares : nullptr, factors}, batch);
        const Tile *q =
            multiply_run(device, batch, gram, total.square, coefficients, iteration.stride, steps);
        launch(device, queue, ascends ? apply_steps<true> : apply_steps<false>,
               {dim3(total.wide / 4), pair_threads, sizeof(Ring<4, 3>)},
               {done < iteration.steps ? next : nullptr, q, x, factors, is_first, iteration.kept,
                std::log2(iteration.taper)},
               batch);
    }
}

} // namespace hopper
