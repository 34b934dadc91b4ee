// A network holds integers as floats. So each variable of an integer type carries the range of its
// values, and a node is refused if its result could wrap around or be rounded.
#pragma once

#include <string>

#include "onnx/demands.hpp"

namespace voxfuse::io::detail::onnx {

class Builder;
class Call;
struct Variable;

enum class OnIntegers {
  refuses,
  selects,   ///< its results are among its data, so it makes no difference when they are rounded
  computes,  ///< integers from integers
  judges,    ///< masks or indices from any numbers
};

[[nodiscard]] OnIntegers action_on_integers(const std::string& op);

/// These two set a variable's kind and range, or refuse.
void set_type(Variable& result, std::size_t output, const Call& call, Exactness exactness);
void set_type(Variable& input, const Port& port, Exactness exactness, const Builder& builder);

/// Refuses integers that the builder's graph would round.
void check_exact(const Constant& constant, const Builder& builder);

}  // namespace voxfuse::io::detail::onnx
