#include "hdf5/output_file.hpp"

#include <algorithm>
#include <array>
#include <vector>
#include <voxfuse/version.hpp>

#include "common/memory.hpp"
#include "hdf5/input_file.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr const char* unwritable = "cannot be written";
/// Room for HDF5's own records, most of which it writes on closing.
constexpr double record_bytes = 65536;

Handle make_space(const Shape& shape, const std::string& what) {
  return Handle(checked(memory_space(shape).release(), what, unwritable));
}

/// As HDF5 reads a path: "a//b/" is "/a/b/".
std::string in_full(const std::string& name) {
  std::string full = "/";
  for (const Path& part : Path(name).relative_path()) {
    if (!part.empty() && part != ".") full += part.string() + '/';
  }
  return full;
}

}  // namespace

void check_dataset_names(const Path& file, const Names& names) {
  std::vector<std::pair<std::string, std::string>> sorted;
  for (const std::string& name : names) sorted.emplace_back(in_full(name), name);
  std::ranges::sort(sorted);
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    const auto& [full, name] = sorted[i];
    if (full == "/") {
      throw Error(file.string(), "cannot hold a dataset " + in_quotes(name) + ", its root's name");
    }
    if (i + 1 == sorted.size() || !sorted[i + 1].first.starts_with(full)) continue;
    throw Error(file.string(),
                "cannot hold both " + in_quotes(name) + " and " + in_quotes(sorted[i + 1].second) +
                    (sorted[i + 1].first == full ? ": they name one dataset"
                                                 : ": the first would be a dataset and a group"));
  }
}

OutputFile::OutputFile(const Path& file) : name_(file.string()), pending_(file) {
  const QuietHdf5 quiet;
  pending_.check_room(record_bytes);
  file_ =
      Handle(checked(H5Fcreate(pending_.path().c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT),
                     name_, unwritable));
  set_integer(format_attribute, format_version);
  set_text(producer_attribute, "voxfuse " + std::string(version()));
}

void OutputFile::check_room(double bytes) const { pending_.check_room(record_bytes + bytes); }

Handle OutputFile::create(const std::string& path, const Shape& shape, StoredType type,
                          const Shape& chunk) {
  const std::string absolute = with_leading_slash(path);
  const std::string what = name_ + ":" + absolute;
  const Handle space = make_space(shape, what);
  const Handle links(checked(H5Pcreate(H5P_LINK_CREATE), what, unwritable));
  checked(H5Pset_create_intermediate_group(links.id(), 1), what, unwritable);
  const Handle creation(checked(H5Pcreate(H5P_DATASET_CREATE), what, unwritable));
  // Without time stamps, the same result gives the same bytes.
  checked(H5Pset_obj_track_times(creation.id(), false), what, unwritable);
  if (chunk.empty()) {
    checked(H5Pset_alloc_time(creation.id(), H5D_ALLOC_TIME_EARLY), what, unwritable);
    checked(H5Pset_fill_time(creation.id(), H5D_FILL_TIME_NEVER), what, unwritable);
  } else {
    constexpr unsigned level = 4;  // as in h5py
    const std::vector<hsize_t> extents(chunk.begin(), chunk.end());
    checked(H5Pset_chunk(creation.id(), static_cast<int>(extents.size()), extents.data()), what,
            unwritable);
    checked(H5Pset_shuffle(creation.id()), what, unwritable);
    checked(H5Pset_deflate(creation.id(), level), what, unwritable);
  }
  const Handle element = make_type(type);
  return Handle(checked(H5Dcreate2(file_.id(), absolute.c_str(), element.id(), space.id(),
                                   links.id(), creation.id(), H5P_DEFAULT),
                        what, unwritable));
}

