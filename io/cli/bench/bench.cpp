#include <algorithm>
#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <ostream>
#include <voxfuse/error.hpp>

#include "bench/roofline.hpp"
#include "cases/case_list.hpp"
#include "commands.hpp"
#include "common/pending_file.hpp"
#include "common/spelling.hpp"
#include "measure.hpp"
#include "models.hpp"

namespace voxfuse::cli {
namespace {

std::vector<ListedCase> select(std::vector<ListedCase> cases, const Names& only) {
  if (only.empty()) return cases;
  Names names;
  for (const ListedCase& listed : cases) names.push_back(listed.name);
  for (const std::string& name : only) {
    if (!contains(names, name)) {
      throw Error("--only", "no case is named " + in_quotes(name) + "; " + suggest(name, names));
    }
  }
  std::erase_if(cases, [&](const ListedCase& listed) { return !contains(only, listed.name); });
  return cases;
}

class Table {
 public:
  Table(std::ostream& out, const std::vector<ListedCase>& cases) : out_(out) {
    for (const ListedCase& listed : cases) {
      name_width_ = std::max(name_width_, static_cast<int>(listed.name.size()));
    }
  }

  void print_row(const std::string& name, const Names& cells) const {
    out_ << std::left << std::setw(name_width_) << name << std::right;
    for (const std::string& cell : cells) out_ << ' ' << std::setw(12) << cell;
    out_ << std::endl;  // a long list shows its progress
  }

