#include "hdf5/output_file.hpp"

#include <array>
#include <vector>
#include <voxfuse/version.hpp>

#include "hdf5/input_file.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr const char* unwritable = "cannot be written";
/// Room for HDF5's own records, most of which it writes on closing.
constexpr double record_bytes = 65536;

Handle make_space(const Shape& shape, const std::string& what) {
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  const hid_t space =
      shape.empty() ? H5Screate(H5S_SCALAR)
                    : H5Screate_simple(static_cast<int>(shape.size()), extents.data(), nullptr);
  return Handle(checked(space, what, unwritable));
}

}  // namespace

OutputFile::OutputFile(const Path& file) : name_(file.string()), pending_(file) {
  const QuietHdf5 quiet;
  pending_.check_room(record_bytes);
  file_ =
      Handle(checked(H5Fcreate(pending_.path().c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT),
                     name_, unwritable));
  set_integer(format_attribute, format_version);
  set_text(producer_attribute, "voxfuse " + std::string(version()));
}

void OutputFile::write(const std::string& path, const Shape& shape, const float* values) {
  write_as(native_type<float>(), path, shape, values);
}

void OutputFile::write(const std::string& path, const Shape& shape, const double* values) {
  write_as(native_type<double>(), path, shape, values);
}

void OutputFile::write(const std::string& path, const Shape& shape, const std::int64_t* values) {
  write_as(H5T_NATIVE_INT64, path, shape, values);
}

void OutputFile::write_float16(const std::string& path, const Shape& shape, const void* values) {
  // HDF5 names this type only from 1.14.4 on. It is built here as h5py builds it.
  const QuietHdf5 quiet;
  const Handle type(checked(H5Tcopy(H5T_NATIVE_FLOAT), name_, unwritable));
  checked(H5Tset_fields(type.id(), /*spos=*/15, /*epos=*/10, /*esize=*/5, /*mpos=*/0, /*msize=*/10),
          name_, unwritable);
  checked(H5Tset_size(type.id(), 2), name_, unwritable);
  checked(H5Tset_ebias(type.id(), 15), name_, unwritable);
  write_as(type.id(), path, shape, values);
}

void OutputFile::write_as(hid_t type, const std::string& path, const Shape& shape,
                          const void* values) {
  const QuietHdf5 quiet;
  const std::string absolute = with_leading_slash(path);
  const std::string what = name_ + ":" + absolute;
  // HDF5 cannot close a file cleanly once a write has failed, so ask first.
  pending_.check_room(record_bytes + static_cast<double>(shape.elements()) *
                                         static_cast<double>(H5Tget_size(type)));

  const Handle space = make_space(shape, what);
  const Handle links(checked(H5Pcreate(H5P_LINK_CREATE), what, unwritable));
  checked(H5Pset_create_intermediate_group(links.id(), 1), what, unwritable);
  // Without time stamps, the same result gives the same bytes.
  const Handle creation(checked(H5Pcreate(H5P_DATASET_CREATE), what, unwritable));
  checked(H5Pset_obj_track_times(creation.id(), false), what, unwritable);
  Handle dataset(checked(H5Dcreate2(file_.id(), absolute.c_str(), type, space.id(), links.id(),
                                    creation.id(), H5P_DEFAULT),
                         what, unwritable));
  if (shape.elements() != 0) {
    checked(H5Dwrite(dataset.id(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), what, unwritable);
  }
  checked(H5Dclose(dataset.release()), what, unwritable);  // a small dataset is written only now
}

void OutputFile::set_text(const std::string& attribute, const std::string& text) {
  const QuietHdf5 quiet;
  const Handle type(checked(H5Tcopy(H5T_C_S1), name_, unwritable));
  checked(H5Tset_size(type.id(), H5T_VARIABLE), name_, unwritable);
  checked(H5Tset_cset(type.id(), H5T_CSET_UTF8), name_, unwritable);
  const char* characters = text.c_str();
  set_attribute(attribute, type.id(), {}, &characters);
}

void OutputFile::set_integer(const std::string& attribute, std::int64_t value) {
  set_attribute(attribute, H5T_NATIVE_INT64, {}, &value);
}

void OutputFile::set_triple(const std::string& attribute, const Triple& triple) {
  const std::array values{triple.d, triple.h, triple.w};
  set_attribute(attribute, H5T_NATIVE_INT64, {3}, values.data());
}

void OutputFile::set_attribute(const std::string& attribute, hid_t type, const Shape& shape,
                               const void* values) {
  const QuietHdf5 quiet;
  const Handle space = make_space(shape, name_);
  const Handle created(
      checked(H5Acreate2(file_.id(), attribute.c_str(), type, space.id(), H5P_DEFAULT, H5P_DEFAULT),
              name_, unwritable));
  checked(H5Awrite(created.id(), type, values), name_, unwritable);
}

void OutputFile::commit() {
  const QuietHdf5 quiet;
  checked(H5Fclose(file_.release()), name_, unwritable);
  pending_.commit();
}

}  // namespace voxfuse::io::detail
