// A tile in shared memory, and how a team of four warps moves its rows in and out.
//
// Warp w has rows 16 w to 16 w + 15, so none of these moves waits for another warp. In registers,
// sums and packed operands are laid out as hopper/wgmma.cuh describes, which is also how mma.sync
// has them.
#pragma once

#include "attention/job.cuh"
#include "mma/ptx.cuh"

namespace attention {

constexpr int team_threads = 128;
constexpr unsigned whole_warp = 0xffffffffU;

constexpr int piece_width = 8; // values move in pieces of 16 bytes

__device__ inline uint32_t pack(float low, float high) {
    const __nv_bfloat162_raw both = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const uint32_t &>(both);
}

__device__ inline float2 unpack(uint32_t both) {
    return {__uint_as_float(both << 16), __uint_as_float(both & 0xffff0000U)};
}

__device__ inline float add_dot_product(float sum, uint4 a, uint4 b) {
    const auto add = [&sum](uint32_t x, uint32_t y) {
        sum = fmaf(unpack(x).y, unpack(y).y, fmaf(unpack(x).x, unpack(y).x, sum));
    };
    add(a.x, b.x);
    add(a.y, b.y);
    add(a.z, b.z);
    add(a.w, b.w);
    return sum;
}

template <typename T>
__device__ T &in_shared(uint32_t address) {
    return *static_cast<T *>(__cvta_shared_to_generic(address));
}

// Slabs of up to 64 columns, swizzled as TMA writes and wgmma reads them. The address is a multiple
// of 1024. Columns beyond the head's width are zero.
template <int width>
struct Tile {
    static constexpr int pieces = width / piece_width; // in a row
    static constexpr int slab_width = width < 64 ? width : 64;
    static constexpr int row_bytes = 2 * slab_width;
    static constexpr int slab_bytes = tile_rows * row_bytes;
    static constexpr int bytes = 2 * tile_rows * width;

    uint32_t address;

    // `more_rows` and `more_pieces` are constants that share no bit with what they are added to, so
    // that a thread finds one address and gets the others nearly free.
    __device__ uint32_t at(unsigned row, unsigned piece, unsigned more_rows = 0,
                           unsigned more_pieces = 0) const {
        return ((address + unswizzled(row, piece) + swizzled(row, piece)) ^
                swizzled(more_rows, more_pieces)) +
               unswizzled(more_rows, more_pieces);
    }
    __device__ static constexpr unsigned unswizzled(unsigned row, unsigned piece) {
        return piece / (slab_width / piece_width) * slab_bytes + row * row_bytes;
    }
    __device__ static constexpr unsigned swizzled(unsigned row, unsigned piece) {
        return (piece ^ row * row_bytes / 128) % (slab_width / piece_width) * 16;
    }
    __device__ Tile next() const {
        return {address + bytes};
    }
};

__device__ inline unsigned lane() {
    return threadIdx.x % 32;
}

__device__ inline unsigned warp_row() {
    return threadIdx.x % team_threads / 32 * 16;
}

// A thread has sums in two rows. The four threads of a quad share them.
__device__ inline unsigned thread_row(int which) {
    return warp_row() + lane() / 4 + 8 * which;
}

__device__ constexpr int row_of_sum(int index) {
    return index / 2 % 2;
}

__device__ inline unsigned column_of_sum(int index) {
    return index / 4 * 8 + lane() % 4 * 2 + index % 2;
}

__device__ inline float sum_over_quad(float value) {
    value += __shfl_xor_sync(whole_warp, value, 1);
    return value + __shfl_xor_sync(whole_warp, value, 2);
}

__device__ inline float max_over_quad(float value) {
    value = fmaxf(value, __shfl_xor_sync(whole_warp, value, 1));
    return fmaxf(value, __shfl_xor_sync(whole_warp, value, 2));
}

// A tile's rows as the left operand of a product: four registers for each 16 columns.
template <int width>
struct Fragments {
    uint32_t of_step[width / 16][4];

