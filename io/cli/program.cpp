// The grammar of the command line, and the one place where a failure becomes a message.
#include <CLI/CLI.hpp>
#include <cmath>
#include <sstream>
#include <voxfuse/error.hpp>
#include <voxfuse/version.hpp>

#include "commands.hpp"
#include "common/spelling.hpp"
#include "common/text.hpp"
#include "ranks.hpp"
#include "sizes.hpp"

namespace voxfuse::cli {
namespace {

template <class T>
using Choices = std::vector<std::pair<std::string, T>>;

template <class T>
Choices<T> by_name(std::initializer_list<T> values) {
  Choices<T> choices;
  for (const T value : values) choices.emplace_back(to_string(value), value);
  return choices;
}

/// The help ends with the names of the choices.
template <class Target, class T>
CLI::Option* add_choice(CLI::App& command, const std::string& name, Target& target,
                        const Choices<T>& choices, const std::string& help) {
  Names names;
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto problem = [names](const std::string& word) {
    if (contains(names, word)) return std::string();
    return "is " + in_quotes(word) + "; it must be one of " + join(names);
  };
  const auto set = [&target, choices](const std::string& word) {
    for (const auto& [key, value] : choices) {
      if (key == word) target = value;
    }
  };
  return command.add_option_function<std::string>(name, set, help + ": " + join(names))
      ->check(CLI::Validator(problem, ""));
}

template <class Target>
void add_type(CLI::App& command, Target& type, const std::string& help) {
  add_choice(command, "--type", type,
             by_name({ElementType::float32, ElementType::float64, ElementType::float16,
                      ElementType::bfloat16}),
             help)
      ->type_name("TYPE");
}

CLI::Option* add_names(CLI::App& command, const std::string& name, Names& names,
                       const std::string& help) {
  return command.add_option(name, names, help)
      ->type_name("a,b")
      ->delimiter(',')
      ->allow_extra_args(false);
}

/// For a value whose absence differs from an empty one, as from an unset shell variable.
template <class T>
CLI::Option* add_optional(CLI::App& command, const std::string& name, std::optional<T>& value,
                          const std::string& help) {
  return command.add_option_function<T>(
      name, [&value](const T& given) { value = given; }, help);
}

void add_rate(CLI::App& command, const std::string& name, std::optional<double>& rate,
              const std::string& help) {
  const auto set = [name, &rate](double given) {
    if (!std::isfinite(given) || given <= 0) throw Error(name, "must be a positive number");
    rate = given;
  };
  command.add_option_function<double>(name, set, help)->type_name("RATE");
}

/// One value each time that it is given.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, Names& values,
                          const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

void add_shapes(CLI::App& command, Names& shapes) {
  add_repeated(command, "--shape", shapes, "The extents of a model's input")
      ->type_name("[NAME=]N,C,D,H,W");
}

/// Those that concern a layer and a model alike.
void add_network_options(CLI::App& command, PlanSettings& settings) {
  add_choice(command, "--math", settings.math,
             by_name({Math::fp32, Math::tf32, Math::fp16, Math::bf16}),
             "Accuracy of float32 work (default first)")
      ->type_name("MODE");
  add_choice(command, "--layout", settings.layout,
             by_name({Layout::row_major, Layout::channels_last, Layout::left, Layout::ghosted}),
             "Input and output in memory (default first)")
      ->type_name("LAYOUT");
  add_names(command, "--without", settings.without_engines, "Leave out these engines");
}

void add_plan_options(CLI::App& command, PlanSettings& settings) {
  add_network_options(command, settings);
  command.add_option("--engine", settings.engine, "Use this engine, not the cheapest")
      ->type_name("NAME");
  const Choices<Intermediate> reuses{{"cheapest", Intermediate::cheapest},
                                     {"store", Intermediate::store},
                                     {"recompute", Intermediate::recompute}};
  add_choice(command, "--intermediate", settings.intermediate, reuses,
             "For a result that is needed twice (default first)")
      ->type_name("HOW");
  command.add_flag("--tune", settings.tune, "Choose the plan by timing, not by the cost model");
  command.add_flag("--describe", settings.describe, "Print the plan's passes and its reasons");
}

void add_window_options(CLI::App& command, WindowArguments& windows) {
  const auto set_extents = [&windows](const std::string& text) {
    windows.extents = parse_extents("--window", text, "up to three extents, as in 128,128,128", 3);
  };
  command
      .add_option_function<std::string>("--window", set_extents,
                                        "Run a model in sliding windows of these extents")
      ->type_name("D,H,W");
  const auto set_overlap = [&windows](double share) {
    if (!(share >= 0 && share < 1)) throw Error("--overlap", "must be at least 0, and under 1");
    windows.overlap = share;
  };
  command.add_option_function<double>("--overlap", set_overlap, "Of windows (default: 0.5)")
      ->type_name("SHARE");
  add_choice(command, "--window-rule", windows.rule,
             Choices<WindowRule>{{"nnunet", WindowRule::nnunet}, {"monai", WindowRule::monai}},
             "Place and weigh windows as in (default first)")
      ->type_name("RULE");
  add_choice(command, "--blend", windows.blending,
             Choices<Blending>{{"gaussian", Blending::gaussian}, {"constant", Blending::constant}},
             "A window's weights (default first)")
      ->type_name("HOW");
  const auto set_mirror = [&windows](const std::string& axes) {
    windows.mirror = axes.empty() ? "dhw" : axes;
  };
  command
      .add_option_function<std::string>(
          "--mirror", set_mirror, "Also run each window flipped along these axes (default: all)")
      ->type_name("dhw")
      ->expected(0, 1);
}

void add_scan_options(CLI::App& command, RunArguments& arguments) {
  command.add_flag("--pad", arguments.pad, "Pad to extents that the model takes, and crop back");
  command.add_flag("--labels", arguments.labels, "Write the position of the largest channel");
  add_optional(command, "--preview", arguments.preview,
               "Draw three slices, with the labels over the input")
      ->type_name("FILE.png");
  command.add_flag("--compress", arguments.compress, "Compress an HDF5 output with gzip");
  add_optional(command, "--axes", arguments.axes, "The axes of HDF5 inputs")->type_name("zyxc");
  add_choice(command, "--nifti-order", arguments.nifti_is_ijk,
             Choices<bool>{{"kji", false}, {"ijk", true}},
             "As for nnU-Net (default), or for MONAI and nibabel")
      ->type_name("AXES");
}

CLI::App* add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("run", "Run a case file or an ONNX model, on HDF5 or NIfTI");
  const auto set_files = [&arguments](const Names& files) {
    arguments.file = files.front();
    arguments.ensemble.assign(files.begin() + 1, files.end());
  };
  command->add_option_function<Names>("file", set_files, "The case file, the model, or an ensemble")
      ->type_name("CASE.h5|MODEL.onnx")
      ->required();
  command->add_option("-o,--output", arguments.output, "The file to write")
      ->type_name("OUT.h5|OUT.nii.gz")
      ->required();
  add_repeated(*command, "--input", arguments.inputs,
               "A model's input, or in place of /input. Again for each channel; {scan} for many")
      ->type_name("[NAME=]FILE[:/path]");
  add_window_options(*command, arguments.windows);
  add_scan_options(*command, arguments);
  const auto set_memory = [&arguments](const std::string& size) {
    arguments.memory = parse_size("--memory", size);
  };
  command
      ->add_option_function<std::string>(
          "--memory", set_memory, "Run in blocks within this, as 512M (default: what is free)")
      ->type_name("SIZE");
  add_optional(*command, "--scratch", arguments.scratch,
               "For what blocks keep between sweeps (default: the output's)")
      ->type_name("FOLDER");
  command->add_flag("--profile", arguments.profile, "Print the time of each pass of a model");
  add_type(*command, arguments.type,
           "Input and output (default: float32, unless the input is float64)");
  add_plan_options(*command, arguments.plan);
  return command;
}

CLI::App* add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("bench", "Time a list of cases or a model on random tensors");
  command->add_option("file", arguments.file, "The case list or the model")
      ->type_name("CASES.json|MODEL.onnx")
      ->required();
  add_shapes(*command, arguments.shapes);
  command->add_flag("--profile", arguments.profile, "Print the time of each pass of a model");
  command->add_flag("--set-weights", arguments.set_weights,
                    "Time replacing all weights of a model");
  add_names(*command, "--only", arguments.only, "Time just the cases of these names");
  add_optional(*command, "--json", arguments.json, "Write {\"case name\": milliseconds}")
      ->type_name("FILE");
  add_optional(*command, "--details", arguments.details,
               "Write each case's time, rates, engine and memory as JSON")
      ->type_name("FILE");
  add_optional(*command, "--runs", arguments.runs, "Timed runs of each case (default: 3 to 40)")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""));
  add_type(*command, arguments.type, "Input and output (default first)");
  Choices<Field> fields;
  for (const char* name : field_names) fields.emplace_back(name, static_cast<Field>(fields.size()));
  add_choice(*command, "--data", arguments.data, fields, "The input (default first)")
      ->type_name("KIND");
  add_rate(*command, "--peak-gbs", arguments.peak_gbs, "The limit of memory (default: measured)");
  add_rate(*command, "--peak-tflops", arguments.peak_tflops,
           "The limit of arithmetic (default: measured)");
  command->add_flag("--check", arguments.check, "Also print the error against float64");
  add_plan_options(*command, arguments.plan);
  return command;
}

