// What the tests of files and of the command line share.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>
#include <voxfuse/shape.hpp>

namespace voxfuse::test {

using Path = std::filesystem::path;
using Strings = std::vector<std::string>;

/// A file or folder under fixtures/.
[[nodiscard]] std::string fixture(const std::string& name);
/// A file or folder under VOXFUSE_TEST_DATA; empty if that is not set.
[[nodiscard]] std::string outside_data(const std::string& name);
/// The paths in a folder, sorted.
[[nodiscard]] Strings files_in(const Path& folder);

/// An empty folder that goes when this does.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ / name; }
  /// The names in it, hidden ones too, sorted.
  [[nodiscard]] Strings names() const;

 private:
  Path path_;
};

void write_bytes(const Path& file, const std::string& bytes);
[[nodiscard]] std::string read_bytes(const Path& file);

/// Writes root attributes (text, numbers or lists of numbers) and float32 datasets of ones.
void write_case(const Path& path, const nlohmann::json& attributes,
                const std::map<std::string, Shape>& datasets);

/// A case whose result is its input.
void write_identity_case(const Path& path);

/// Adds an external link to an HDF5 file.
void add_link(const Path& path, const std::string& name, const std::string& target_file,
              const std::string& target_path);

/// A dataset as the HDF5 library itself reads it, with nothing of voxfuse's in between.
struct Stored {
  Shape shape;
  std::size_t element_bytes = 0;
  std::vector<double> values;
};
[[nodiscard]] Stored read_stored(const Path& path, const std::string& name);
/// Checks the accuracy contract, for float64 if both are stored so.
void check_close(const Stored& result, const Stored& expected);

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;  ///< without progress lines
};

/// Progress lines come with the clock, so on a busy node any run may print them.
[[nodiscard]] std::string without_progress(std::string log);

/// Runs the command line in this process.
[[nodiscard]] Outcome run_voxfuse(const Strings& arguments);

/// Checks for exit status 2 and one line on standard error that has each of `parts`.
void check_refused(const Outcome& outcome, const Strings& parts);

/// The engines of the default execution space.
[[nodiscard]] Strings engines();

}  // namespace voxfuse::test