 private:
  std::ostream& out_;
  int name_width_ = 4;
};

Limits find_limits(const BenchArguments& arguments) {
  const double bytes = arguments.peak_gbs ? *arguments.peak_gbs * 1e9 : measure_bandwidth();
  if (arguments.peak_tflops) return {bytes, *arguments.peak_tflops * 1e12};
  return {bytes, measure_multiply_adds(arguments.type), measure_tensor_cores()};
}

void print_setting(const BenchArguments& arguments, const Limits& limits, std::ostream& out) {
  out << "back end " << backend_name() << ", " << to_string(arguments.type) << ", "
      << to_string(arguments.plan.layout) << "\nlimits: " << format_figure(limits.bytes * 1e-9)
      << " GB/s, " << format_figure(limits.multiply_add_flops * 1e-12) << " TFLOP/s";
  if (limits.tensor_flops > 0) {
    out << ", " << format_figure(limits.tensor_flops * 1e-12)
        << " TFLOP/s on tensor cores in float16";
  }
  out << '\n';
}

/// All that `--details` says of a case.
using Details = nlohmann::ordered_json;

Details time_case(Computation& computation, const Arrays& arrays, const BenchArguments& arguments,
                  const Limits& limits) {
  const double milliseconds = median_milliseconds([&] { computation.start(); }, arguments.runs);
  std::size_t given_bytes = 0;
  for (const auto& [name, array] : arrays) given_bytes += array.bytes();
  const Work work{static_cast<double>(given_bytes + computation.output().bytes()),
                  computation.flops()};
  const Work peak{limits.bytes, arithmetic_limit(limits, computation.engine(), arguments.type,
                                                 arguments.plan.math)};
  const Share share = share_of(work, peak, milliseconds);
  return {{"ms", milliseconds},
          {"engine", computation.engine()},
          {"tflops", computation.teraflops(milliseconds)},
          {"gbs", milliseconds > 0 ? work.bytes / milliseconds * 1e-6 : 0},
          {"limit", share.limit},
          {"share", share.fraction},
          {"peak_tflops", peak.flops * 1e-12},
          {"peak_gbs", peak.bytes * 1e-9},
          {"plan_ms", computation.planning_milliseconds()},
          {"workspace_bytes", computation.workspace_bytes()},
          {"peak_bytes", given_bytes + computation.output().bytes() +
                             computation.workspace_bytes() + computation.constant_bytes()}};
}

Names headings(bool with_errors) {
  Names names{"engine", "ms", "TFLOP/s", "GB/s", "share", "limit", "workspace_MB"};
  if (with_errors) names.insert(names.end(), {"rms_error", "max_error"});
  return names;
}

Names cells_of(const Details& details) {
  const auto number = [&](const char* key) { return details.at(key).get<double>(); };
  Names cells{details.at("engine").get<std::string>(),
              format_figure(number("ms")),
              format_figure(number("tflops")),
              format_figure(number("gbs")),
              std::to_string(std::lround(100 * number("share"))) + '%',
              details.at("limit").get<std::string>(),
              format_figure(number("workspace_bytes") * 1e-6)};
  if (details.contains("rms_error")) {
    cells.insert(cells.end(),
                 {format_error(number("rms_error")), format_error(number("max_error"))});
  }
  return cells;
}

Details measure(const ListedCase& listed, const BenchArguments& arguments, const Limits& limits,
                const Table& table, std::ostream& out) {
  Arrays arrays = draw_arrays(listed, arguments.data);
  arrays.at("input") = convert(arrays.at("input"), arguments.type);
  Computation computation(listed.spec, arrays, arguments.plan);
  Details details = time_case(computation, arrays, arguments, limits);
  if (arguments.check) {
    fill_with_nan(computation.output());
    computation.run();
    const Difference error = compare(computation.output(), compute_reference(listed.spec, arrays));
    const double bound = error_bound(arguments.plan.math, arguments.type);
    details.update({{"rms_error", error.rms},
                    {"max_error", error.max},
                    {"bound", bound},
                    {"accurate", within_bounds(error, bound)}});
  }
  table.print_row(listed.name, cells_of(details));
  if (arguments.plan.describe) out << computation.describe() << '\n';
  return details;
}

}  // namespace

void check_json_files(const BenchArguments& arguments, const Paths& inputs) {
  for (const auto& file : {arguments.json, arguments.details}) {
    if (file) check_writable(*file, inputs);
  }
  if (arguments.json && arguments.details &&
      write_target(*arguments.json) == write_target(*arguments.details)) {
    throw Error("--details", "names the same file as --json");
  }
}

ExitStatus bench(const BenchArguments& arguments, const Console& console) {
  if (is_model(arguments.file)) return bench_model(arguments, console);
  refuse_option(!arguments.shapes.empty(), "--shape", arguments.file);
  refuse_option(arguments.profile, "--profile", arguments.file);
  refuse_option(arguments.set_weights, "--set-weights", arguments.file);
  const std::vector<ListedCase> cases = select(read_case_list(arguments.file), arguments.only);
  check_json_files(arguments, {arguments.file});

  const Runtime runtime;
  const Limits limits = find_limits(arguments);
  print_setting(arguments, limits, console.out);
  const Table table(console.out, cases);
  table.print_row("case", headings(arguments.check));

  // One case that cannot run, or that ends the process, must not cost the times of the others.
  nlohmann::ordered_json times;
  nlohmann::ordered_json details;
  Names inaccurate;
  Names refusals;
  for (const ListedCase& listed : cases) {
    try {
      const Details measured = measure(listed, arguments, limits, table, console.out);
      times[listed.name] = measured.at("ms");
      details[listed.name] = measured;
      if (!measured.value("accurate", true)) inaccurate.push_back(listed.name);
    } catch (const Error& error) {
      refusals.push_back(listed.name + ": " + error.what());
      table.print_row(listed.name, {std::string("refused: ") + error.what()});
      continue;
    }
    if (arguments.json) write_text_file(*arguments.json, times.dump(2) + '\n');
    if (arguments.details) write_text_file(*arguments.details, details.dump(2) + '\n');
  }

  if (!refusals.empty()) {
    const std::string count = " (" + std::to_string(refusals.size()) + " cases were refused)";
    throw std::runtime_error(refusals.front() + (refusals.size() > 1 ? count : ""));
  }
  if (inaccurate.empty()) return ExitStatus::done;
  const double bound = error_bound(arguments.plan.math, arguments.type);
  console.err << "voxfuse: the error is past the bounds (RMS " << bound << ", max "
              << max_bound(bound) << ") in " << join(inaccurate) << '\n';
  return ExitStatus::differs;
}

}  // namespace voxfuse::cli
