/* For a build without nvcc. The shim has its own kernels, and never reads this. */
const unsigned long long qc_cuda_image[1] = {0};
