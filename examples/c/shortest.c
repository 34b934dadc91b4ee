/* Runs a model once: shortest ../fortran/closure.onnx */
#include <stdio.h>
#include <voxfuse.h>

static double velocity[3 * 4 * 5 * 6];
static double force[3][4][5][6];

int main(int argc, char** argv) {
  for (int i = 0; i < 3 * 4 * 5 * 6; ++i) velocity[i] = i % 7 / 7.0;

  const voxfuse_array in = {
      .data = velocity, .type = VOXFUSE_FLOAT64, .rank = 4, .shape = {3, 4, 5, 6}};
  const voxfuse_array out = {
      .data = force, .type = VOXFUSE_FLOAT64, .rank = 4, .shape = {3, 4, 5, 6}};
  const voxfuse_options options = {.arithmetic = "float32"};
  voxfuse_model* model = NULL;
  voxfuse_network* network = NULL;
  const int has_failed = voxfuse_model_load(argc > 1 ? argv[1] : "closure.onnx", &model) ||
                         voxfuse_network_create(model, &in, 1, &options, &network) ||
                         voxfuse_network_run(network, &in, 1, &out, 1);
  if (has_failed) {
    fprintf(stderr, "%s\n", voxfuse_error_message());
  } else {
    printf("force %.7f\n", force[2][1][3][4]);
  }
  voxfuse_network_free(network);
  voxfuse_model_free(model);
  return has_failed;
}
