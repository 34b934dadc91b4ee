#include "hdf5/sources.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <functional>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>

#include "common/memory.hpp"
#include "common/text.hpp"

namespace voxfuse::io::detail {
namespace {

namespace fs = std::filesystem;

/// For the calls of HDF5 that first tell a text's length and then fill it in.
template <class Get>
std::string text_from(const Get& get, const std::string& name) {
  std::string text(static_cast<std::size_t>(checked(get(nullptr, 0), name, unreadable)), '\0');
  get(text.data(), text.size() + 1);
  return text;
}

/// The folders in one of HDF5's variables, where ${ORIGIN} is the folder of the dataset's file.
Paths prefixes(const char* variable, const Path& holder) {
  constexpr std::string_view origin = "${ORIGIN}";
  const char* value = std::getenv(variable);
  std::istringstream list(value == nullptr ? "" : value);
  Paths folders;
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with(origin)) {
      folder.replace(0, origin.size(), fs::absolute(holder).parent_path().string() + '/');
    }
    folders.emplace_back(folder);
  }
  return folders;
}

/// Looks where HDF5 does, in its order. Empty if there is no such file.
Path find_virtual_source(const Path& source, const Path& holder) {
  if (source == ".") return holder;
  std::error_code ignored;
  if (source.is_absolute() && fs::is_regular_file(source, ignored)) return source;
  Paths folders = prefixes("HDF5_VDS_PREFIX", holder);
  folders.insert(folders.end(),
                 {holder.parent_path(), Path(), fs::canonical(holder, ignored).parent_path()});
  for (const Path& folder : folders) {
    Path candidate = folder / (source.is_absolute() ? source.filename() : source);
    if (fs::is_regular_file(candidate, ignored)) return candidate;
  }
  return {};
}

/// In a source's name, "%b" is the number of a block and "%%" is "%".
std::string for_block(const std::string& pattern, std::size_t block) {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const bool is_escaped = pattern[i] == '%' && i + 1 < pattern.size();
    if (is_escaped) ++i;
    text += is_escaped && pattern[i] == 'b' ? std::to_string(block) : pattern.substr(i, 1);
  }
  return text;
}

std::string describe_missing_filter(hid_t creation) {
  constexpr H5Z_filter_t lzf = 32000;
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 128> name{};
    const H5Z_filter_t filter = H5Pget_filter2(creation, static_cast<unsigned>(i), nullptr, nullptr,
                                               nullptr, name.size(), name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    const std::string number = std::to_string(filter);
    return "needs the HDF5 filter " +
           (name[0] == '\0' ? number : name.data() + (" (" + number + ")")) +
           "; install its plugin" +
           (filter == lzf ? " (on Debian and Ubuntu, hdf5-plugin-lzf and liblzf1)" : "") +
           ", or name the plugin's folder in HDF5_PLUGIN_PATH";
  }
  return {};
}

class StorageWalk {
 public:
  /// `look_at` gets the creation properties of each dataset.
  StorageWalk(const std::string& name, Paths& files, std::function<void(hid_t)> look_at = {})
      : name_(name), files_(files), look_at_(std::move(look_at)) {}

  void visit(hid_t dataset, int depth) {
    constexpr int deepest = 16;
    if (depth > deepest) {
      throw Error(name_, "is a virtual dataset whose sources form a loop or are nested more than " +
                             std::to_string(deepest) + " deep");
    }
    const Path holder = text_from(
        [&](char* text, std::size_t size) { return H5Fget_name(dataset, text, size); }, name_);
    files_.push_back(holder);
    const Handle creation(checked(H5Dget_create_plist(dataset), name_, unreadable));
    if (look_at_) look_at_(creation.id());
    if (H5Pget_layout(creation.id()) == H5D_VIRTUAL) {
      visit_virtual_sources(creation.id(), holder, depth);
    } else if (H5Pget_external_count(creation.id()) > 0) {
      visit_raw_files(dataset, creation.id(), holder);
    }
  }

