#include "harness.hpp"

#include <hdf5.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "commands.hpp"
#include "fixtures_folder.hpp"
#include "hdf5/handle.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

namespace fs = std::filesystem;
using io::detail::Handle;

void write_attribute(hid_t file, const std::string& name, hid_t type, hsize_t count,
                     const void* values) {
  const Handle space(H5Screate_simple(1, &count, nullptr));
  const Handle attribute(
      H5Acreate2(file, name.c_str(), type, space.id(), H5P_DEFAULT, H5P_DEFAULT));
  REQUIRE(H5Awrite(attribute.id(), type, values) >= 0);
}

}  // namespace

std::string fixture(const std::string& name) {
  // ctest starts the tests beside their fixtures, wherever the build folder has been copied to.
  const Path folder = fs::exists("fixtures/datasets.h5") ? "fixtures" : VOXFUSE_FIXTURES;
  return fs::absolute(folder / name);
}

std::string outside_data(const std::string& name) {
  const char* folder = std::getenv("VOXFUSE_TEST_DATA");
  return folder == nullptr || *folder == '\0' ? Path() : Path(folder) / name;
}

Strings files_in(const Path& folder) {
  Strings files;
  for (const auto& entry : fs::directory_iterator(folder)) files.push_back(entry.path());
  std::sort(files.begin(), files.end());
  return files;
}

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "voxfuse-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Strings Scratch::names() const {
  Strings names = files_in(path_);
  for (std::string& name : names) name = Path(name).filename();
  return names;
}

void write_bytes(const Path& file, const std::string& bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

std::string read_bytes(const Path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_case(const Path& path, const nlohmann::json& attributes,
                const std::map<std::string, Shape>& datasets) {
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  for (const auto& item : attributes.items()) {
    const nlohmann::json& value = item.value();
    if (value.is_string()) {
      const auto text = value.get<std::string>();
      const Handle type(H5Tcopy(H5T_C_S1));
      H5Tset_size(type.id(), text.size() + 1);
      write_attribute(file.id(), item.key(), type.id(), 1, text.c_str());
    } else {
      const auto numbers =
          value.is_array() ? value.get<std::vector<double>>() : std::vector{value.get<double>()};
      write_attribute(file.id(), item.key(), H5T_NATIVE_DOUBLE, numbers.size(), numbers.data());
    }
  }
  for (const auto& [name, shape] : datasets) {
    const std::vector<hsize_t> extents(shape.begin(), shape.end());
    const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    const Handle dataset(H5Dcreate2(file.id(), name.c_str(), H5T_NATIVE_FLOAT, space.id(),
                                    H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    const std::vector<float> ones(shape.elements() + 1, 1);
    REQUIRE(H5Dwrite(dataset.id(), H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, ones.data()) >=
            0);
  }
}

void write_identity_case(const Path& path) {
  write_case(path, {{"op", "conv3d"}}, {{"input", {1, 1, 2, 2, 2}}, {"weight", {1, 1, 1, 1, 1}}});
}

void add_link(const Path& path, const std::string& name, const std::string& target_file,
              const std::string& target_path) {
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
  REQUIRE(H5Lcreate_external(target_file.c_str(), target_path.c_str(), file.id(), name.c_str(),
                             H5P_DEFAULT, H5P_DEFAULT) >= 0);
}

Stored read_stored(const Path& path, const std::string& name) {
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  const Handle dataset(H5Dopen2(file.id(), name.c_str(), H5P_DEFAULT));
  REQUIRE(dataset);
  const Handle space(H5Dget_space(dataset.id()));
  std::vector<hsize_t> extents(H5Sget_simple_extent_ndims(space.id()));
  H5Sget_simple_extent_dims(space.id(), extents.data(), nullptr);

  Stored stored;
  for (const hsize_t extent : extents) stored.shape.push_back(static_cast<std::int64_t>(extent));
  stored.element_bytes = H5Tget_size(Handle(H5Dget_type(dataset.id())).id());
  stored.values.resize(stored.shape.elements());
  if (!stored.values.empty()) {
    REQUIRE(H5Dread(dataset.id(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                    stored.values.data()) >= 0);
  }
  return stored;
}

void check_close(const Stored& result, const Stored& expected) {
  REQUIRE(result.shape == expected.shape);
  double squared_error = 0;
  double squared_size = 0;
  double largest_error = 0;
  double largest_size = 0;
  for (std::size_t i = 0; i < result.values.size(); ++i) {
    const double error = std::abs(result.values[i] - expected.values[i]);
    squared_error += error * error;
    squared_size += expected.values[i] * expected.values[i];
    largest_error = std::max(largest_error, error);
    largest_size = std::max(largest_size, std::abs(expected.values[i]));
  }
  const double bound = result.element_bytes == 8 && expected.element_bytes == 8 ? 1e-13 : 2e-6;
  CHECK(std::sqrt(squared_error) <= bound * std::sqrt(squared_size));
  CHECK(largest_error <= 10 * bound * largest_size);
}

std::string without_progress(std::string log) {
  for (std::size_t start = 0; start < log.size();) {
    const std::size_t end = std::min(log.find('\n', start), log.size() - 1) + 1;
    const std::string line = log.substr(start, end - start);
    if (line.find("% after ") != std::string::npos && line.ends_with(" left\n")) {
      log.erase(start, line.size());
    } else {
      start = end;
    }
  }
  return log;
}

Outcome run_voxfuse(const Strings& arguments) {
  // HDF5 calls this handler where it would print an error stack.
  int stack_dumps = 0;
  const io::detail::QuietHdf5 restore_handler;
  const auto count = [](hid_t, void* counter) -> herr_t { return ++*static_cast<int*>(counter); };
  H5Eset_auto2(H5E_DEFAULT, count, &stack_dumps);

  std::ostringstream out;
  std::ostringstream err;
  const int status = cli::run_program(arguments, {out, err});
  CHECK(stack_dumps == 0);
  CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET | H5F_OBJ_GROUP) == 0);
  return {status, out.str(), without_progress(err.str())};
}

void check_refused(const Outcome& outcome, const Strings& parts) {
  CAPTURE(outcome.out, outcome.err);
  CHECK(outcome.status == 2);
  CHECK(outcome.err.starts_with("voxfuse: "));
  CHECK(std::count(outcome.err.begin(), outcome.err.end(), '\n') == 1);
  for (const std::string& part : parts) CHECK_THAT(outcome.err, contains(part));
}

}  // namespace voxfuse::test
