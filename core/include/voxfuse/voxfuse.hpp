// The whole public interface of voxfuse::voxfuse.
#pragma once

#include <voxfuse/channels.hpp>
#include <voxfuse/convolution.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/float16.hpp>
#include <voxfuse/gradients.hpp>
#include <voxfuse/graph.hpp>
#include <voxfuse/limits.hpp>
#include <voxfuse/math.hpp>
#include <voxfuse/network.hpp>
#include <voxfuse/one_shot.hpp>
#include <voxfuse/options.hpp>
#include <voxfuse/plan.hpp>
#include <voxfuse/shape.hpp>
#include <voxfuse/sliding_windows.hpp>
#include <voxfuse/streamed_network.hpp>
#include <voxfuse/tail.hpp>
#include <voxfuse/tensor.hpp>
#include <voxfuse/version.hpp>
#include <voxfuse/view.hpp>
