// What the tests of runs in blocks and on several ranks share.
#pragma once

#include <hdf5.h>
#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "harness.hpp"

namespace voxfuse::test {

/// Uniform in [-1, 1), and exact in float32.
[[nodiscard]] std::vector<double> noise(const Shape& shape, unsigned seed = 1);

/// nvcc mangles HDF5's macros for types within an initializer list.
inline hid_t native_float() { return H5T_NATIVE_FLOAT; }

struct Storing {
  hid_t type = native_float();
  Shape chunk{};
  bool compressed = false;
};

/// Adds to a file that exists. Without values it holds zeros, which take no room on the disk.
void add_dataset(const Path& file, const std::string& name, const Shape& shape,
                 const std::vector<double>& values, const Storing& storing = {});

/// A case file whose tensors are noise. `attributes` is JSON text.
void write_noisy_case(const Path& file, const std::string& attributes,
                      const std::map<std::string, Shape>& datasets);

/// 268 MB of zeros go in and come out, through a convolution and a norm.
void write_large_case(const Path& file);

/// The arguments of a run but for `-o`, and the dataset that it writes.
struct Job {
  Strings arguments;
  std::string dataset = "/output";
};

/// The headline operators, a strided layer with a pool and, if models can be read, a U-Net.
[[nodiscard]] std::vector<Job> write_jobs(const Scratch& scratch);

/// A norm of values near 1e5, which float16 cannot hold and bfloat16 cannot tell apart. The case
/// has an `/expected`, and an input that is exact in both.
void write_case_beyond_two_bytes(const Scratch& scratch, const std::string& file);

[[nodiscard]] Strings with(Strings first, const Strings& more);

/// From the refusal of a budget that is too small.
[[nodiscard]] std::size_t least_budget(const std::string& message);
/// From a run's output; 0 if it was not streamed.
[[nodiscard]] int blocks_in(const std::string& output);

/// Whether a process's memory is all the program's. If not, the test is skipped.
[[nodiscard]] bool measures_memory();

/// The command line's file.
[[nodiscard]] std::string program();
/// A command that runs it apart from any launcher that started this test.
[[nodiscard]] Strings alone(const Strings& arguments);

/// A command that runs beside the test. It is killed if it is not waited for.
class Process {
 public:
  /// Its standard error goes to `terminal`, if that is given.
  explicit Process(const Strings& command, const std::string& terminal = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void send(int signal) const;
  /// The status is negative after a signal.
  Outcome wait();
  [[nodiscard]] double peak_bytes() const { return peak_bytes_; }

 private:
  Scratch streams_;
  pid_t id_ = 0;
  double peak_bytes_ = 0;
};

/// HDF5 1.10 loses a record when it fails to open a newer release's dataset.
Outcome run_voxfuse_where_hdf5_leaks(const Strings& arguments);

}  // namespace voxfuse::test
