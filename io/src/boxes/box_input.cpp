#include "boxes/box_input.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <span>

namespace voxfuse::io::detail {
namespace {

/// HDF5 takes some kilobytes for each chunk that one read touches.
constexpr std::int64_t most_chunks = 512;

/// A virtual dataset of more files is read from about so many at a time.
constexpr std::int64_t most_sources = 32;
constexpr double bytes_per_source = 0.6e6;

/// Few builds of HDF5 are thread-safe.
std::mutex hdf5_mutex;

/// Gathers stretches of a file that lie close together into one system call.
class Gatherer {
 public:
  Gatherer(int descriptor, const std::string& what) : descriptor_(descriptor), what_(what) {}

  void add(std::int64_t offset, char* target, std::size_t bytes) {
    const std::int64_t gap = offset - end_;
    if (gap > std::ssize(skipped_) || parts_.size() + 2 > most_parts) finish();
    if (parts_.empty()) {
      begin_ = offset;
    } else {
      parts_.push_back({skipped_.data(), static_cast<std::size_t>(gap)});
    }
    parts_.push_back({target, bytes});
    end_ = offset + static_cast<std::int64_t>(bytes);
  }

  void finish() {
    for (std::span<iovec> left(parts_); !left.empty();) {
      const ssize_t got = preadv(descriptor_, left.data(), static_cast<int>(left.size()), begin_);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) {
        throw Error(what_, unreadable + (": " + (got < 0 ? last_system_error()
                                                         : "its file ends before its values do")));
      }
      begin_ += got;
      auto done = static_cast<std::size_t>(got);
      for (; !left.empty() && done >= left[0].iov_len; left = left.subspan(1)) {
        done -= left[0].iov_len;
      }
      if (done > 0) left[0] = {static_cast<char*>(left[0].iov_base) + done, left[0].iov_len - done};
    }
    parts_.clear();
  }

 private:
  static constexpr std::size_t most_parts = 1024;  // IOV_MAX

  int descriptor_;
  const std::string& what_;
  std::vector<iovec> parts_;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
  std::array<char, 4096> skipped_{};  // copying a page costs about as much as a call
};

}  // namespace

BoxInput::BoxInput(Dataset dataset, const Shape& shape, const Encoding& encoding)
    : dataset_(std::move(dataset)),
      shape_(shape),
      encoding_(encoding),
      layout_(dataset_.is_derived() ? DatasetLayout{} : layout_of(dataset_.id())) {
  if (!differ_in_unit_axes(dataset_.shape(), shape)) {
    throw Error(dataset_.name(),
                "has shape " + to_string(dataset_.shape()) + "; it must be " + to_string(shape));
  }
}

bool BoxInput::is_plain() const {
  return layout_.plain && encoding_.is_stored_as(layout_.plain->type) &&
         !dataset_.packing().applies();
}

bool BoxInput::has_many_sources() const {
  return layout_.is_virtual && std::ssize(dataset_.sources()) > most_sources;
}

Box BoxInput::stored_box(const Box& box) const {
  return with_axes_of(dataset_.stored_shape(), box, shape_);
}

/// A filtered chunk can only be read whole, so no piece ends within one.
BoxChunks BoxInput::pieces(const Box& stored) const {
  if (dataset_.is_derived()) return dataset_.pieces_of(stored);
  const std::size_t rank = stored.start.size();
  if (has_many_sources() && rank > 2) {  // commonly a file for each plane
    const std::int64_t plane = stored.extents[rank - 2] * stored.extents[rank - 1];
    return {stored, std::min(piece_elements, most_sources * plane)};
  }
  const std::int64_t chunk = layout_.chunk.elements();
  if (layout_.chunk.empty() || (chunk > piece_elements && !layout_.is_filtered)) {
    return {stored, piece_elements};
  }
  return {stored, layout_.chunk, std::min(most_chunks, piece_elements / chunk)};
}

