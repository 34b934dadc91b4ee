// A case or a model as a graph between datasets, which can run in blocks and on many ranks.
#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <string>

#include "boxes/box_input.hpp"
#include "boxes/box_output.hpp"
#include "cases/case_file.hpp"
#include "computation.hpp"

namespace voxfuse::cli {

struct Task {
  ElementType type;
  io::detail::Encoding encoding;
  Graph graph{};
  Math math = Math::fp32;
  std::map<std::string, std::unique_ptr<const io::detail::BoxInput>> inputs{};
  io::detail::OutputDatasets outputs{};
  /// Of the only output; null if it is not to be compared.
  std::unique_ptr<const io::detail::BoxInput> expected{};
  std::map<std::string, std::string> attributes{};  ///< of the output file
  double weight_bytes = 0;                          ///< in the host's memory
};

/// Large operands become inputs. Missing values in the other parameters get a line in `warnings`.
[[nodiscard]] Task case_task(const io::detail::CaseSpec& spec, const io::detail::Dataset& input,
                             const Shape& input_shape, const io::detail::Datasets& parameters,
                             ElementType type, std::ostream& warnings);

/// Does nothing unless the dataset has the shape of the only output.
void expect(Task& task, const io::detail::Dataset& expected);

[[nodiscard]] Task model_task(const Model& model, const io::detail::Datasets& inputs,
                              const Shapes& shapes, ElementType type);

}  // namespace voxfuse::cli