void OutputFile::write(const std::string& path, const Shape& shape, StoredType type,
                       const void* values) {
  const QuietHdf5 quiet;
  const std::string what = name_ + ":" + with_leading_slash(path);
  // HDF5 cannot close a file cleanly once a write has failed, so ask first.
  check_room(bytes_of(shape, size_of(type)));
  Handle dataset = create(path, shape, type);
  if (shape.elements() != 0) {
    const Handle in_memory = make_type(type);
    checked(H5Dwrite(dataset.id(), in_memory.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, values), what,
            unwritable);
  }
  checked(H5Dclose(dataset.release()), what, unwritable);  // a small dataset is written only now
}

void OutputFile::write_in_boxes(
    const std::string& path, const Shape& shape, StoredType type, bool compresses,
    const std::function<std::vector<std::byte>(const Box&)>& values_of) {
  constexpr std::int64_t chunk_edge = 64;
  constexpr std::int64_t box_elements = 4 * piece_elements;
  const QuietHdf5 quiet;
  const std::string what = name_ + ":" + with_leading_slash(path);
  Shape chunk = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    chunk[axis] =
        axis + 3 < shape.size() ? 1 : std::clamp<std::int64_t>(shape[axis], 1, chunk_edge);
  if (!compresses) check_room(bytes_of(shape, size_of(type)));
  Handle dataset = create(path, shape, type, compresses && shape.elements() > 0 ? chunk : Shape{});
  const Handle in_memory = make_type(type);
  const BoxChunks boxes(all_of(shape), chunk, box_elements / chunk.elements());
  for (std::int64_t index = 0; index < boxes.size(); ++index) {
    const Box box = boxes[index];
    const std::vector<std::byte> values = values_of(box);
    if (compresses) check_room(static_cast<double>(values.size()));
    checked(H5Dwrite(dataset.id(), in_memory.id(), memory_space(box.extents).id(),
                     select_box(dataset.id(), box).id(), H5P_DEFAULT, values.data()),
            what, unwritable);
  }
  checked(H5Dclose(dataset.release()), what, unwritable);
}

std::int64_t OutputFile::reserve(const std::string& path, const Shape& shape, StoredType type) {
  const QuietHdf5 quiet;
  const haddr_t offset = H5Dget_offset(create(path, shape, type).id());
  if (offset == HADDR_UNDEF && shape.elements() != 0) {
    throw Error(name_, unwritable + (": HDF5 gives no place for " + with_leading_slash(path)));
  }
  return static_cast<std::int64_t>(offset);
}

void OutputFile::set_text(const std::string& attribute, const std::string& text,
                          const std::string& object) {
  const QuietHdf5 quiet;
  const Handle type(checked(H5Tcopy(H5T_C_S1), name_, unwritable));
  checked(H5Tset_size(type.id(), H5T_VARIABLE), name_, unwritable);
  checked(H5Tset_cset(type.id(), H5T_CSET_UTF8), name_, unwritable);
  const char* characters = text.c_str();
  set_attribute(object, attribute, type.id(), {}, &characters);
}

void OutputFile::set_integer(const std::string& attribute, std::int64_t value) {
  set_attribute("/", attribute, H5T_NATIVE_INT64, {}, &value);
}

void OutputFile::set_triple(const std::string& attribute, const Triple& triple) {
  const std::array values{triple.d, triple.h, triple.w};
  set_attribute("/", attribute, H5T_NATIVE_INT64, {3}, values.data());
}

void OutputFile::set_attribute(const std::string& object, const std::string& attribute, hid_t type,
                               const Shape& shape, const void* values) {
  const QuietHdf5 quiet;
  const Handle space = make_space(shape, name_);
  const Handle created(
      checked(H5Acreate_by_name(file_.id(), object.c_str(), attribute.c_str(), type, space.id(),
                                H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
              name_, unwritable));
  checked(H5Awrite(created.id(), type, values), name_, unwritable);
}

void OutputFile::close() {
  const QuietHdf5 quiet;
  if (file_) checked(H5Fclose(file_.release()), name_, unwritable);
}

void OutputFile::commit() {
  close();
  pending_.commit();
}

}  // namespace voxfuse::io::detail
