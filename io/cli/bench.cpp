#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <ostream>
#include <voxfuse/error.hpp>

#include "cases/case_list.hpp"
#include "commands.hpp"
#include "measure.hpp"

namespace voxfuse::cli {
namespace {

using io::detail::ListedCase;
using io::detail::Names;

std::vector<ListedCase> select(std::vector<ListedCase> cases, const Names& only) {
  if (only.empty()) return cases;
  Names names;
  for (const ListedCase& listed : cases) names.push_back(listed.name);
  for (const std::string& name : only) {
    if (!io::detail::contains(names, name)) {
      throw Error("--only", "no case is named " + io::detail::in_quotes(name) + "; " +
                                io::detail::suggest(name, names));
    }
  }
  std::erase_if(cases,
                [&](const ListedCase& listed) { return !io::detail::contains(only, listed.name); });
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

struct Measurement {
  double milliseconds = 0;
  bool accurate = true;
  nlohmann::ordered_json details{};
};

Measurement measure(const ListedCase& listed, const BenchArguments& arguments, const Table& table,
                    std::ostream& out) {
  const Arrays arrays = draw_arrays(listed);
  Computation computation(listed.spec, arrays, arguments.plan);
  Measurement measured{median_milliseconds(computation, arguments.runs)};
  Names cells{computation.engine(), format_figure(measured.milliseconds),
              format_figure(computation.teraflops(measured.milliseconds)),
              format_figure(static_cast<double>(computation.workspace_bytes()) * 1e-6)};
  std::size_t peak_bytes = computation.own_bytes();
  for (const auto& [name, array] : arrays) peak_bytes += array.bytes();
  measured.details = {{"ms", measured.milliseconds},
                      {"engine", computation.engine()},
                      {"workspace_bytes", computation.workspace_bytes()},
                      {"peak_bytes", peak_bytes}};
  if (arguments.check) {
    fill_with_nan(computation.output());
    computation.run();
    const Difference error = compare(computation.output(), compute_reference(listed.spec, arrays));
    cells.insert(cells.end(), {format_error(error.rms), format_error(error.max)});
    measured.details["rms_error"] = error.rms;
    measured.details["max_error"] = error.max;
    measured.accurate = within_bounds(error, arguments.plan.math);
  }
  table.print_row(listed.name, cells);
  if (arguments.plan.describe) out << computation.describe() << '\n';
  return measured;
}

}  // namespace

ExitStatus bench(const BenchArguments& arguments, const Console& console) {
  const std::vector<ListedCase> cases =
      select(io::detail::read_case_list(arguments.case_list), arguments.only);
  for (const auto& file : {arguments.json, arguments.details}) {
    if (file) io::detail::check_writable(*file, {arguments.case_list});
  }
  if (arguments.json && arguments.details &&
      io::detail::is_same_target(*arguments.json, *arguments.details)) {
    throw Error("--details", "names the same file as --json");
  }

  const Runtime runtime;
  console.out << "back end " << backend_name() << ", float32\n";
  const Table table(console.out, cases);
  Names headings{"engine", "ms", "TFLOP/s", "workspace_MB"};
  if (arguments.check) headings.insert(headings.end(), {"rms_error", "max_error"});
  table.print_row("case", headings);

  // One case that cannot run must not cost the times of the others.
  nlohmann::ordered_json times;
  nlohmann::ordered_json details;
  Names inaccurate;
  Names refusals;
  for (const ListedCase& listed : cases) {
    try {
      const Measurement measured = measure(listed, arguments, table, console.out);
      times[listed.name] = measured.milliseconds;
      details[listed.name] = measured.details;
      if (!measured.accurate) inaccurate.push_back(listed.name);
    } catch (const Error& error) {
      refusals.push_back(listed.name + ": " + error.what());
      table.print_row(listed.name, {std::string("refused: ") + error.what()});
    }
  }
  if (arguments.json && !times.empty()) {
    io::detail::write_text_file(*arguments.json, times.dump(2) + '\n');
  }
  if (arguments.details && !details.empty()) {
    io::detail::write_text_file(*arguments.details, details.dump(2) + '\n');
  }

  if (!refusals.empty()) {
    const std::string count = " (" + std::to_string(refusals.size()) + " cases were refused)";
    throw std::runtime_error(refusals.front() + (refusals.size() > 1 ? count : ""));
  }
  if (inaccurate.empty()) return ExitStatus::done;
  console.err << "voxfuse: the error is past the bounds (RMS " << error_bound(arguments.plan.math)
              << ", max " << max_bound(error_bound(arguments.plan.math)) << ") in "
              << io::detail::join(inaccurate) << '\n';
  return ExitStatus::differs;
}

}  // namespace voxfuse::cli
