#include "plan/constants.hpp"

#include <cmath>
#include <cstring>
#include <new>
#include <utility>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "plan/copies.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

std::string shape_text(const Tensor& tensor) {
  return tensor ? "of shape " + to_string(tensor.shape()) : "missing";
}

std::vector<std::string> signatures_of(const Tail& tail) {
  std::vector<std::string> signatures;
  for (const Step& step : steps_of(tail)) signatures.push_back(signature_of(step));
  return signatures;
}

void check_same_steps(const char* argument, const Tail& tail,
                      const std::vector<std::string>& planned) {
  if (tail.size() != planned.size()) {
    throw Error(argument, text("has ", tail.size(), " steps; the plan has ", planned.size()));
  }
  for (std::size_t position = 0; position < planned.size(); ++position) {
    const Step& step = steps_of(tail)[position];
    if (signature_of(step) != planned[position]) {
      throw Error(argument, text(place_of(steps_of(tail), position),
                                 " differs from the planned one in more than its Views' values"));
    }
  }
}

template <class T>
double value_at(const std::byte* bytes, std::size_t position) {
  T element;
  std::memcpy(&element, bytes + position * sizeof(T), sizeof(T));
  return static_cast<std::conditional_t<sizeof(T) == 2, float, T>>(element);
}

/// A tensor's values in row-major order.
template <class T>
std::vector<double> download(const Device& device, const Borrowed& tensor) {
  const TensorSpec& spec = tensor.spec;
  std::vector<double> values(static_cast<std::size_t>(spec.shape.elements()));
  if (values.empty()) return values;
  if (is_row_major(spec)) {
    // Widened in place, as touching new memory takes longer than the rest.
    const auto bytes = std::as_writable_bytes(std::span(values)).last(values.size() * sizeof(T));
    device.download(bytes, tensor);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = value_at<T>(bytes.data(), i);
    return values;
  }
  std::vector<std::byte> bytes(static_cast<std::size_t>(span_of(spec)) * sizeof(T));
  device.download(bytes, tensor);
  std::array<std::int64_t, Shape::max_rank> index{};
  std::int64_t offset = 0;
  for (double& value : values) {
    value = value_at<T>(bytes.data(), static_cast<std::size_t>(offset));
    for (std::size_t axis = spec.shape.size(); axis-- > 0;) {
      offset += spec.strides[axis];
      if (++index[axis] < spec.shape[axis]) break;
      offset -= index[axis] * spec.strides[axis];
      index[axis] = 0;
    }
  }
  return values;
}

/// In row-major order, and in the device's own memory.
std::shared_ptr<const float> floats_on(const Device& device, const Tensor& tensor) {
  const Borrowed& source = borrow(tensor);
  const bool is_plain = source.spec.type == ElementType::float32 && is_row_major(source.spec);
  if (is_plain && device.has(source))
    return {std::shared_ptr<void>(), static_cast<const float*>(source.data)};
  const std::size_t bytes = static_cast<std::size_t>(tensor.shape().elements()) * sizeof(float);
  const std::shared_ptr<std::byte> copy = allocate(device, "weight", bytes);
  if (is_plain ? device.reaches(source.memory) : !source.is_on_host() && device.has(source)) {
    enqueue_as_floats(device, source, copy.get());
  } else if (!is_plain) {
    const std::vector<double> values = values_of(device, tensor);
    const std::vector<float> floats(values.begin(), values.end());
    device.upload(copy.get(), std::as_bytes(std::span(floats)));
  } else {
    device.upload(copy.get(), {static_cast<const std::byte*>(source.data), bytes});
  }
  // Packing may still read it.
  return {reinterpret_cast<const float*>(copy.get()),
          [&device, copy](const float*) { device.wait(); }};
}

/// It refers to the device, the schedule and the tensor.
Weights weights_for(const Device& device, const Schedule& schedule, const Tensor& weight,
                    double least_bias = 0) {
  const auto on_host = [&] {
    const std::size_t growth = schedule.chosen.transforms_weights ? transform_growth : 1;
    // An engine may hold its result twice as it builds it.
    const std::size_t likely = static_cast<std::size_t>(weight.shape().elements()) *
                               (sizeof(double) + 2 * growth * size_of(schedule.arithmetic()));
    check_host_has("weight", likely + likely / 8);  // a low guess gets the process killed
    return values_of(device, weight);
  };
  return {on_host,
          [&, floats = std::shared_ptr<const float>()]() mutable {
            if (!floats) floats = floats_on(device, weight);
            return floats.get();
          },
          least_bias};
}

