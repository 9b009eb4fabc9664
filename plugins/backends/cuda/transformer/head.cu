// The cross-entropy, without a pass over the logits.
//
// Each row's logits are measured against its target's, which a dot product gives beforehand. So the
// product can be stored as odds at once. With their sum S and the target's own odds t:
//
//   loss = log(1 + S / t),   gradient of the logits = (the odds, with -S for the target) / (S + t).
//
// That last factor goes to the narrow side of the two GEMMs that follow. A cap on the logits
// multiplies each stored number by its slope.
#include "transformer/epilogues.cuh"

#include <algorithm>

namespace transformer {
namespace {

// The odds of the target's rivals are safe up to a loss of 88 nats.
constexpr float safe_odds = 0x1p63F;
constexpr int64_t usual_logit_bytes = int64_t{2} << 30;

struct Head {
    Extent extent;
    int width;
    int vocabulary, padded_vocabulary;
    LogitCap cap;
    const bf16 *normed, *entries;

    // In bits. Called by whole warps.
    __device__ float logit(int row, int token) const {
        const bf16 *z = normed + int64_t{row} * width;
        const bf16 *entry =
            entries + (int64_t{row / extent.rows} * padded_vocabulary + token) * width;
        float sum = 0;
        for (int column = threadIdx.x % 32 * 8; column < width; column += 256) {
            sum += dot(load<8>(z + column), load<8>(entry + column));
        }
        sum = warp_sum(sum);
        return (cap.outer > 0 ? cap.outer * (1 - 2 * below_cap(cap, sum)) : sum) * log2_e;
    }
    // The cap's slope is the product of these two.
    __device__ float slope_at(float logit) const {
        const float part = logit / (cap.outer * log2_e);
        return cap.outer > 0 ? fmaxf(0, 1 - part * part) / 4 : 1;
    }
    __device__ float slope_factor() const {
        return cap.outer > 0 ? 4 * cap.inner * cap.outer : 1;
    }
};

__global__ void find_targets(const Head head, const Sequences sequences, Target *targets) {
    await_inputs();
    const int row = blockIdx.x * warps + threadIdx.x / 32;
    if (row < head.extent.all_rows()) {
        const int target = sequences.token(row)[1];
        const float shift = head.logit(row, target) + headroom;
        if (threadIdx.x % 32 == 0) {
            targets[row] = {shift, target};
        }
    }
}

// A chunk's odds, and what becomes of them.
struct Odds {
    int first, rows, pieces;
    const Target *targets;
    bf16 *values;
    const float *sums;
    float scale; // of each token's loss
    float *losses, *inverse_rms;
    bf16 *weighted; // null: no gradient is wanted
};

// For a row whose target is hopelessly behind: its odds anew, against the best rival, which gets 1.
// This is slow, and only a training that is coming apart needs it. Returns the new shift.
__device__ float remeasure(const Head &head, int row, int target, bf16 *odds, float &rivals) {
    float best = -INFINITY;
    for (int token = 0; token < head.vocabulary; token++) {
        best = fmaxf(best, head.logit(row, token));
    }
    rivals = 0;
    for (int token = 0; token < head.vocabulary; token++) {
        const float logit = head.logit(row, token);
        const float value = token == target ? 0 : two_to(logit - best);
        rivals += value;
        if (threadIdx.x % 32 == 0) {
            odds[token] = __float2bfloat16(value * head.slope_at(logit));
        }
    }
    return best;
}

// By a warp, for the chunk's row `local`.
__device__ void find_loss(const Head &head, const Odds &job, int local, float rivals) {
    const int row = job.first + local;
    const Target target = job.targets[local];
    bf16 *odds = job.values + int64_t{local} * head.padded_vocabulary;
    float own = target_odds;
    float loss = log1pf(rivals / own);
    if (rivals > safe_odds) {
        const float behind =
            remeasure(head, row, target.token, odds, rivals) - target.shift + headroom;
        own = 0;
        loss = logf(rivals) + behind / log2_e;
    }
    const float factor = job.scale / (rivals + own) * head.slope_factor();
    const int lane = threadIdx.x % 32;
    if (lane == 0) {
        job.losses[row] = loss;
    }
    if (job.weighted == nullptr) {
        return;
    }
    if (lane == 0) {
        odds[target.token] = __float2bfloat16(-rivals * head.slope_at(target.shift - headroom));
        job.inverse_rms[row] *= factor; // the norm's backward pass is linear
    }
    const int width = head.width;
    for (int column = 8 * lane; column < width; column += 256) {
        store(job.weighted + int64_t{local} * width + column,
              times(load<8>(head.normed + int64_t{row} * width + column), factor));
    }
}

// A block has 32 rows: first a lane for each, to add up its pieces, and then a warp.
__global__ void find_losses(const Head head, const Odds job) {
    __shared__ float sums[warps][32];
    await_inputs();
    const int warp = threadIdx.x / 32;
    const int top = blockIdx.x * 32;
    const int rows = job.rows;
    float sum = 0;
    if (const int local = top + threadIdx.x % 32; local < rows) {
#pragma unroll 4
        for (int piece = warp; piece < job.pieces; piece += warps) {
            sum += job.sums[int64_t{piece} * rows + local];
        }
    }
    sums[warp][threadIdx.x % 32] = sum;
    __syncthreads();
#pragma unroll 1
    for (int i = warp; i < 32 && top + i < rows; i += warps) {
        float rivals = 0;
        for (int other = 0; other < warps; other++) {
            rivals += sums[other][i];
        }
        find_loss(head, job, top + i, rivals);
    }
}

__global__ void average_over_context(const Sequences sequences, float *means, const float *losses) {
    await_inputs();
    float sum = 0;
    for (int i = threadIdx.x; i < sequences.context; i += blockDim.x) {
        sum += losses[int64_t{blockIdx.x} * sequences.context + i];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) {
        means[sequences.place(blockIdx.x)] = sum / static_cast<float>(sequences.context);
    }
}

// Returns the number of pieces in a row.
template <bool capped>
int exponentiate(ablate_device *device, const Chunk &chunk, const Panel &panel, const Head &head,
                 const Odds &odds, float *sums) {
    return project_up_fused(device, chunk, panel, head.normed + int64_t{chunk.first} * head.width,
                            Exponentiate<capped>{{panel.rows, odds.values, odds.values,
                                                  odds.weighted != nullptr ? 0 : 1},
                                                 odds.targets,
                                                 sums,
                                                 odds.rows,
                                                 head.vocabulary,
                                                 head.cap});
}

// The size of the fewest, most even parts of at most `limit`.
int even_part(int total, int limit) {
    return ceil_div(total, ceil_div(total, limit));
}

} // namespace

HeadWorkspace::HeadWorkspace(const Weights &weights, const Extent &extent, int most_held,
                             Carver &carver)
    : gradient(weights, extent.replicas, carver) {
    const int vocabulary = weights.units.padded();
    const int64_t usual = usual_logit_bytes / static_cast<int>(sizeof(bf16)) / vocabulary;
    const int64_t held = std::min<int64_t>(most_held > 0 ? most_held : usual, extent.all_rows());
    held_rows = static_cast<int>(held);
    carver.take(targets, extent.all_rows());
    carver.take(losses, extent.all_rows());
    carver.take(odds, held * vocabulary);
    carver.take(odds_sums, held * ceil_div(vocabulary, least_piece_columns));
    carver.take(weighted, held * weights.pitch());
}

void score(ablate_device *device, const Scoring &scoring, const Weights &weights,
           const Normed &normed, bf16 *normed_grad, const HeadWorkspace &work) {
    const Extent &extent = scoring.extent;
    const Sequences &sequences = scoring.sequences;
    const Head head = {extent,      weights.pitch(), weights.units.count(), weights.units.padded(),
                       scoring.cap, normed.values,   weights.packed};
    launch(device, device->main, find_targets,
           {dim3(ceil_div(extent.all_rows(), warps)), dim3(32 * warps)}, head, sequences,
           work.targets);

    Weights adding = weights;
    adding.gain.accumulate = adding.matrices[0].accumulate = true;
    const auto score_chunk = [&](const Chunk &chunk, bool is_replicas_first) {
        const Panel panel = weights.panel(Side::readers, chunk);
        Odds odds = {.first = chunk.first,
                     .rows = chunk.replicas * chunk.count,
                     .targets = work.targets + chunk.first,
                     .values = work.odds,
                     .sums = work.odds_sums,
                     .scale = scoring.loss_scale / static_cast<float>(sequences.context),
                     .losses = work.losses,
                     .inverse_rms = normed.inverse_rms,
                     .weighted = normed_grad != nullptr ? work.weighted : nullptr};
        odds.pieces = (head.cap.outer > 0
                           ? exponentiate<true>
                           : exponentiate<false>)(device, chunk, panel, head, odds, work.odds_sums);
        launch(device, device->main, find_losses, {dim3(ceil_div(odds.rows, 32)), dim3(32 * warps)},
               head, odds);
        if (normed_grad != nullptr) {
            project_down(device, chunk, panel, normed_grad + int64_t{chunk.first} * head.width,
                         {work.odds});
            work.gradient.begin(device, weights, chunk, Side::readers, {work.odds}, work.weighted);
            work.gradient.finish(device, is_replicas_first ? weights : adding, chunk);
        }
    };
    const int held = work.held_rows;
    const int replicas = even_part(extent.replicas, std::max(1, held / extent.rows));
    const int rows = std::min(held, round_up(even_part(extent.rows, held), 128));
    for (int replica = 0; replica < extent.replicas; replica += replicas) {
        for (int done = 0; done < extent.rows; done += rows) {
            score_chunk({replica, std::min(replicas, extent.replicas - replica),
                         replica * extent.rows + done, std::min(rows, extent.rows - done)},
                        done == 0);
        }
    }
    average_losses(device, sequences, extent.replicas, scoring.losses, work.losses);
}

void average_losses(ablate_device *device, const Sequences &sequences, int replicas, float *means,
                    const float *losses) {
    if (means != nullptr) {
        launch(device, device->main, average_over_context,
               {dim3(replicas * sequences.per_replica), dim3(128)}, sequences, means, losses);
    }
}

} // namespace transformer