 private:
  void visit_raw_files(hid_t dataset, hid_t creation, const Path& holder) {
    const Paths folders = prefixes("HDF5_EXTFILE_PREFIX", holder);
    const Handle space(checked(H5Dget_space(dataset), name_, unreadable));
    const Handle type(checked(H5Dget_type(dataset), name_, unreadable));
    double unplaced = bytes_of({H5Sget_simple_extent_npoints(space.id())}, H5Tget_size(type.id()));
    for (int i = 0; i < H5Pget_external_count(creation) && unplaced > 0; ++i) {
      std::array<char, PATH_MAX + 1> stored_name{};
      off_t offset = 0;
      hsize_t capacity = 0;
      checked(H5Pget_external(creation, static_cast<unsigned>(i), PATH_MAX, stored_name.data(),
                              &offset, &capacity),
              name_, unreadable);
      const Path file = (folders.empty() ? Path() : folders.front()) / stored_name.data();
      const std::string problem = "keeps its values in the raw file " + file.string() + ", which ";
      std::error_code error;
      const auto length = static_cast<double>(fs::file_size(file, error));
      if (error) throw Error(name_, problem + "cannot be read: " + error.message());
      const double part = std::min(unplaced, static_cast<double>(capacity));
      if (const double lack = static_cast<double>(offset) + part - length; lack > 0) {
        throw Error(name_, problem + "is " + format_bytes(lack) + " too short");
      }
      unplaced -= part;
      files_.push_back(file);
    }
  }

  void visit_virtual_sources(hid_t creation, const Path& holder, int depth) {
    std::size_t count = 0;
    checked(H5Pget_virtual_count(creation, &count), name_, unreadable);
    for (std::size_t i = 0; i < count; ++i) {
      const auto pattern = [&](const auto& get) {
        return text_from([&](char* text, std::size_t size) { return get(creation, i, text, size); },
                         name_);
      };
      const std::string file = pattern(H5Pget_virtual_filename);
      const std::string path = pattern(H5Pget_virtual_dsetname);
      const auto visit_block = [&](std::size_t block) {
        return visit_source(find_virtual_source(for_block(file, block), holder),
                            for_block(path, block), depth);
      };
      if (!visit_block(0)) {
        throw Error(name_, "is a virtual dataset whose source " + for_block(file, 0) + ":" +
                               for_block(path, 0) + " cannot be opened");
      }
      // Numbered sources end, and the dataset with them, at the first that is missing.
      const bool is_numbered = for_block(file + path, 0) != for_block(file + path, 1);
      for (std::size_t block = 1; is_numbered && visit_block(block);) ++block;
    }
  }

  /// Returns whether there is such a dataset.
  bool visit_source(const Path& file, const std::string& path, int depth) {
    if (file.empty()) return false;
    if (done_.contains({file, path})) return true;
    const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    const Handle dataset(opened ? H5Dopen2(opened.id(), path.c_str(), H5P_DEFAULT)
                                : H5I_INVALID_HID);
    if (!dataset && last_hdf5_error_is_newer_format()) {
      throw Error(name_, "is a virtual dataset whose source " + file.string() + ":" + path +
                             " cannot be opened: " + last_hdf5_error());
    }
    if (!dataset) return false;
    add_linking_files(opened.id(), path, files_);
    visit(dataset.id(), depth + 1);
    done_.emplace(file, path);
    return true;
  }

  const std::string& name_;
  Paths& files_;
  std::function<void(hid_t)> look_at_;
  std::set<std::pair<Path, std::string>> done_;
};

}  // namespace

void add_linking_files(hid_t location, const std::string& path, Paths& files) {
  const auto note_parent = [](const char* parent, const char*, const char*, const char*, unsigned*,
                              hid_t, void* list) -> herr_t {
    static_cast<Paths*>(list)->emplace_back(parent);
    return 0;
  };
  const QuietHdf5 quiet;
  const Handle access(H5Pcreate(H5P_LINK_ACCESS));
  H5Pset_elink_cb(access.id(), note_parent, &files);
  const Handle traversed(H5Oopen(location, path.c_str(), access.id()));
}

void add_storage_files(hid_t dataset, const std::string& name, Paths& files) {
  const QuietHdf5 quiet;
  StorageWalk(name, files).visit(dataset, 0);
}

std::string missing_filter_of(hid_t dataset, const std::string& name) {
  const QuietHdf5 quiet;
  std::string missing;
  Paths files;
  StorageWalk(name, files, [&](hid_t creation) {
    if (missing.empty()) missing = describe_missing_filter(creation);
  }).visit(dataset, 0);
  return missing;
}

}  // namespace voxfuse::io::detail
