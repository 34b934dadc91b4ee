#include "large_harness.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "device.hpp"
#include "hdf5/dataset.hpp"
#include "sizes.hpp"
#include "support/catch.hpp"

#ifdef VOXFUSE_IS_SANITIZED
#include <sanitizer/lsan_interface.h>

// HDF5's plugins stay loaded, or what their libraries keep in globals would count as leaked.
extern "C" int dlclose(void* /*library*/) noexcept { return 0; }
#endif

namespace voxfuse::test {
namespace {

using io::detail::Handle;

std::string word_after(const std::string& text, const std::string& words) {
  const std::size_t found = text.find(words);
  if (found == std::string::npos) return {};
  const std::size_t start = found + words.size();
  return text.substr(start, text.find_first_of(" \n", start) - start);
}

[[maybe_unused]] Job write_unet_job(const Scratch& scratch) {
  const std::string volume = scratch / "volume.h5";
  write_noisy_case(volume, "{}", {{"volume", {1, 1, 48, 44, 40}}});
  const std::string trained = outside_data("network/tiny_unet.onnx");
  if (!trained.empty()) return {{"run", trained, "--input", volume}, "/probabilities"};
  return {{"run", fixture("onnx/unet.script_13_open.onnx"), "--input", volume}, "/y0"};
}

}  // namespace

std::vector<double> noise(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(shape.elements());
  for (double& value : values) value = static_cast<double>(random() >> 16U) / 32768 - 1;
  return values;
}

void add_dataset(const Path& file, const std::string& name, const Shape& shape,
                 const std::vector<double>& values, const Storing& storing) {
  const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  if (storing.chunk.empty()) {
    H5Pset_alloc_time(creation.id(), H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation.id(), H5D_FILL_TIME_NEVER);
  } else {
    const std::vector<hsize_t> chunk(storing.chunk.begin(), storing.chunk.end());
    H5Pset_chunk(creation.id(), static_cast<int>(chunk.size()), chunk.data());
    if (storing.compressed) H5Pset_deflate(creation.id(), 1);
  }
  const Handle space = io::detail::memory_space(shape);
  const Handle dataset(H5Dcreate2(opened.id(), name.c_str(), storing.type, space.id(), H5P_DEFAULT,
                                  creation.id(), H5P_DEFAULT));
  REQUIRE(dataset);
  if (values.empty()) return;
  REQUIRE(H5Dwrite(dataset.id(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) >=
          0);
}

void write_noisy_case(const Path& file, const std::string& attributes,
                      const std::map<std::string, Shape>& datasets) {
  write_case(file, nlohmann::json::parse(attributes), {});
  unsigned seed = 0;
  for (const auto& [name, shape] : datasets) add_dataset(file, name, shape, noise(shape, ++seed));
}

void write_large_case(const Path& file) {
  write_noisy_case(
      file, R"({"op": "conv3d", "padding": [1, 0, 0], "tail": "{\"op\": \"instance_norm\"}"})",
      {{"weight", {1, 1, 3, 1, 1}}});
  add_dataset(file, "input", {1, 1, 256, 512, 512}, {});
}

std::vector<Job> write_jobs(const Scratch& scratch) {
  std::vector<Job> jobs;
  const auto add = [&](const std::string& name, nlohmann::json attributes, const char* tail,
                       const std::map<std::string, Shape>& datasets) {
    attributes["tail"] = tail;
    write_noisy_case(scratch / name, attributes.dump(), datasets);
    jobs.push_back({{"run", scratch / name}});
  };
  add("norm_max.h5", {{"op", "conv3d"}},
      R"([{"op": "multiply", "by": "scale"}, {"op": "instance_norm"},
          {"op": "clamp", "min": -1, "max": 1}, {"op": "multiply", "by": "scale"},
          {"op": "max", "over": ["c"]}])",
      {{"input", {2, 3, 37, 42, 45}},
       {"weight", {16, 3, 3, 3, 3}},
       {"bias", {16}},
       {"scale", {16, 1, 1, 1}}});
  add("transpose_355.h5", {{"op", "conv_transpose3d"}}, "[]",
      {{"input", {1, 8, 29, 33, 31}}, {"weight", {8, 16, 3, 5, 5}}});
  add("strided_pool.h5", {{"op", "conv3d"}, {"stride", 2}, {"padding", 1}},
      R"([{"op": "relu"}, {"op": "max_pool3d", "kernel_size": 3, "stride": 2, "padding": 1}])",
      {{"input", {1, 4, 61, 67, 59}}, {"weight", {8, 4, 3, 3, 3}}, {"bias", {8}}});
