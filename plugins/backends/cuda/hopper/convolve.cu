// The instances of Hopper's 3x3 convolution for the forward pass.
#include "hopper/taps_3x3.cuh"

namespace hopper {

int convolve(ablate_device *device, const Convolution &job) {
    if (job.epilogue == Epilogue::backward) {
        return convolve_backward(device, job);
    }
    if (job.epilogue == Epilogue::infer) {
        return job.pool ? convolve_and_pool<Kind::infer>(device, job)
                        : convolve_plain<Kind::infer>(device, job);
    }
    return job.pool ? convolve_and_pool<Kind::train>(device, job)
                    : convolve_plain<Kind::train>(device, job);
}

} // namespace hopper
