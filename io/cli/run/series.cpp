#include "run/series.hpp"

#include <glob.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <ostream>
#include <span>

#include "files.hpp"
#include "ranks.hpp"
#include "scans/nifti.hpp"

namespace voxfuse::cli {
namespace {

constexpr std::string_view mark = "{scan}";

bool has_mark(const std::string& text) { return text.find(mark) != std::string::npos; }

std::string filled_in(std::string pattern, const std::string& scan) {
  for (std::size_t at = pattern.find(mark); at != std::string::npos;
       at = pattern.find(mark, at + scan.size()))
    pattern.replace(at, mark.size(), scan);
  return pattern;
}

/// The names for which the pattern is a file.
void add_scans(const std::string& pattern, std::set<std::string>& scans) {
  std::string literal;
  for (const char letter : pattern) {
    if (std::string_view("\\*?[").find(letter) != std::string_view::npos) literal += '\\';
    literal += letter;
  }
  const std::size_t fixed = filled_in(pattern, "").size();
  const std::size_t marks = (pattern.size() - fixed) / mark.size();
  glob_t found{};
  glob(filled_in(literal, "*").c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
  for (const std::string file : std::span(found.gl_pathv, found.gl_pathc)) {
    const std::string scan =
        file.substr(pattern.find(mark), (std::max(file.size(), fixed) - fixed) / marks);
    if (!scan.empty() && filled_in(pattern, scan) == file) scans.insert(scan);
  }
  globfree(&found);
}

RunArguments for_scan(RunArguments arguments, const std::string& scan) {
  for (std::string& input : arguments.inputs) input = filled_in(input, scan);
  arguments.output = filled_in(arguments.output, scan);
  if (arguments.preview) arguments.preview = filled_in(*arguments.preview, scan);
  return arguments;
}

/// HDF5 may crash on a damaged file, which would end all scans. The child then says so.
bool opens_in_a_child(const std::function<void()>& open) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      open();
    } catch (const std::exception&) {
      _exit(0);  // the run itself will meet it too
    }
    _exit(0);
  }
  int status = 0;
  return child < 0 || waitpid(child, &status, 0) < 0 || status == 0;
}

}  // namespace

bool is_series(const RunArguments& arguments) {
  const bool reads_many = std::ranges::any_of(arguments.inputs, has_mark);
  if (reads_many && !has_mark(arguments.output))
    throw Error("--output", "must have {scan} in its name too, as an --input has");
  if (reads_many && arguments.preview && !has_mark(*arguments.preview))
    throw Error("--preview", "must have {scan} in its name too, as an --input has");
  if (!reads_many && has_mark(arguments.output))
    throw Error("--input", "must have {scan} in its name too, as --output has");
  return reads_many;
}

Series::Series(const RunArguments& arguments,
               const std::function<std::string(const std::string&)>& file_of,
               const std::function<void(const RunArguments&)>& open)
    : arguments_(arguments) {
  Names patterns;
  for (const std::string& input : arguments.inputs) {
    if (has_mark(patterns.emplace_back(file_of(input)))) add_scans(patterns.back(), scans_);
  }
  if (scans_.empty()) throw Error("--input", "matches no file: " + join(patterns));
  const bool reads_hdf5 = !std::ranges::all_of(patterns, is_nifti);
  for (const std::string& scan : scans_) {
    for (const std::string& pattern : patterns) inputs_.emplace_back(filled_in(pattern, scan));
    if (reads_hdf5 && ranks::is_alone() &&
        !opens_in_a_child([&] { open(for_scan(arguments, scan)); }))
      damaged_.insert(scan);
  }
  // Also so that no rank writes while another still looks.
  const std::vector<double> counts = ranks::gather(static_cast<double>(scans_.size()));
  if (std::ranges::min(counts) != std::ranges::max(counts))
    throw Error("--input", "matches other files on other ranks");
}

ExitStatus Series::run(const std::function<ExitStatus(const RunArguments&)>& run_one,
                       const Console& console) const {
  Names failed;
  for (const std::string& scan : scans_) {
    console.out << "scan      " << one_line(scan) << '\n' << std::flush;
    try {
      ranks::together([&] {
        if (damaged_.contains(scan)) throw Error("--input", "has a damaged file");
        const RunArguments own = for_scan(arguments_, scan);
        check_writable(own.output, inputs_);
        if (run_one(own) != ExitStatus::done) failed.push_back(scan);
      });
    } catch (const ranks::Failure& failure) {
      console.err << "voxfuse: " + one_line(scan + ": " + failure.what()) + '\n';
      failed.push_back(scan);
    }
  }
  if (failed.empty()) return ExitStatus::done;
  console.err << "voxfuse: " << failed.size() << " of " << scans_.size()
              << " scans failed: " << one_line(join(failed)) << '\n';
  return ExitStatus::refused;
}

}  // namespace voxfuse::cli