#ifdef VOXFUSE_READS_MODELS
  jobs.push_back(write_unet_job(scratch));
#endif
  return jobs;
}

void write_case_beyond_two_bytes(const Scratch& scratch, const std::string& file) {
  write_noisy_case(file, R"({"op": "conv3d", "padding": 1, "padding_mode": "replicate",
      "tail": "[{\"op\": \"instance_norm\"}]"})",
                   {});
  const Shape input{1, 24, 9, 10, 11};
  const Shape weight{2, 24, 3, 3, 3};
  std::vector<double> values = noise(input);
  for (double& value : values) value = 128 * std::round(8 * value);
  add_dataset(file, "input", input, values);
  add_dataset(file, "weight", weight, noise(weight, 2));
  add_dataset(file, "bias", {2}, {1e5, -1e5});
  REQUIRE(run_voxfuse({"run", file, "--type", "float64", "-o", scratch / "wide.h5"}).status == 0);
  const Stored expected = read_stored(scratch / "wide.h5", "/output");
  add_dataset(file, "expected", expected.shape, expected.values);
}

Strings with(Strings first, const Strings& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

std::size_t least_budget(const std::string& message) {
  CAPTURE(message);
  return cli::parse_size("least", word_after(message, "needs at least "));
}

int blocks_in(const std::string& output) {
  const std::string count = word_after(output, "streamed in ");
  return count.empty() ? 0 : std::stoi(count);
}

Outcome run_voxfuse_where_hdf5_leaks(const Strings& arguments) {
#ifdef VOXFUSE_IS_SANITIZED
  const __lsan::ScopedDisabler unchecked;
#endif
  return run_voxfuse(arguments);
}

bool measures_memory() {
#ifdef VOXFUSE_IS_SANITIZED
  skip("the sanitizer holds memory of its own");
  return false;
#else
  if (!cli::backend_is_host()) skip("a device's driver holds memory of its own");
  return cli::backend_is_host();
#endif
}

std::string program() {
  // Beside this test's own file, wherever the build folder has been copied to.
  return std::filesystem::canonical("/proc/self/exe").parent_path() / "../../bin/voxfuse";
}

Strings alone(const Strings& arguments) {
  return with({"env", "VOXFUSE_NO_MPI=1", program()}, arguments);
}

Process::Process(const Strings& command, const std::string& terminal) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const auto redirect = [&](int descriptor, const std::string& file, int flags) {
    posix_spawn_file_actions_addopen(&actions, descriptor, file.c_str(), flags | O_NOCTTY, 0600);
  };
  redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
  redirect(STDOUT_FILENO, streams_ / "out", O_WRONLY | O_CREAT);
  redirect(STDERR_FILENO, terminal.empty() ? streams_ / "err" : terminal, O_WRONLY | O_CREAT);
  Strings words = command;
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  const int error =
      posix_spawnp(&id_, words.front().c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  CAPTURE(command);
  REQUIRE(error == 0);
}

Process::~Process() {
  if (id_ <= 0) return;
  send(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::send(int signal) const {
  if (id_ > 0) kill(id_, signal);
}

Outcome Process::wait() {
  int status = 0;
  rusage usage{};
  REQUIRE(wait4(id_, &status, 0, &usage) == id_);
  id_ = 0;
  peak_bytes_ = 1024.0 * static_cast<double>(usage.ru_maxrss);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_bytes(streams_ / "out"),
          without_progress(read_bytes(streams_ / "err"))};
}

}  // namespace voxfuse::test
