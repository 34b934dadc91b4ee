#include "common/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

namespace voxfuse::io::detail {
namespace {

constexpr std::size_t longest_compared = 64;  // the work grows with the square of the length
constexpr std::size_t shortest_part = 3;

/// In lower case and without punctuation, so that "MaxPool3d" and "max_pool3d" are the same.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::ispunct(letter) == 0 && std::isspace(letter) == 0) {
      letters += static_cast<char>(std::tolower(letter));
    }
  }
  return letters;
}

/// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const std::size_t width = b.size() + 1;
  std::vector<std::size_t> costs((a.size() + 1) * width);
  const auto cost = [&](std::size_t i, std::size_t j) -> auto& { return costs[i * width + j]; };
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost(i, j) = i + j;
        continue;
      }
      const std::size_t replace = cost(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost(i, j) = std::min({replace, cost(i - 1, j) + 1, cost(i, j - 1) + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost(i, j) = std::min(cost(i, j), cost(i - 2, j - 2) + 1);
      }
    }
  }
  return cost(a.size(), b.size());
}

bool is_slip(std::string_view word, std::string_view name) {
  const std::size_t allowed = name.size() < 3 ? 0 : name.size() < 8 ? 1 : 2;
  return edit_distance(word, name) <= allowed;
}

/// A word that ends in a name, such as "log_softmax", is seldom that name. Nor is one that is
/// mostly something else.
bool is_cut_or_drawn_out(std::string_view word, std::string_view name) {
  return std::min(word.size(), name.size()) >= shortest_part &&
         (name.starts_with(word) || name.ends_with(word) ||
          (word.starts_with(name) && word.size() <= 3 * name.size()));
}

/// The nearest of the names that `accepts(word, name)`, both as their letters.
template <class Accepts>
std::string nearest(std::string_view word, const Names& names, const Accepts& accepts) {
  if (word.size() > longest_compared) return {};
  const std::string letters = letters_of(word);
  std::string best;
  std::size_t best_distance = std::string::npos;
  for (const std::string& name : names) {
    if (name.size() > longest_compared) continue;
    const std::string candidate = letters_of(name);
    if (!accepts(letters, candidate)) continue;
    if (const std::size_t distance = edit_distance(letters, candidate); distance < best_distance) {
      best = name;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace

std::string misspelt_name(std::string_view word, const Names& names) {
  static const std::map<std::string, std::string> other_words{{"biases", "bias"},
                                                              {"clip", "clamp"},
                                                              {"dilate", "dilation"},
                                                              {"dilationrate", "dilation"},
                                                              {"ngroups", "groups"},
                                                              {"numgroups", "groups"},
                                                              {"outpadding", "output_padding"},
                                                              {"pad", "padding"},
                                                              {"padmode", "padding_mode"},
                                                              {"pads", "padding"},
                                                              {"swish", "silu"}};
  std::string name = nearest(word, names, is_slip);
  const auto other = other_words.find(letters_of(word));
  return name.empty() && other != other_words.end() && contains(names, other->second)
             ? other->second
             : name;
}

std::string likely_name(std::string_view word, const Names& names) {
  // "sub" is nearer to "sum" than to "subtract", but in so short a word a slip says little.
  std::string name = word.size() > shortest_part ? misspelt_name(word, names) : "";
  if (name.empty()) name = nearest(word, names, is_cut_or_drawn_out);
  return name.empty() ? misspelt_name(word, names) : name;
}

std::string did_you_mean(std::string_view name) { return "did you mean " + in_quotes(name) + "?"; }

std::string suggest(std::string_view word, const Names& names) {
  if (names.empty()) return "there are none to choose from";
  const std::string meant = likely_name(word, names);
  return meant.empty() ? "the choices are " + join(names) : did_you_mean(meant);
}

}  // namespace voxfuse::io::detail