CLI::App* add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App* command = app.add_subcommand(
      "inspect", "List an HDF5 file or a model's passes, or sum up a dataset or a scan");
  command->add_option("file", arguments.location, "The file, or a dataset in it")
      ->type_name("FILE[:/path]|MODEL.onnx")
      ->required();
  command->add_flag("--json", arguments.json, "Print JSON");
  add_shapes(*command, arguments.shapes);
  add_type(*command, arguments.type, "A model's inputs and outputs (default first)");
  add_network_options(*command, arguments.plan);
  return command;
}

CLI::App* add_demo(CLI::App& app, DemoArguments& arguments) {
  CLI::App* command = app.add_subcommand("demo", "Run two sample layers from HDF5 to HDF5");
  add_optional(*command, "folder", arguments.folder, "Keep the files here (default: remove them)")
      ->type_name("FOLDER");
  command->add_flag("--small", arguments.small, "Use the CPU's sizes on a GPU too");
  return command;
}

/// Ranks that were meant to run a file each would otherwise mix them into one result.
void check_same_on_all_ranks(const std::vector<std::string>& arguments) {
  std::string line;
  for (const std::string& argument : arguments) line += argument + '\0';
  const auto digest = std::to_string(std::hash<std::string>()(line));
  if (ranks::gather(digest).front() == digest) return;
  throw Error("arguments",
              "differ from the first rank's; to run each rank apart, set VOXFUSE_NO_MPI=1");
}

