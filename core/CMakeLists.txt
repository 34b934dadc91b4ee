# Tensors and graphs are compiled without Kokkos, which keeps them so.
add_library(
  voxfuse_graph OBJECT
  src/common/host_memory.cpp
  src/tensor/boxes.cpp
  src/tensor/channels.cpp
  src/tensor/layout.cpp
  src/tensor/lifetimes.cpp
  src/tensor/place.cpp
  src/tensor/shape.cpp
  src/tensor/tensor.cpp
  src/graph/convolution.cpp
  src/graph/crop.cpp
  src/graph/geometry.cpp
  src/graph/graph.cpp
  src/graph/kinds/argmax.cpp
  src/graph/kinds/concat.cpp
  src/graph/kinds/convolution.cpp
  src/graph/kinds/gather.cpp
  src/graph/kinds/pad.cpp
  src/graph/kinds/ports.cpp
  src/graph/kinds/resampling.cpp
  src/graph/kinds/reshape.cpp
  src/graph/kinds/resize.cpp
  src/graph/kinds/slice.cpp
  src/graph/kinds/step.cpp
  src/graph/kinds/summary.cpp
  src/graph/kinds/transpose.cpp
  src/graph/node.cpp
  src/graph/reduction.cpp
  src/graph/step.cpp
  src/graph/step_rule.cpp
  src/graph/tail.cpp)
voxfuse_configure_target(voxfuse_graph)
voxfuse_compile_in_units(voxfuse_graph 40)
voxfuse_compile_for_host(voxfuse_graph)
target_include_directories(voxfuse_graph PRIVATE include src)

add_library(
  voxfuse
  $<TARGET_OBJECTS:voxfuse_graph>
  src/common/version.cpp
  src/kernel/functions.cpp
  src/engines/boxing.cpp
  src/engines/pointwise/tiling.cpp
  src/engines/portable/tiling.cpp
  src/engines/stencil/tiling.cpp
  src/engines/tiled/cost.cpp
  src/engines/tiled/layer.cpp
  src/engines/tiled/tables.cpp
  src/engines/tiled/tiling.cpp
  src/engines/winograd/survey.cpp
  src/plan/allocation.cpp
  src/plan/arguments.cpp
  src/plan/constants.cpp
  src/plan/describe.cpp
  src/plan/draft.cpp
  src/plan/elementwise.cpp
  src/plan/executor.cpp
  src/plan/folding.cpp
  src/plan/lowering.cpp
  src/plan/lowering_reductions.cpp
  src/plan/pass_builder.cpp
  src/plan/pass_builder_pools.cpp
  src/plan/pass_builder_reductions.cpp
  src/plan/pass_tiling.cpp
  src/plan/plan_base.cpp
  src/plan/planner.cpp
  src/plan/transposition.cpp
  src/plan/tuning.cpp
  src/plan/weight_pool.cpp
  src/network/chains.cpp
  src/network/conversion.cpp
  src/network/estimator.cpp
  src/network/homes.cpp
  src/network/lean.cpp
  src/network/move_tiling.cpp
  src/network/named_weights.cpp
  src/network/network_base.cpp
  src/network/network_state.cpp
  src/network/partitioning.cpp
  src/network/ports.cpp
  src/network/report.cpp
  src/network/runner.cpp
  src/network/scheduling.cpp
  src/network/siblings.cpp
  src/network/upsampling.cpp
  src/network/slabs.cpp
  src/network/stores.cpp
  src/network/tables.cpp
  src/network/tensors_in.cpp
  src/sweeps/block_schedule.cpp
  src/sweeps/statistics.cpp
  src/sweeps/summaries.cpp
  src/sweeps/sweeps.cpp
  src/sweeps/volume_axes.cpp
  src/distributed/agreement.cpp
  src/distributed/distributed_base.cpp
  src/distributed/ownership.cpp
  src/distributed/rank_plan.cpp
  src/distributed/rank_runner.cpp
  src/distributed/rank_schedule.cpp
  src/distributed/rank_sweeps.cpp
  src/distributed/shell.cpp
  src/streaming/block_memory.cpp
  src/streaming/block_sizes.cpp
  src/streaming/blocking.cpp
  src/streaming/given_values.cpp
  src/streaming/margins.cpp
  src/streaming/pipeline.cpp
  src/streaming/scratch_file.cpp
  src/streaming/stored_value.cpp
  src/streaming/streamed_base.cpp
  src/streaming/streamer.cpp
  src/streaming/sweep_part.cpp
  src/streaming/sweep_plan.cpp
  src/streaming/worker.cpp
  src/sliding/blender.cpp
  src/sliding/placement.cpp
  src/sliding/predictor.cpp
  src/sliding/slider.cpp
  src/sliding/sliding_base.cpp
  src/sliding/streaming.cpp)
add_library(voxfuse::voxfuse ALIAS voxfuse)
voxfuse_configure_target(voxfuse)
voxfuse_compile_in_units(voxfuse 40)
target_include_directories(
  voxfuse
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/backends)
# The flag, not the target, so that a user's project need not find it again.
find_package(Threads REQUIRED)
target_link_libraries(voxfuse PUBLIC Kokkos::kokkos PRIVATE ${CMAKE_THREAD_LIBS_INIT})
set_source_files_properties(src/common/version.cpp PROPERTIES COMPILE_DEFINITIONS
                                                              VOXFUSE_VERSION="${PROJECT_VERSION}")
