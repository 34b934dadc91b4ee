#include "hdf5/input_file.hpp"

#include <dlfcn.h>
#include <array>
#include <fstream>
#include <string_view>
#include <vector>

#include "common/spelling.hpp"
#include "hdf5/layout.hpp"
#include "hdf5/reading.hpp"
#include "hdf5/sources.hpp"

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

/// Names the older formats that share their endings with HDF5's, and the way out.
std::string why_not_hdf5(const Path& file) {
  std::array<char, 16> bytes{};
  std::ifstream stream(file, std::ios::binary);
  stream.read(bytes.data(), bytes.size());
  const std::string_view start(bytes.data(), static_cast<std::size_t>(stream.gcount()));
  std::string problem = "is not an HDF5 file";
  if (start.empty()) return problem + ": it is empty";
  if (start.starts_with("CDF")) return problem + " but classic netCDF; `nccopy -k nc4` converts it";
  if (start.starts_with("MATLAB 5")) return problem + " but an older MAT-file; save it with -v7.3";
  return problem;
}

Handle open_root(const Path& file) {
  const std::string what = file.string();
  check_readable(file);
  if (!std::filesystem::is_regular_file(file)) {
    throw Error(what, "is not a regular file; HDF5 cannot be read from a pipe or a device");
  }
  // Debian 12's lzf plugin calls this library without being linked to it.
  [[maybe_unused]] static void* const lzf = dlopen("liblzf.so.1", RTLD_LAZY | RTLD_GLOBAL);
  const Reading reading(what);
  const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  if (!opened) {
    const std::string cause = last_hdf5_error();
    throw Error(what, cause == "file signature not found" ? why_not_hdf5(file)
                                                          : "cannot be read as HDF5: " + cause);
  }
  // The file stays open for as long as an object in it does.
  return Handle(checked(H5Gopen2(opened.id(), "/", H5P_DEFAULT), what, "cannot be read as HDF5"));
}

/// An object that cannot be read counts, so that its cause can be told.
bool may_hold_values(hid_t root, const std::string& path) {
  const Handle object(H5Oopen(root, path.c_str(), H5P_DEFAULT));
  if (!object) return true;
  try {
    return H5Iget_type(object.id()) == H5I_DATASET && !is_netcdf_dimension(object.id(), path);
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

std::string with_leading_slash(const std::string& path) {
  return path.starts_with('/') ? path : '/' + path;
}

InputFile::InputFile(const Path& file) : name_(file.string()), root_(open_root(file)) {}

bool InputFile::has(const std::string& path) const {
  const Reading reading(name_);
  return H5Lexists(root_.id(), with_leading_slash(path).c_str(), H5P_DEFAULT) > 0;
}

Dataset InputFile::dataset(const std::string& path) const {
  const std::string absolute = with_leading_slash(path);
  const std::string what = name_ + ":" + absolute;
  const Reading reading(what);
  Handle object(H5Oopen(root_.id(), absolute.c_str(), H5P_DEFAULT));
  if (!object) throw Error(what, why_not_opened(absolute));
  const H5I_type_t kind = H5Iget_type(object.id());
  if (kind == H5I_GROUP) throw Error(what, "is a group, not a dataset; " + listing());
  if (kind != H5I_DATASET) throw Error(what, "is a named type, not a dataset; " + listing());
  object = with_suitable_cache(std::move(object), root_.id(), absolute);
  if (!object) throw Error(what, why_not_opened(absolute));
  Paths sources{name_};
  add_linking_files(root_.id(), absolute, sources);
  return {std::move(object), root_, absolute, what, std::move(sources)};
}

Names InputFile::dataset_paths() const {
  const Reading reading(name_);
  Names paths;
  const auto collect = [](hid_t root, const char* path, const H5L_info_t* link,
                          void* list) -> herr_t {
    if (link->type == H5L_TYPE_HARD && !may_hold_values(root, path)) return 0;
    static_cast<Names*>(list)->push_back(with_leading_slash(path));
    return 0;
  };
  checked(H5Lvisit(root_.id(), H5_INDEX_NAME, H5_ITER_INC, collect, &paths), name_,
          "its datasets cannot be listed");
  return paths;
}

Paths InputFile::sources() const {
  Paths files{name_};
  for (const std::string& path : dataset_paths()) {
    try {
      const Dataset opened = dataset(path);
      files.insert(files.end(), opened.sources().begin(), opened.sources().end());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is refused if it is ever needed
    }
  }
  return files;
}

std::string InputFile::why_not_opened(const std::string& path) const {
  const std::string cause = last_hdf5_error();
  if (last_hdf5_error_is_newer_format()) return "cannot be read: " + cause;
  if (has(path)) {
    const std::string link = describe_link(root_.id(), path);
    return link.empty() ? "cannot be read: " + cause : "is " + link + ", which cannot be opened";
  }
  for (Path group = Path(path).parent_path(); group.has_relative_path();
       group = group.parent_path()) {
    const std::string link = describe_link(root_.id(), group);
    if (!link.empty() && !Handle(H5Oopen(root_.id(), group.c_str(), H5P_DEFAULT))) {
      return "lies behind " + link + ", which cannot be opened";
    }
  }
  const std::string meant = likely_name(path, dataset_paths());
  return "there is no such dataset; " + listing() +
         (meant.empty() ? "" : "; " + did_you_mean(meant));
}

std::string InputFile::listing() const {
  const Names paths = dataset_paths();
  return "the file has " + (paths.empty() ? "no datasets" : join(paths));
}

}  // namespace voxfuse::io::detail
