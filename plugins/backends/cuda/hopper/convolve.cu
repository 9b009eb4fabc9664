// The instances of Hopper's convolution.
#include "hopper/convolve.cuh"

namespace hopper {

int convolve(ablate_device *device, const Convolution &job) {
    if (job.epilogue == Epilogue::backward) {
        return convolve_plain<Epilogue::backward>(device, job);
    }
    if (job.epilogue == Epilogue::infer) {
        return job.pool ? convolve_and_pool<Epilogue::infer>(device, job)
                        : convolve_plain<Epilogue::infer>(device, job);
    }
    return job.pool ? convolve_and_pool<Epilogue::train>(device, job)
                    : convolve_plain<Epilogue::train>(device, job);
}

} // namespace hopper