    __device__ static Fragments load(Tile<width> tile) {
        Fragments rows;
#pragma unroll
        for (int step = 0; step < width / 16; step++) {
            mma::load_matrices(rows.of_step[step],
                               tile.at(warp_row() + lane() % 16, lane() / 16, 0, 2 * step));
        }
        return rows;
    }
    __device__ void store(Tile<width> tile) const {
#pragma unroll
        for (int step = 0; step < width / 16; step++) {
            const uint32_t(&four)[4] = of_step[step];
#if __CUDA_ARCH__ >= 900
            asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                             tile.at(warp_row() + lane() % 16, lane() / 16, 0, 2 * step)),
                         "r"(four[0]), "r"(four[1]), "r"(four[2]), "r"(four[3])
                         : "memory");
#else
#pragma unroll
            for (int i = 0; i < 4; i++) {
                in_shared<uint32_t>(tile.at(thread_row(0), 0, i % 2 * 8, 2 * step + i / 2) +
                                    lane() % 4 * 4) = four[i];
            }
#endif
        }
    }
    __device__ static Fragments round(const float (&sums)[width / 2], float2 gains = {1, 1}) {
        Fragments rows;
#pragma unroll
        for (int i = 0; i < width / 2; i += 2) {
            const float gain = row_of_sum(i) == 0 ? gains.x : gains.y;
            rows.of_step[i / 8][i / 2 % 4] = pack(gain * sums[i], gain * sums[i + 1]);
        }
        return rows;
    }
};

// Under a branch, the compiler would work out each address from scratch.
__device__ inline void store_if(bool wanted, void *to, uint4 value) {
    asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0;"
                 "@wanted st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(uint32_t{wanted}),
                 "l"(to), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w));
}

// A thread's share of the warp's rows: the same piece of several rows, so that the warp's accesses
// to global memory are whole rows.
template <int width>
struct Share {
    static constexpr int count = Tile<width>::pieces / 2;
    static constexpr int row_step = 16 / count;
    unsigned first_row = warp_row() + lane() / Tile<width>::pieces;
    unsigned piece = lane() % Tile<width>::pieces;
    int rows; // that exist, from the first on

    __device__ Share(const Job &job, Place place)
        : rows(piece * piece_width < job.head_width ? job.rows_from(place) - first_row : 0) {}

    __device__ bool exists(int i) const {
        return i * row_step < rows;
    }
    __device__ unsigned row(int i) const {
        return first_row + i * row_step;
    }
    __device__ uint32_t in(Tile<width> tile, int i) const {
        return tile.at(first_row, piece, i * row_step);
    }
};

// The rotations that go with a thread's sums, each two of which are a pair.
template <int width>
struct InverseRope {
    float2 of_pair[width / 4];

    __device__ InverseRope(const Job &job, Place place) {
        const int rotated_width = job.rotations != nullptr ? job.head_width : 0;
#pragma unroll
        for (int row = 0; row < 2; row++) {
            const unsigned position =
                min(place.tile * tile_rows + thread_row(row), job.context - 1);
            const float2 *from = job.rotations + (position * (job.head_width >> 1) + lane() % 4);
#pragma unroll
            for (int piece = 0; piece < Tile<width>::pieces; piece++) {
                const bool exists = piece * piece_width < rotated_width;
                of_pair[2 * piece + row] = exists ? __ldg(from + 4 * piece) : float2{1, 0};
            }
        }
    }
    __device__ void undo(float (&sums)[width / 2]) const {
#pragma unroll
        for (int i = 0; i < width / 2; i += 2) {
            const auto [cosine, sine] = of_pair[i / 2];
            const float first = sums[i];
            sums[i] = cosine * first + sine * sums[i + 1];
            sums[i + 1] = cosine * sums[i + 1] - sine * first;
        }
    }
};

// Rounds the sums, times a gain for each of the thread's rows, into a tile that is no longer read.
template <int width>
__device__ void put_sums(Tile<width> tile, const float (&sums)[width / 2], float2 gains) {
    __syncwarp();
    Fragments<width>::round(sums, gains).store(tile);
    __syncwarp();
}

template <int width>
__device__ void store_rows(Rows<__nv_bfloat16> rows, Tile<width> tile, const Job &job,
                           Place place) {
    const Share<width> mine(job, place);
#pragma unroll
    for (int i = 0; i < mine.count; i++) {
        store_if(mine.exists(i), rows.at(mine.row(i), mine.piece * piece_width),
                 in_shared<uint4>(mine.in(tile, i)));
    }
}

} // namespace attention
