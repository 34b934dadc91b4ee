add_library(
  voxfuse
  src/boxing.cpp
  src/convolution.cpp
  src/geometry.cpp
  src/host_memory.cpp
  src/layout.cpp
  src/shape.cpp
  src/step.cpp
  src/tail.cpp
  src/tensor.cpp
  src/version.cpp
  src/blocks/agreement.cpp
  src/blocks/block_schedule.cpp
  src/blocks/crop.cpp
  src/blocks/node_crop.cpp
  src/blocks/distributed_base.cpp
  src/blocks/ownership.cpp
  src/blocks/rank_memory.cpp
  src/blocks/rank_plan.cpp
  src/blocks/rank_runner.cpp
  src/blocks/rank_schedule.cpp
  src/blocks/rank_sweeps.cpp
  src/blocks/shell.cpp
  src/blocks/statistics.cpp
  src/blocks/summaries.cpp
  src/blocks/sweeps.cpp
  src/blocks/volume_axes.cpp
  src/blocks/window_crop.cpp
  src/network/arena.cpp
  src/network/chains.cpp
  src/network/cut.cpp
  src/network/estimator.cpp
  src/network/graph.cpp
  src/network/graph_layers.cpp
  src/network/graph_moves.cpp
  src/network/homes.cpp
  src/network/lean.cpp
  src/network/network_base.cpp
  src/network/overwriting.cpp
  src/network/place.cpp
  src/network/ports.cpp
  src/network/report.cpp
  src/network/runner.cpp
  src/network/scheduling.cpp
  src/network/siblings.cpp
  src/network/slabs.cpp
  src/network/tables.cpp
  src/network/taps.cpp
  src/plan/allocation.cpp
  src/plan/arguments.cpp
  src/plan/constants.cpp
  src/plan/describe.cpp
  src/plan/draft.cpp
  src/plan/executor.cpp
  src/plan/folding.cpp
  src/plan/lowering.cpp
  src/plan/lowering_reductions.cpp
  src/plan/pass_builder.cpp
  src/plan/pass_builder_pools.cpp
  src/plan/pass_builder_reductions.cpp
  src/plan/pass_tiling.cpp
  src/plan/placement.cpp
  src/plan/plan_base.cpp
  src/plan/planner.cpp
  src/plan/streaming.cpp
  src/plan/transposition.cpp
  src/plan/tuning.cpp
  src/pointwise/tiling.cpp
  src/portable/tiling.cpp
  src/stencil/tiling.cpp
  src/streaming/block_memory.cpp
  src/streaming/block_sizes.cpp
  src/streaming/blocking.cpp
  src/streaming/given_values.cpp
  src/streaming/margins.cpp
  src/streaming/pieces.cpp
  src/streaming/pipeline.cpp
  src/streaming/scratch_file.cpp
  src/streaming/stored_value.cpp
  src/streaming/streamed_base.cpp
  src/streaming/streamer.cpp
  src/streaming/sweep_part.cpp
  src/streaming/sweep_plan.cpp
  src/streaming/worker.cpp
  src/tiled/cost.cpp
  src/tiled/layer.cpp
  src/tiled/tables.cpp
  src/tiled/tiling.cpp)
add_library(voxfuse::voxfuse ALIAS voxfuse)
voxfuse_configure_target(voxfuse)
target_include_directories(
  voxfuse
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/backends)
# The flag, not the target, so that a user's project need not find it again.
find_package(Threads REQUIRED)
target_link_libraries(voxfuse PUBLIC Kokkos::kokkos PRIVATE ${CMAKE_THREAD_LIBS_INIT})
set_source_files_properties(src/version.cpp PROPERTIES COMPILE_DEFINITIONS
                                                       VOXFUSE_VERSION="${PROJECT_VERSION}")

# Parsing Kokkos takes most of each file's time, above all in nvcc, so the planner is a few units.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(voxfuse PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 30)
endif()
