// What a kernel of the thin engine is given, and where its threads work.
#pragma once

#include <cstdint>
#include <string>

#include "cuda/machine.hpp"
#include "cuda/thin/weights.hpp"
#include "kernel/loader.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail::cuda {

/// How a pass ends. A store goes by a thread's four voxels, or by single ones.
enum class ThinEpilogue { quads, voxels, moments, channels, pool };

struct ThinArguments {
  ThinTiling tiling;
  ThinTables tables;
  Loader input;
  ThinEpilogue epilogue;
  bool stores_pairs;  ///< of channels, in one instruction
  Program program;
};

/// A team's box, cut to the volume.
struct ThinBox {
  int sample;
  int group;
  int number;  ///< within the sample
  Index3 origin;
  Index3 extents;
};

/// A thread's two channels, which are neighbours.
struct ThinRows {
  int sample;
  int block;  ///< counts through the groups
  int channel;
  int channels;  ///< that exist from there on
};

/// Which of a group of planes exist. The group may begin before the box.
struct ThinPlanes {
  int first;
  int depth;

  [[nodiscard]] __device__ __forceinline__ bool has(int plane) const {
    return static_cast<unsigned>(first + plane) < static_cast<unsigned>(depth);
  }
};

/// Compiled in split.cpp and rounded.cpp, side by side.
template <bool Rounds>
void launch_thin(const std::string& label, const Kokkos::Cuda& exec,
                 const ThinArguments& arguments);

}  // namespace voxfuse::detail::cuda
