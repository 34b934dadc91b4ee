#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>
#include <nlohmann/json.hpp>
#include <ostream>

#include "commands.hpp"
#include "common/numbers.hpp"
#include "files.hpp"
#include "hdf5/input_file.hpp"
#include "models.hpp"
#include "scans/nifti.hpp"

namespace voxfuse::cli {
namespace {

using Report = nlohmann::ordered_json;

/// JSON has no NaN or infinity, so they are text.
Report number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  if (is_whole(value) && value != 0) return static_cast<std::int64_t>(value);
  return value;
}

Report shape_and_type(const Dataset& dataset) {
  return {{"shape", std::vector(dataset.shape().begin(), dataset.shape().end())},
          {"type", dataset.type()}};
}

Report summarise(const Dataset& dataset) {
  const std::vector<double> stored = dataset.read_stored();
  const Packing& packing = dataset.packing();
  long double sum = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  std::int64_t missing = 0;
  std::int64_t nans = 0;
  for (const double raw : stored) {
    if (packing.is_missing(raw)) {
      ++missing;
      continue;
    }
    const double value = packing.decode(raw);
    sum += value;
    nans += std::isnan(value) ? 1 : 0;
    min = std::fmin(min, value);
    max = std::fmax(max, value);
  }
  Report report = shape_and_type(dataset);
  report["sum"] = number(static_cast<double>(sum));
  report["first"] = stored.empty() ? Report() : number(packing.decode(stored.front()));
  report["last"] = stored.empty() ? Report() : number(packing.decode(stored.back()));
  report["min"] = min <= max ? number(min) : Report();
  report["max"] = min <= max ? number(max) : Report();
  report["nan"] = nans;
  report["missing"] = missing;
  return report;
}

Report summarise_scan(const Path& file) {
  const auto [dataset, frame] = open_nifti(file, std::filesystem::temp_directory_path());
  Report report = summarise(dataset);
  report["element_size_um"] = frame.element_size_um;
  if (frame.affine) report["affine"] = *frame.affine;
  return report;
}

Report attribute_values(const AttributeValues& values) {
  Report list = Report::array();
  if (const auto* numbers = std::get_if<std::vector<double>>(&values)) {
    for (const double value : *numbers) list.push_back(value == 0 ? Report(0) : number(value));
  } else {
    list = std::get<std::vector<std::string>>(values);
  }
  return list.size() == 1 ? list.front() : list;
}

/// What cannot be read is listed with its cause; the rest of the file is still of use.
template <class Describe>
Report list_each(const Names& names, const Describe& describe) {
  Report entries = Report::object();
  for (const std::string& name : names) {
    try {
      entries[name] = describe(name);
    } catch (const Error& error) {
      entries[name] = {{"unreadable", error.problem()}};
    }
  }
  return entries;
}

Report list_file(const InputFile& file) {
  const io::detail::Attributes attributes = file.attributes();
  const auto dataset = [&](const std::string& path) { return shape_and_type(file.dataset(path)); };
  const auto attribute = [&](const std::string& name) {
    return attribute_values(attributes.read(name));
  };
  return {{"datasets", list_each(file.dataset_paths(), dataset)},
          {"attributes", list_each(attributes.names(), attribute)}};
}

std::string dump(const Report& report) {
  return report.dump(-1, ' ', /*ensure_ascii=*/false, Report::error_handler_t::replace);
}

std::string plain(const Report& value) {
  return value.is_string() ? value.get<std::string>() : dump(value);
}

void print_entries(std::ostream& out, const Report& entries, const char* indent) {
  std::size_t width = 0;
  for (const auto& entry : entries.items()) width = std::max(width, entry.key().size());
  for (const auto& entry : entries.items()) {
    out << indent << entry.key() << std::string(width + 1 - entry.key().size(), ' ');
    const Report& value = entry.value();
    for (const Report& part : value.is_object() ? value : Report::array({value})) {
      out << ' ' << plain(part);
    }
    out << '\n';
  }
}

}  // namespace

ExitStatus inspect(const InspectArguments& arguments, const Console& console) {
  if (is_model(arguments.location)) return inspect_model(arguments, console);
  refuse_option(!arguments.shapes.empty(), "--shape", arguments.location);
  const Location location = parse_location(arguments.location);
  const bool whole_file = location.dataset.empty() && !is_nifti(location.file);
  const Report report = whole_file ? list_file(InputFile(location.file))
                        : is_nifti(arguments.location)
                            ? summarise_scan(location.file)
                            : summarise(InputFile(location.file).dataset(location.dataset));
  if (arguments.json) {
    console.out << dump(report) << '\n';
  } else if (whole_file) {
    for (const auto& section : report.items()) {
      console.out << section.key() << (section.value().empty() ? ": none\n" : ":\n");
      print_entries(console.out, section.value(), "  ");
    }
  } else {
    print_entries(console.out, report, "");
  }
  return ExitStatus::done;
}

}  // namespace voxfuse::cli
