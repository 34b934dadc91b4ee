#include "hdf5/filters.hpp"

#include <dlfcn.h>

#include <array>

namespace voxfuse::io::detail {

void prepare_filters() {
  // Debian 12's lzf plugin calls this library without being linked to it.
  [[maybe_unused]] static void* const lzf = dlopen("liblzf.so.1", RTLD_LAZY | RTLD_GLOBAL);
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

}  // namespace voxfuse::io::detail
