// One lane's way through an epilogue, whichever kernel brings the product.
#pragma once

#include "transformer/epilogues.cuh"

namespace transformer {

// Without a branch, across which the compiler would not overlap one run's work with the next's.
__device__ inline void store_if(bool wanted, bf16 *to, const Rounded<8> &octet) {
    asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0;"
                 "@wanted st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(int{wanted}),
                 "l"(to), "r"(octet.pairs[0]), "r"(octet.pairs[1]), "r"(octet.pairs[2]),
                 "r"(octet.pairs[3]));
}

// A lane's share of a piece of a row: `runs` octets of each input. Neighbouring groups of four
// lanes have neighbouring rows, and whole warps make each call.
template <typename Epilogue, int runs>
struct Share {
    static_assert(runs % 2 == 0);
    static constexpr int piece_columns = runs * run_columns;

    int row, end_row; // rows from the latter on lie outside
    int first;        // the piece's first column
    typename Epilogue::Row state;
    typename Epilogue::Fetched fetched[runs];
    Octet values[Epilogue::inputs][runs];

    __device__ int column(int run) const {
        return first + run * run_columns + threadIdx.x % 4 * 8;
    }
    // What lies outside is never used, but loading something keeps the loads together.
    __device__ int safe_row() const {
        return min(row, end_row - 1);
    }
    __device__ int safe_column(const Epilogue &epilogue, int run) const {
        return column(run) < epilogue.columns ? column(run) : 0;
    }

    __device__ void begin(const Epilogue &epilogue, int own_row, int rows_end, int piece) {
        row = own_row;
        end_row = rows_end;
        first = piece * piece_columns;
        state = epilogue.begin(safe_row(), column(0));
#pragma unroll
        for (int run = 0; run < runs; run++) {
            fetched[run] = epilogue.fetch(safe_row(), safe_column(epilogue, run));
        }
    }

    // Stores two runs. The lanes of two rows trade one each, so that a store fills whole lines.
    __device__ void keep(const Epilogue &epilogue, int part, int run, const Rounded<8> &left,
                         const Rounded<8> &right) const {
        const bool is_lower = threadIdx.x / 4 % 2 == 1;
        Rounded<8> upper, lower;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint32_t traded =
                __shfl_xor_sync(whole_warp, is_lower ? left.pairs[i] : right.pairs[i], 4);
            upper.pairs[i] = is_lower ? traded : left.pairs[i];
            lower.pairs[i] = is_lower ? right.pairs[i] : traded;
        }
        const int top = row - is_lower;
        const int own = column(run + is_lower);
        const int pitch = Epilogue::outputs * epilogue.columns;
        bf16 *to = epilogue.out + int64_t{top} * pitch + part * epilogue.columns + own;
        const bool wanted = own < epilogue.columns && part >= epilogue.first_kept;
        store_if(wanted && top < end_row, to, upper);
        store_if(wanted && top + 1 < end_row, to + pitch, lower);
    }

    template <bool stored>
    __device__ void apply(const Epilogue &epilogue) {
        if (epilogue.template masks<stored>(state, first, first + piece_columns)) {
#pragma unroll
            for (int run = 0; run < runs; run++) {
                epilogue.template mask<stored>(state, column(run), values[0][run]);
            }
        }
#pragma unroll
        for (int run = 0; run < runs; run += 2) {
            Octet octets[2][Epilogue::outputs];
#pragma unroll
            for (int i = 0; i < 2; i++) {
#pragma unroll
                for (int part = 0; part < Epilogue::inputs; part++) {
                    octets[i][part] = values[part][run + i];
                }
                epilogue.apply(state, fetched[run + i], {column(run + i), run + i}, octets[i]);
            }
#pragma unroll
            for (int part = 0; part < Epilogue::outputs; part++) {
                keep(epilogue, part, run, narrow(octets[0][part]), narrow(octets[1][part]));
            }
        }
        epilogue.template close<stored>(state, row, first, first + piece_columns, row < end_row);
    }
};

} // namespace transformer
