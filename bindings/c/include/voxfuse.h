/* voxfuse for C99 and later. Link voxfuse::c, or `pkg-config --libs voxfuse`.
 *
 * Axes are in PyTorch's order: (n, c, d, h, w), of which w is the fastest in a C array. Calls from
 * several threads take turns. Kokkos is started at the first network, unless it is running. */
#ifndef VOXFUSE_H
#define VOXFUSE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using) */

typedef enum voxfuse_status {
  VOXFUSE_OK,
  VOXFUSE_INVALID, /* a wrong argument or file */
  VOXFUSE_OUT_OF_MEMORY,
  VOXFUSE_FAILED
} voxfuse_status;

/* Integers are only for outputs that come from an ArgMax. */
enum {
  VOXFUSE_FLOAT32,
  VOXFUSE_FLOAT64,
  VOXFUSE_FLOAT16,
  VOXFUSE_BFLOAT16,
  VOXFUSE_INT32,
  VOXFUSE_INT64
};

enum { VOXFUSE_MAX_RANK = 8 };

/* The caller's memory. Members that are left zero have their defaults. In a list, arrays of one
 * name are the channels of one tensor: each has three axes, four with c first, or `axes`. */
typedef struct voxfuse_array {
  const char* name; /* not needed for a model's only input or output */
  void* data;       /* the first element */
  int type;
  int rank; /* n and c may be left out where they are 1 */
  int64_t shape[VOXFUSE_MAX_RANK];
  int64_t strides[VOXFUSE_MAX_RANK]; /* in elements; by default those of a C array */
  const char* axes;                  /* for another order, a letter of "ncdhw" for each axis */
  int on_device;                     /* the thread's current GPU has the memory */
} voxfuse_array;

typedef struct voxfuse_model voxfuse_model;
typedef struct voxfuse_network voxfuse_network;

/* Null, or all zeros, gives the defaults. */
typedef struct voxfuse_options {
  const char* math;       /* "fp32", "tf32", "fp16" or "bf16" */
  const char* arithmetic; /* "float32" or "float64"; by default the latter if an input has it */
  void* stream;           /* a cudaStream_t or hipStream_t, for arrays on a GPU */
  /* If `on_ranks` is set, the inputs are this rank's block of a volume, and all ranks of the
   * communicator make, run and free the network together. */
  int on_ranks;
  int64_t communicator; /* from MPI_Comm_c2f */
  int64_t volume[3];    /* d, h and w */
  int64_t start[3];     /* of the block, from 0 */
  /* A network of the same model for another size, on one rank. Equal weights are then kept once. */
  const voxfuse_network* shares_weights_with;
  /* Names of inputs and weights. The network then gives their gradients, as "NAME.grad". It takes
   * the inputs, and each output's gradient under such a name. */
  const char* const* gradients_of;
  int gradient_count;
} voxfuse_options;

/* Of the last call that failed on this thread. It lasts until the next one does. */
const char* voxfuse_error_message(void);

/* ONNX, from a file or from its bytes. */
voxfuse_status voxfuse_model_load(const char* file, voxfuse_model** model);
voxfuse_status voxfuse_model_parse(const void* bytes, size_t size, voxfuse_model** model);
/* Its networks stay usable. */
void voxfuse_model_free(voxfuse_model* model);

/* For the shapes of these inputs, and on a GPU if they are. Their values are not read. */
voxfuse_status voxfuse_network_create(const voxfuse_model* model, const voxfuse_array* inputs,
                                      int count, const voxfuse_options* options,
                                      voxfuse_network** network);
/* One convolution and its tail, from "input" to "output". `layer` is JSON with the attributes of a
 * case file. The arrays are "input", "weight", "bias" if there is one, and the tail's operands. */
voxfuse_status voxfuse_plan_create(const char* layer, const voxfuse_array* arrays, int count,
                                   const voxfuse_options* options, voxfuse_network** network);
void voxfuse_network_free(voxfuse_network* network);

/* The arrays may have any float type and any strides. On a GPU it only enqueues the work. */
voxfuse_status voxfuse_network_run(voxfuse_network* network, const voxfuse_array* inputs,
                                   int input_count, const voxfuse_array* outputs, int output_count);
voxfuse_status voxfuse_network_wait(voxfuse_network* network);
/* Replaces some weights, by their names in the file, from the host or the GPU. */
voxfuse_status voxfuse_network_set_weights(voxfuse_network* network, const voxfuse_array* weights,
                                           int count);
/* Of this rank's part. `name` may be null for the only output. */
voxfuse_status voxfuse_network_output_shape(const voxfuse_network* network, const char* name,
                                            int* rank, int64_t shape[VOXFUSE_MAX_RANK]);
/* The passes, the memory and the weights' names. It lasts until the network's next call. */
voxfuse_status voxfuse_network_describe(voxfuse_network* network, const char** text);

/* NOLINTEND(modernize-use-using) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
