/* As shortest.c, on a CUDA stream and device pointers: on_gpu ../fortran/closure.onnx */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <voxfuse.h>

static double velocity[3 * 4 * 5 * 6];
static double force[3][4][5][6];

int main(int argc, char** argv) {
  for (int i = 0; i < 3 * 4 * 5 * 6; ++i) velocity[i] = i % 7 / 7.0;

  voxfuse_array in = {.type = VOXFUSE_FLOAT64, .rank = 4, .shape = {3, 4, 5, 6}, .on_device = 1};
  voxfuse_array out = in;
  cudaStream_t stream = NULL;
  if (cudaStreamCreate(&stream) || cudaMalloc(&in.data, sizeof velocity) ||
      cudaMalloc(&out.data, sizeof force) ||
      cudaMemcpyAsync(in.data, velocity, sizeof velocity, cudaMemcpyHostToDevice, stream)) {
    fprintf(stderr, "%s\n", cudaGetErrorString(cudaGetLastError()));
    return 1;
  }

  const voxfuse_options options = {.arithmetic = "float32", .stream = stream};
  voxfuse_model* model = NULL;
  voxfuse_network* network = NULL;
  const int has_failed = voxfuse_model_load(argc > 1 ? argv[1] : "closure.onnx", &model) ||
                         voxfuse_network_create(model, &in, 1, &options, &network) ||
                         voxfuse_network_run(network, &in, 1, &out, 1);
  if (has_failed) {
    fprintf(stderr, "%s\n", voxfuse_error_message());
  } else {
    cudaMemcpyAsync(force, out.data, sizeof force, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    printf("force %.7f\n", force[2][1][3][4]);
  }
  voxfuse_network_free(network); /* before its stream goes */
  voxfuse_model_free(model);
  cudaFree(in.data);
  cudaFree(out.data);
  cudaStreamDestroy(stream);
  return has_failed;
}