Packed pack_weights(const Schedule& schedule, const Weights& weights, const Shape& shape) {
  try {
    return schedule.chosen.engine->pack(weights);
  } catch (const std::bad_alloc&) {
    throw OutOfMemory("weight",
                      text("has shape ", shape, "; the host has no memory left to pack it"));
  }
}

/// 0 if there is none.
double least_magnitude(const std::vector<double>& values) {
  double least = values.empty() ? 0 : HUGE_VAL;
  for (const double value : values) least = std::min(least, std::abs(value));
  return least;
}

std::vector<double> values_in_role(const Device& device, const Step& step,
                                   ConstantSource::Role role) {
  using Role = ConstantSource::Role;
  if (role == Role::by) return values_of(device, std::get<Tensor>(step.by.value()));
  if (role == Role::weight) return values_of(device, step.norm.weight);
  if (role == Role::bias) return values_of(device, step.norm.bias);
  if (role == Role::running_mean) return values_of(device, step.running_mean);
  std::vector<double> values = values_of(device, step.running_var);
  for (double& value : values) value = 1 / std::sqrt(value + step.norm.eps);
  return values;
}

}  // namespace

std::vector<double> values_of(const Device& device, const Tensor& tensor) {
  return with_element_type(tensor.type(), [&](auto element) {
    return download<decltype(element)>(device, borrow(tensor));
  });
}

std::size_t constant_bytes_of(const Device& device, const Schedule& schedule,
                              const Recipe& recipe) {
  const std::size_t operands = schedule.constant_bytes + table_bytes(schedule);
  if (!recipe.convolution) return operands;
  const Tensor& weight = weight_of(*recipe.convolution);
  return operands +
         pack_weights(schedule, weights_for(device, schedule, weight), weight.shape()).bytes();
}

Constants::Constants(const Device& device, const Schedule& schedule, const Recipe& recipe,
                     WeightPool* pool)
    : device_(device),
      schedule_(schedule),
      head_signatures_(signatures_of(recipe.head)),
      tail_signatures_(signatures_of(recipe.tail)),
      operands_(allocate(device, "operands", schedule.constant_bytes + table_bytes(schedule))) {
  device.reserve_scratch();  // which packing may use
  if (recipe.convolution) {
    weight_shape_ = weight_of(*recipe.convolution).shape();
    bias_shape_ = shape_text(bias_of(*recipe.convolution));
    start_weights(weight_of(*recipe.convolution), bias_of(*recipe.convolution), nullptr);
    finish_weights(weight_of(*recipe.convolution), false);
    if (pool) share_weights(*pool);
  }
  set_operands(recipe.head, recipe.tail);
}

std::size_t Constants::bytes() const {
  return table_bytes_ + (borrows_weights_ ? 0 : weight_bytes_) + schedule_.constant_bytes +
         table_bytes(schedule_);
}

void Constants::set_weights(const Tensor& weight, const Tensor& bias) {
  if (!schedule_.geometry) throw Error("weight", "cannot be set; this plan has no convolution");
  if (!weight || weight.shape() != weight_shape_) {
    throw Error("weight",
                text("is ", shape_text(weight), "; the plan's is of shape ", weight_shape_));
  }
  if (shape_text(bias) != bias_shape_) {
    throw Error("bias", text("is ", shape_text(bias), "; the plan's is ", bias_shape_));
  }
  misfits_.clear(device_, 1);
  start_weights(weight, bias, misfits_.word_of(0));
  fold();
  misfits_.wait(device_);
  finish_weights(weight, misfits_.has(0));
  device_.wait();
}

void Constants::start(const Recipe& recipe, std::uint32_t* misfit) {
  were_shared_ = borrows_weights_ || weights_.use_count() > 1;
  if (recipe.convolution)
    start_weights(weight_of(*recipe.convolution), bias_of(*recipe.convolution), misfit);
  start_operands(recipe.head, recipe.tail);
}

