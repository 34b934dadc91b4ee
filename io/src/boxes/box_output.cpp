#include "boxes/box_output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>

#include "common/memory.hpp"
#include "hdf5/input_file.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr std::string_view signature = "\211HDF\r\n\032\n";

/// Shorter runs are left for their neighbours to join, before the disk gets them.
constexpr std::int64_t least_bytes_to_write_back = 32768;

[[noreturn]] void refuse_write(const std::string& name) {
  throw Error(name, "cannot be written: " + last_system_error());
}

void write_at(int descriptor, std::int64_t offset, const void* values, std::size_t bytes,
              const std::string& name) {
  for (const auto* at = static_cast<const char*>(values); bytes > 0;) {
    const ssize_t written = pwrite(descriptor, at, bytes, offset);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) refuse_write(name);
    at += written;
    offset += written;
    bytes -= static_cast<std::size_t>(written);
  }
}

/// So that the disk works beside the device, and not only after it.
void start_writing_back([[maybe_unused]] int descriptor, [[maybe_unused]] std::int64_t begin,
                        [[maybe_unused]] std::int64_t end) {
#ifdef SYNC_FILE_RANGE_WRITE
  sync_file_range(descriptor, begin, end - begin, SYNC_FILE_RANGE_WRITE);
#endif
}

template <class T>
T narrowed(double value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<T>) {  // which has no NaN, and must not overflow
    using Limits = std::numeric_limits<T>;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return std::isnan(value) ? T{} : static_cast<T>(std::max<double>(value, Limits::min()));
  } else {
    return T(static_cast<std::conditional_t<sizeof(T) == 2, float, T>>(value));
  }
}

template <class T>
void convert(const char* values, std::int64_t count, const Encoding& encoding, std::byte* target) {
  std::array<double, 1024> wide{};
  for (std::int64_t first = 0; first < count; first += std::ssize(wide)) {
    const std::int64_t length = std::min(std::ssize(wide), count - first);
    encoding.to_doubles(values + first * encoding.bytes, length, wide.data());
    for (std::int64_t i = 0; i < length; ++i) {
      const auto value = narrowed<T>(wide[i]);
      std::memcpy(target + (first + i) * sizeof(T), &value, sizeof(T));
    }
  }
}

}  // namespace

OutputDatasets datasets_for(const std::vector<Graph::Port>& outputs) {
  OutputDatasets datasets;
  for (const Graph::Port& port : outputs) {
    datasets.push_back(
        {port.name, port.spec.shape, port.spec.shape,
         port.holds_indices ? StoredType::int64 : encoding_of(port.spec.type).stored});
  }
  return datasets;
}

double stored_bytes(const OutputDatasets& datasets) {
  double bytes = 0;
  for (const OutputDataset& dataset : datasets) {
    bytes += bytes_of(dataset.shape, size_of(dataset.type));
  }
  return bytes;
}

ReservedFile::ReservedFile(const Path& file, OutputDatasets& datasets,
                           const std::function<void(OutputFile&)>& describe)
    : name_(file.string()), file_(file) {
  Names names;
  for (const OutputDataset& dataset : datasets) names.push_back(dataset.name);
  check_dataset_names(file, names);
  file_.check_room(stored_bytes(datasets));
  for (OutputDataset& dataset : datasets) {
    dataset.offset = file_.reserve(dataset.name, dataset.stored_shape, dataset.type);
  }
  if (describe) describe(file_);
  file_.close();
  set_signed(false);
}

void ReservedFile::set_signed(bool is_signed) const {
  constexpr std::string_view other = "partial\n";
  static_assert(other.size() == signature.size());
  write_at(pending().descriptor(), 0, (is_signed ? signature : other).data(), other.size(), name_);
  fsync(pending().descriptor());  // for other nodes to see
}

void ReservedFile::commit() {
  set_signed(true);
  file_.commit();
}

const void* as_stored(const void* values, std::int64_t count, const Encoding& encoding,
                      StoredType type, std::vector<std::byte>& buffer) {
  if (encoding.is_stored_as(type)) return values;
  buffer.resize(static_cast<std::size_t>(count) * size_of(type));
  constexpr std::array converters{
      convert<Float16>,      convert<float>,         convert<double>,       convert<bool>,
      convert<std::int8_t>,  convert<std::uint8_t>,  convert<std::int16_t>, convert<std::uint16_t>,
      convert<std::int32_t>, convert<std::uint32_t>, convert<std::int64_t>, convert<std::uint64_t>};
  converters.at(static_cast<std::size_t>(type))(static_cast<const char*>(values), count, encoding,
                                                buffer.data());
  return buffer.data();
}

BoxOutput::BoxOutput(const Path& reserved, std::string name, const Encoding& encoding)
    : name_(std::move(name)),
      encoding_(encoding),
      descriptor_(open(reserved.c_str(), O_WRONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) refuse_write(name_);
}

BoxOutput::~BoxOutput() { close(descriptor_); }

void BoxOutput::write(const OutputDataset& dataset, const Box& box, const void* values) const {
  check_box(name_ + ':' + with_leading_slash(dataset.name), box, dataset.shape);
  const auto element = static_cast<std::int64_t>(size_of(dataset.type));
  std::vector<std::byte> buffer;
  BoxRun first{};
  BoxRun last{};
  for_each_run(all_of(dataset.shape), box, [&](const BoxRun& run) {
    if (run.in_part == 0) first = run;
    last = run;
    for (std::int64_t done = 0; done < run.count; done += piece_elements) {
      const std::int64_t count = std::min(piece_elements, run.count - done);
      const char* from = static_cast<const char*>(values) + (run.in_part + done) * encoding_.bytes;
      const std::int64_t offset = dataset.offset + (run.in_whole + done) * element;
      const auto bytes = static_cast<std::size_t>(count * element);
      write_at(descriptor_, offset, as_stored(from, count, encoding_, dataset.type, buffer), bytes,
               name_);
    }
  });
  if (first.count * element < least_bytes_to_write_back) return;
  start_writing_back(descriptor_, dataset.offset + first.in_whole * element,
                     dataset.offset + (last.in_whole + last.count) * element);
}

void BoxOutput::flush() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) refuse_write(name_);
}

}  // namespace voxfuse::io::detail
