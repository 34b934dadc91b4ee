// Two sample layers, each written as a case file, run from that file and checked against float64.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ostream>
#include <system_error>

#include "cases/case_file.hpp"
#include "cases/case_list.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "measure.hpp"
#include "scans/destination.hpp"

namespace voxfuse::cli {
namespace {

struct Sample {
  const char* summary;
  const char* json;
  Shape small_input;  ///< about a second on one core, its float64 check included
};

std::vector<Sample> samples() {
  return {{"Conv3d, multiply, InstanceNorm, clamp, multiply, max over channels",
           R"({"name": "norm_max", "op": "conv3d", "input": [128, 3, 16, 32, 32],
               "out_channels": 16, "kernel": 3, "bias": true,
               "operands": {"multiplier": [16, 1, 1, 1]},
               "tail": [{"op": "multiply", "by": "multiplier"}, {"op": "instance_norm"},
                        {"op": "clamp", "min": -1, "max": 1}, {"op": "multiply", "by": "multiplier"},
                        {"op": "max", "over": ["c"]}]})",
           {4, 3, 16, 32, 32}},
          {"ConvTranspose3d, 32 to 64 channels, kernel (3, 5, 5)",
           R"({"name": "transpose_355", "op": "conv_transpose3d", "input": [16, 32, 64, 64, 64],
               "out_channels": 64, "kernel": [3, 5, 5], "bias": false})",
           {1, 32, 6, 12, 28}}};
}

/// The folder that the user named, or a temporary one that goes when this does.
class Folder {
 public:
  explicit Folder(const std::optional<std::string>& named) : temporary_(!named) {
    if (named) {
      path_ = *named;
      std::error_code error;
      std::filesystem::create_directories(path_, error);
      if (error) throw Error(in_quotes(*named), "cannot be made: " + error.message());
      return;
    }
    const char* tmpdir = std::getenv("TMPDIR");
    const Path parent = tmpdir != nullptr && *tmpdir != '\0' ? tmpdir : "/tmp";
    std::string pattern = (parent / "voxfuse-demo-XXXXXX").string();
    if (mkdtemp(pattern.data()) == nullptr) {
      const std::string cause = std::generic_category().message(errno);
      throw Error(parent.string(), "cannot hold the demo's files (" + cause + "); name a folder");
    }
    path_ = pattern;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    if (temporary_) std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const Path& path() const noexcept { return path_; }

 private:
  bool temporary_;
  Path path_;
};

void write_case_file(const Path& path, const ListedCase& listed, const Arrays& arrays) {
  OutputFile file(path);
  write_case_spec(file, listed.spec);
  for (const auto& [name, array] : arrays) store(file, name, array);
  file.commit();
}

/// Returns whether the output, as it stands in its file, is within the bounds.
bool run_sample(const ListedCase& listed, const Path& folder, const Console& console) {
  const Path case_path = folder / ("demo_" + listed.name + ".h5");
  const Path output_path = folder / ("demo_" + listed.name + "_output.h5");
  const Arrays drawn = draw_arrays(listed);
  write_case_file(case_path, listed, drawn);

  const InputFile file(case_path);
  const CaseSpec spec = read_case_spec(file);
  const Dataset input = file.dataset("input");
  Computation computation(spec,
                          load_case(input, input.shape(), open_parameters(file, spec),
                                    ElementType::float32, console.err),
                          {});
  const double milliseconds = median_milliseconds([&] { computation.start(); }, std::nullopt);
  write_outputs(
      {output_path,
       {{"case", case_path.string()}, {"input", input.name()}, {"backend", backend_name()}}},
      datasets_for(computation.outputs()), computation);

  const Dataset output = InputFile(output_path).dataset("output");
  const Difference error = compare(load(output, output.shape(), ElementType::float32, console.err),
                                   compute_reference(listed.spec, drawn));
  const double rate = computation.teraflops(milliseconds);
  console.out << "  input     " << case_path.filename().string() << ' ' << input.shape() << '\n'
              << "  output    " << output_path.filename().string() << ' ' << output.shape() << '\n'
              << "  back end  " << backend_name() << ", engine " << computation.engine() << '\n'
              << "  time      " << format_figure(milliseconds) << " ms\n"
              << "  rate      "
              << (rate < 1 ? format_figure(rate * 1000) + " G" : format_figure(rate) + " T")
              << "FLOP/s\n"
              << "  error     RMS " << format_error(error.rms) << ", max "
              << format_error(error.max) << " against float64\n";
  return within_bounds(error, error_bound(Math::fp32));
}

}  // namespace

ExitStatus demo(const DemoArguments& arguments, const Console& console) {
  const Runtime runtime;
  const Folder folder(arguments.folder);
  const bool small = arguments.small || device_is_cpu();
  if (device_is_cpu()) {
    console.out << "This build uses no GPU, so the inputs are smaller than the benchmark's.\n";
  } else if (small) {
    console.out << "The inputs are smaller than the benchmark's.\n";
  }
  if (arguments.folder) {
    console.out << "The files go to " << folder.path().string() << ".\n";
  } else {
    console.out << "The files are temporary; `voxfuse demo FOLDER` keeps them.\n";
  }

  Names inaccurate;
  for (const Sample& sample : samples()) {
    ListedCase listed = parse_case_list(sample.json, "demo").front();
    if (small) listed.shapes.at("input") = sample.small_input;
    console.out << '\n' << listed.name << ": " << sample.summary << std::endl;
    if (!run_sample(listed, folder.path(), console)) inaccurate.push_back(listed.name);
  }
  if (inaccurate.empty()) return ExitStatus::done;
  console.err << "voxfuse: the error is past the bounds in " << join(inaccurate) << '\n';
  return ExitStatus::differs;
}

}  // namespace voxfuse::cli