void Constants::finish(const Recipe& recipe, bool is_misfit, WeightPool& pool, bool has_siblings) {
  if (!recipe.convolution) return;
  finish_weights(weight_of(*recipe.convolution), is_misfit);
  if (were_shared_ || has_siblings) share_weights(pool);
}

void Constants::share_weights(WeightPool& pool) {
  const std::byte* const own = weights_.get();
  weights_ = pool.intern(device_, weights_, weight_bytes_, device_.own_memory());
  borrows_weights_ = weights_.get() != own;
}

void Constants::make_room(std::shared_ptr<std::byte>& memory, std::size_t& has,
                          std::size_t needs) const {
  if (needs <= has && memory.use_count() <= 1) return;
  device_.wait();  // for passes that still read the old ones
  memory = allocate(device_, "weight", needs);
  has = needs;
}

void Constants::finish_weights(const Tensor& weight, bool is_misfit) {
  if (write_ && !is_misfit) return;
  const Weights weights = weights_for(device_, schedule_, weight, least_bias_);
  const Packed fresh = pack_weights(schedule_, weights, weight_shape_);
  make_room(tables_, table_bytes_, fresh.tables.size());
  make_room(weights_, weight_bytes_, fresh.weight_bytes);
  if (!fresh.tables.empty()) device_.enqueue_upload(tables_.get(), fresh.tables);
  if (!fresh.weights.empty()) device_.enqueue_upload(weights_.get(), fresh.weights);
  write_ = fresh.write;
  if (write_) write_(weights, packed(), nullptr);
}

void Constants::start_weights(const Tensor& weight, const Tensor& bias, std::uint32_t* misfit) {
  const std::vector<double> biases = bias ? values_of(device_, bias) : std::vector<double>();
  least_bias_ = least_magnitude(biases);
  if (write_) {
    make_room(weights_, weight_bytes_, weight_bytes_);
    write_(weights_for(device_, schedule_, weight, least_bias_), packed(), misfit);
  }
  borrows_weights_ = false;
  for (const Buffer& buffer : schedule_.buffers) {
    if (buffer.home == Buffer::Home::constant &&
        buffer.constant.list == ConstantSource::List::convolution) {
      upload(buffer, biases);
    }
  }
}

void Constants::set_operands(const Tail& head, const Tail& tail) {
  start_operands(head, tail);
  device_.wait();
}

void Constants::start_operands(const Tail& head, const Tail& tail) {
  check_same_steps("tail", tail, tail_signatures_);
  check_same_steps("head", head, head_signatures_);
  for (const Buffer& buffer : schedule_.buffers) {
    const auto [list, step, role] = buffer.constant;
    if (buffer.home != Buffer::Home::constant || list == ConstantSource::List::convolution)
      continue;
    const Step& source = steps_of(list == ConstantSource::List::head ? head : tail)[step];
    if (role != ConstantSource::Role::by ||
        !copy_as_it_is(buffer, std::get<Tensor>(source.by.value()))) {
      upload(buffer, values_in_role(device_, source, role));
    }
  }
  fold();
}

/// An operand may be as large as the output, and then its way through the host takes seconds.
bool Constants::copy_as_it_is(const Buffer& buffer, const Tensor& tensor) const {
  const Borrowed& source = borrow(tensor);
  if (source.spec.type != buffer.spec.type || !same_strides(source.spec, buffer.spec) ||
      !device_.reaches(source.memory) || buffer.bytes() == 0 ||
      is_folded(schedule_, static_cast<int>(&buffer - schedule_.buffers.data()))) {
    return false;
  }
  device_.enqueue_copy(at(buffer), source.data, buffer.bytes());
  return true;
}

void Constants::fold() {
  std::byte* const tables = operands_.get() + schedule_.constant_bytes;
  folded_ = fold_constants(schedule_, channel_values_, tables);
  if (!folded_.tables.empty()) device_.enqueue_upload(tables, folded_.tables);
}

void Constants::upload(const Buffer& buffer, std::vector<double> values) {
  if (values.empty()) return;
  std::vector<std::byte> bytes;
  append_values(bytes, values, buffer.spec.type);
  device_.enqueue_upload(at(buffer), bytes);
  const auto index = static_cast<int>(&buffer - schedule_.buffers.data());
  if (is_folded(schedule_, index)) channel_values_[index] = std::move(values);
}

}  // namespace voxfuse::detail
