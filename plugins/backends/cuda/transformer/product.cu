// GEMMs with the packed weights through cuBLAS, and epilogues as a pass of their own.
#include "matmul.cuh"
#include "transformer/share.cuh"

namespace transformer {
namespace {

constexpr int block_rows = 64;
constexpr int share_octets = 4;

template <typename Epilogue>
using StoredShare = Share<Epilogue, share_octets / Epilogue::outputs>;

// Four lanes take a piece of a row.
template <typename Epilogue>
__global__ void __launch_bounds__(4 * block_rows)
    apply_to_stored(const Epilogue epilogue, int rows, int pieces) {
    await_inputs();
    StoredShare<Epilogue> share;
    share.begin(epilogue, blockIdx.x / pieces * block_rows + threadIdx.x / 4, rows,
                blockIdx.x % pieces);
#pragma unroll
    for (int part = 0; part < Epilogue::inputs; part++) {
        const bf16 *raw =
            epilogue.raw + (int64_t{share.safe_row()} * Epilogue::inputs + part) * epilogue.columns;
#pragma unroll
        for (int run = 0; run < share.piece_columns / run_columns; run++) {
            share.values[part][run] = load<8>(raw + share.safe_column(epilogue, run));
        }
    }
    share.template apply<true>(epilogue);
}

void multiply_by_panel(ablate_device *device, const Chunk &chunk, const Panel &panel, bf16 *out,
                       Wide in, bool is_up, bool adds) {
    const MatrixStack tokens = {const_cast<bf16 *>(in.data), chunk.count,
                                is_up ? panel.width : panel.rows, false, in.pitch};
    const MatrixStack weights = {
        const_cast<bf16 *>(panel.data), panel.rows, panel.width, is_up, 0, panel.replica_stride};
    multiply(device, device->main, {CUDA_R_16BF, CUBLAS_COMPUTE_32F, chunk.replicas},
             {out, chunk.count, is_up ? panel.rows : panel.width}, 1, tokens, weights, adds ? 1 : 0,
             out);
}

} // namespace

void project_up(ablate_device *device, const Chunk &chunk, const Panel &panel, bf16 *wide,
                const bf16 *narrow) {
    multiply_by_panel(device, chunk, panel, wide, {narrow}, true, false);
}

void project_down(ablate_device *device, const Chunk &chunk, const Panel &panel, bf16 *narrow,
                  Wide wide, bool adds) {
    multiply_by_panel(device, chunk, panel, narrow, wide, false, adds);
}

template <typename Epilogue>
int project_up_fused(ablate_device *device, const Chunk &chunk, const Panel &panel,
                     const bf16 *narrow, const Epilogue &epilogue) {
    if (device->path == KernelPath::hopper) {
        if (const int pieces = project_up_on_hopper(device, chunk, panel, narrow, epilogue)) {
            return pieces;
        }
    }
    static_assert(StoredShare<Exponentiate<false>>::piece_columns >= least_piece_columns);
    const int rows = chunk.replicas * chunk.count;
    const int pieces = ceil_div(epilogue.changed_columns(), StoredShare<Epilogue>::piece_columns);
    project_up(device, chunk, panel, epilogue.raw, narrow);
    launch(device, device->main, apply_to_stored<Epilogue>,
           {dim3(ceil_div(rows, block_rows) * pieces), dim3(4 * block_rows)}, epilogue, rows,
           pieces);
    return pieces;
}

#define INSTANTIATE(Epilogue)                                                                      \
    template int project_up_fused(ablate_device *, const Chunk &, const Panel &, const bf16 *,     \
                                  const Epilogue &);
FOR_EACH_EPILOGUE(INSTANTIATE)

} // namespace transformer