ExitStatus parse_and_run(const std::vector<std::string>& arguments, const Console& console) {
  CLI::App app("Fused 3D convolution, from HDF5 to HDF5", "voxfuse");
  app.set_version_flag("--version", "voxfuse " + std::string(version()) + " (Kokkos " +
                                        kokkos_version() + ", " + backend_name() + ")");
  app.require_subcommand(0, 1);
  RunArguments run_arguments;
  BenchArguments bench_arguments;
  InspectArguments inspect_arguments;
  DemoArguments demo_arguments;
  const CLI::App* run_command = add_run(app, run_arguments);
  const CLI::App* bench_command = add_bench(app, bench_arguments);
  const CLI::App* inspect_command = add_inspect(app, inspect_arguments);
  const CLI::App* demo_command = add_demo(app, demo_arguments);

  Names commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (!arguments.empty() && !arguments[0].starts_with('-') && !contains(commands, arguments[0])) {
    throw Error("command",
                "is " + in_quotes(arguments[0]) + "; " + suggest(arguments[0], commands));
  }
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {  // --help or --version
    app.exit(request, console.out, console.err);
    return ExitStatus::done;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const std::string command = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    throw std::runtime_error(error.what() + (" (see voxfuse " + command + "--help)"));
  }

  if (run_command->parsed()) return run(run_arguments, console);
  if (!ranks::is_first()) return ExitStatus::done;  // only `run` shares its work
  if (bench_command->parsed()) return bench(bench_arguments, console);
  if (inspect_command->parsed()) return inspect(inspect_arguments, console);
  if (demo_command->parsed()) return demo(demo_arguments, console);
  throw Error("command",
              "is missing; it must be one of " + join(commands) + " (see voxfuse --help)");
}

}  // namespace

int run_program(const std::vector<std::string>& arguments, const Console& console) {
  std::ostringstream unread;
  const Console shown = ranks::is_first() ? console : Console{unread, unread};
  try {
    ExitStatus status = ExitStatus::done;
    ranks::together([&] { check_same_on_all_ranks(arguments); });
    ranks::together([&] {
      status = parse_and_run(arguments, shown);
      if (!shown.out.flush()) throw Error("standard output", "cannot be written");
    });
    return static_cast<int>(ranks::largest(static_cast<double>(status)));
  } catch (const ranks::Failure& failure) {
    shown.err << "voxfuse: " + one_line(failure.what()) + '\n';
    return static_cast<int>(ExitStatus::refused);
  }
}

}  // namespace voxfuse::cli