Shape BoxInput::packed_chunk() const {
  if (!layout_.is_filtered) return {};
  Shape chunk = layout_.chunk;
  for (std::size_t axis = 0; axis < chunk.size(); ++axis) {
    chunk[axis] = std::clamp<std::int64_t>(dataset_.stored_shape()[axis], 1, chunk[axis]);
  }
  return with_axes_of(shape_, all_of(chunk), dataset_.stored_shape()).extents;
}

double BoxInput::working_bytes() const {
  if (is_plain()) return 0;
  constexpr double per_value = 2 * sizeof(double);  // as stored and as decoded
  const auto all = static_cast<double>(shape_.elements());
  const double piece = per_value * std::min<double>(all, piece_elements);
  if (dataset_.is_derived()) {  // each rearrangement holds a piece
    const auto grain = static_cast<double>(dataset_.grain().elements());
    return 2 * std::max(piece, per_value * grain) + (grain > 1 ? chunk_cache_bytes : 0);
  }
  if (layout_.is_virtual) return piece + most_sources * bytes_per_source;
  if (!layout_.is_filtered) return piece;
  // A filter holds a chunk packed and unpacked, and doubles its buffer as that fills.
  const auto chunk = static_cast<double>(layout_.chunk.elements());
  const auto element = static_cast<double>(dataset_.element_bytes());
  return std::max(piece, per_value * chunk) + 3 * element * chunk +
         std::min<double>(chunk_cache_bytes, element * all);
}

template <class T>
std::int64_t BoxInput::read_piece(const Box& piece, std::vector<T>& values) const {
  values.resize(static_cast<std::size_t>(piece.extents.elements()));
  const std::scoped_lock lock(hdf5_mutex);
  if (has_many_sources()) dataset_.close_sources();
  if constexpr (std::is_same_v<T, float>) {
    return dataset_.read(piece, values.data(), encoding_.range);
  } else {
    return dataset_.read(piece, values.data());
  }
}

template <class T, class Take>
void BoxInput::read_runs(const Box& stored, const Take& take) const {
  std::vector<T> values;
  const BoxChunks chunks = pieces(stored);
  for (std::int64_t index = 0; index < chunks.size(); ++index) {
    const Box piece = chunks[index];
    if (read_piece(piece, values) > 0) has_met_missing_ = true;
    for_each_run(stored, piece, [&](const BoxRun& run) {
      take(run.in_whole, run.count, values.data() + run.in_part);
    });
  }
}

void BoxInput::read_plain(const PlainValues& plain, const Box& stored, void* values) const {
  const auto bytes = static_cast<std::int64_t>(encoding_.bytes);
  Gatherer gatherer(plain.descriptor, dataset_.name());
  for_each_run(all_of(dataset_.stored_shape()), stored, [&](const BoxRun& run) {
    gatherer.add(plain.offset + run.in_whole * bytes,
                 static_cast<char*>(values) + run.in_part * bytes,
                 static_cast<std::size_t>(run.count * bytes));
  });
  gatherer.finish();
}

void BoxInput::read(const Box& box, void* values) const {
  check_box(dataset_.name(), box, shape_);
  if (box.extents.elements() == 0) return;
  const Box stored = stored_box(box);
  if (layout_.plain && is_plain()) {
    read_plain(*layout_.plain, stored, values);
  } else if (encoding_.bytes == sizeof(double)) {
    read_runs<double>(stored, [&](std::int64_t first, std::int64_t count, const double* run) {
      std::copy_n(run, count, static_cast<double*>(values) + first);
    });
  } else {
    read_runs<float>(stored, [&](std::int64_t first, std::int64_t count, const float* run) {
      encoding_.from_floats(run, count, static_cast<char*>(values) + first * encoding_.bytes);
    });
  }
}

void BoxInput::visit(const Box& box, const Visitor& visitor) const {
  if (box.extents.elements() != 0) read_runs<double>(stored_box(box), visitor);
}

std::int64_t BoxInput::count_missing(int part, int parts) const {
  const BoxChunks all = pieces(all_of(dataset_.stored_shape()));
  std::vector<double> values;
  std::int64_t missing = 0;
  for (std::int64_t i = part; i < all.size(); i += parts) {
    missing += read_piece(all[i], values);
  }
  return missing;
}

}  // namespace voxfuse::io::detail
