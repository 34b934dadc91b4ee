// The grammar of the command line, and the one place where a failure becomes a message.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <new>
#include <ostream>
#include <voxfuse/error.hpp>
#include <voxfuse/version.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace voxfuse::cli {
namespace {

using io::detail::Names;

CLI::Validator one_of(const Names& choices) {
  const auto problem = [choices](const std::string& word) {
    if (io::detail::contains(choices, word)) return std::string();
    return "is " + io::detail::in_quotes(word) + "; it must be one of " + io::detail::join(choices);
  };
  return {problem, ""};
}

/// For a value whose absence differs from an empty one, as from an unset shell variable.
template <class T>
CLI::Option* add_optional(CLI::App& command, const std::string& name, std::optional<T>& value,
                          const std::string& help) {
  return command.add_option_function<T>(
      name, [&value](const T& given) { value = given; }, help);
}

void add_plan_options(CLI::App& command, PlanSettings& settings) {
  const auto set_math = [&settings](const std::string& name) {
    const std::map<std::string, Math> modes{
        {"fp32", Math::fp32}, {"tf32", Math::tf32}, {"fp16", Math::fp16}, {"bf16", Math::bf16}};
    settings.math = modes.at(name);
  };
  command
      .add_option_function<std::string>(
          "--math", set_math, "Accuracy of float32 work: fp32 (default), tf32, fp16 or bf16")
      ->type_name("MODE")
      ->check(one_of({"fp32", "tf32", "fp16", "bf16"}));
  command.add_option("--engine", settings.engine, "Use this engine, not the cheapest")
      ->type_name("NAME");
  command
      .add_option("--intermediate", settings.intermediate,
                  "For a result that is needed twice: cheapest (default), store or recompute")
      ->type_name("HOW")
      ->check(one_of({"cheapest", "store", "recompute"}));
  command.add_flag("--describe", settings.describe, "Print the plan's passes and its reasons");
}

CLI::App* add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* command = app.add_subcommand("run", "Run a case file and write /output");
  command->add_option("case", arguments.case_file, "The case file")
      ->type_name("CASE.h5")
      ->required();
  command->add_option("-o,--output", arguments.output, "The file to write")
      ->type_name("OUT.h5")
      ->required();
  add_optional(*command, "--input", arguments.input, "Use this dataset in place of /input")
      ->type_name("FILE:/path");
  const auto set_precision = [&arguments](const std::string& type) {
    arguments.precision = type == "float32" ? Precision::float32 : Precision::float64;
  };
  command
      ->add_option_function<std::string>(
          "--type", set_precision, "float32 or float64 (default: float64 only if the input is)")
      ->type_name("TYPE")
      ->check(one_of({"float32", "float64"}));
  add_plan_options(*command, arguments.plan);
  return command;
}

CLI::App* add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App* command = app.add_subcommand("bench", "Time a list of cases on random tensors");
  command->add_option("cases", arguments.case_list, "The case list")
      ->type_name("CASES.json")
      ->required();
  command->add_option("--only", arguments.only, "Time just the cases of these names")
      ->type_name("a,b")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_optional(*command, "--json", arguments.json, "Write {\"case name\": milliseconds}")
      ->type_name("FILE");
  add_optional(*command, "--details", arguments.details,
               "Write each case's time, engine and memory as JSON")
      ->type_name("FILE");
  add_optional(*command, "--runs", arguments.runs, "Timed runs of each case (default: 3 to 40)")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""));
  command->add_flag("--check", arguments.check, "Also print the error against float64");
  add_plan_options(*command, arguments.plan);
  return command;
}

CLI::App* add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App* command = app.add_subcommand("inspect", "List an HDF5 file, or sum up one dataset");
  command->add_option("file", arguments.location, "The file, or a dataset in it")
      ->type_name("FILE[:/path]")
      ->required();
  command->add_flag("--json", arguments.json, "Print JSON");
  return command;
}

CLI::App* add_demo(CLI::App& app, DemoArguments& arguments) {
  CLI::App* command = app.add_subcommand("demo", "Run two sample layers from HDF5 to HDF5");
  add_optional(*command, "folder", arguments.folder, "Keep the files here (default: remove them)")
      ->type_name("FOLDER");
  command->add_flag("--small", arguments.small, "Use the CPU's sizes on a GPU too");
  return command;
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
  if (!arguments.empty() && !arguments[0].starts_with('-') &&
      !io::detail::contains(commands, arguments[0])) {
    throw Error("command", "is " + io::detail::in_quotes(arguments[0]) + "; " +
                               io::detail::suggest(arguments[0], commands));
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
  if (bench_command->parsed()) return bench(bench_arguments, console);
  if (inspect_command->parsed()) return inspect(inspect_arguments, console);
  if (demo_command->parsed()) return demo(demo_arguments, console);
  throw Error("command", "is missing; it must be one of " + io::detail::join(commands) +
                             " (see voxfuse --help)");
}

}  // namespace

int run_program(const std::vector<std::string>& arguments, const Console& console) {
  std::string message;
  try {
    const ExitStatus status = parse_and_run(arguments, console);
    if (console.out.flush()) return static_cast<int>(status);
    message = "standard output: cannot be written";
  } catch (const std::bad_alloc&) {
    message = "out of memory";
  } catch (const std::exception& error) {
    message = error.what();
  }
  std::replace(message.begin(), message.end(), '\n', ' ');
  console.err << "voxfuse: " << message << '\n';
  return static_cast<int>(ExitStatus::refused);
}

}  // namespace voxfuse::cli
