#include "hdf5/input_file.hpp"

#include <vector>

namespace voxfuse::io::detail {
namespace {

/// Where a soft or external link points; empty for anything else.
std::string describe_link(hid_t root, const std::string& path) {
  H5L_info_t link{};
  if (H5Lget_info(root, path.c_str(), &link, H5P_DEFAULT) < 0 || link.type == H5L_TYPE_HARD) {
    return {};
  }
  std::vector<char> value(link.u.val_size + 1);
  if (H5Lget_val(root, path.c_str(), value.data(), link.u.val_size, H5P_DEFAULT) < 0) return {};
  if (link.type == H5L_TYPE_SOFT) return std::string("a soft link to ") + value.data();
  const char* file = nullptr;
  const char* object = nullptr;
  if (H5Lunpack_elink_val(value.data(), link.u.val_size, nullptr, &file, &object) < 0) return {};
  return std::string("an external link to ") + file + ":" + object;
}

}  // namespace

std::string with_leading_slash(const std::string& path) {
  return path.starts_with('/') ? path : '/' + path;
}

InputFile::InputFile(const Path& file) : name_(file.string()) {
  check_readable(file);
  if (!std::filesystem::is_regular_file(file)) {
    throw Error(name_, "is not a regular file; HDF5 cannot be read from a pipe or a device");
  }
  const QuietHdf5 quiet;
  const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  if (!opened) {
    const std::string cause = last_hdf5_error();
    throw Error(name_, cause == "file signature not found" ? "is not an HDF5 file"
                                                           : "cannot be read as HDF5: " + cause);
  }
  // The file stays open for as long as an object in it does.
  root_ = Handle(checked(H5Gopen2(opened.id(), "/", H5P_DEFAULT), name_, "cannot be read as HDF5"));
}

bool InputFile::has(const std::string& path) const {
  const QuietHdf5 quiet;
  return H5Lexists(root_.id(), with_leading_slash(path).c_str(), H5P_DEFAULT) > 0;
}

Dataset InputFile::dataset(const std::string& path) const {
  const QuietHdf5 quiet;
  const std::string absolute = with_leading_slash(path);
  const std::string what = name_ + ":" + absolute;
  Handle object(H5Oopen(root_.id(), absolute.c_str(), H5P_DEFAULT));
  if (!object) throw Error(what, why_not_opened(absolute));
  const H5I_type_t kind = H5Iget_type(object.id());
  if (kind == H5I_GROUP) throw Error(what, "is a group, not a dataset; " + listing());
  if (kind != H5I_DATASET) throw Error(what, "is a named type, not a dataset; " + listing());
  return {std::move(object), what};
}

Names InputFile::dataset_paths() const {
  const QuietHdf5 quiet;
  Names paths;
  const auto collect = [](hid_t root, const char* path, const H5L_info_t* link,
                          void* list) -> herr_t {
    if (link->type == H5L_TYPE_HARD) {
      const Handle object(H5Oopen(root, path, H5P_DEFAULT));
      if (object && H5Iget_type(object.id()) != H5I_DATASET) return 0;
    }
    static_cast<Names*>(list)->push_back(with_leading_slash(path));
    return 0;
  };
  checked(H5Lvisit(root_.id(), H5_INDEX_NAME, H5_ITER_INC, collect, &paths), name_,
          "its datasets cannot be listed");
  return paths;
}

std::string InputFile::why_not_opened(const std::string& path) const {
  const std::string cause = last_hdf5_error();
  if (!has(path)) return "there is no such dataset; " + listing();
  const std::string link = describe_link(root_.id(), path);
  return link.empty() ? "cannot be read: " + cause : "is " + link + ", which cannot be opened";
}

std::string InputFile::listing() const {
  const Names paths = dataset_paths();
  return "the file has " + (paths.empty() ? "no datasets" : join(paths));
}

}  // namespace voxfuse::io::detail
