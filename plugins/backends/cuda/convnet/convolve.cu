// Hands a 3x3 convolution to the device's kernel path.
#include "convnet/passes.cuh"

int convolve_3x3(ablate_device *device, Convolution job) {
    if (job.out.elements() == 0) {
        return 0;
    }
    job.fp8 = job.fp8 && has_fp8(device);
    if (job.fp8) {
        const ablate_fp8_kind input =
            job.epilogue == Epilogue::backward ? ABLATE_FP8_GRADIENTS : ABLATE_FP8_ACTIVATIONS;
        job.in = Fp8Map{job.in}.as_pairs();
        job.scale = 1 / (ablate_fp8_scale(ABLATE_FP8_WEIGHTS) * ablate_fp8_scale(input));
    }
    return device->path == KernelPath::hopper ? hopper::convolve(device, job)
                                              : mma::convolve(device, job);
}
