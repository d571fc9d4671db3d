// Aligns two texts on a longest common subsequence of their lines.
#include "runtime/src/testing/diff.hpp"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <vector>

namespace kiln::detail {
namespace {

constexpr std::size_t context_lines = 2;
constexpr std::size_t most_shown_lines = 100;
/// Beyond it, the stretch that differs is shown as replaced whole.
constexpr std::size_t most_table_cells = std::size_t{1} << 24;

using Keys = std::vector<std::string>;

/// One line of the diff, and how many lines of each text come before it.
struct Edit {
  char sign;
  std::size_t before;
  std::size_t after;
};

/// The line without the digits of `%12` and `v12`.
std::string without_value_numbers(std::string_view line) {
  std::string key;
  for (const char character : line) {
    const bool starts_word = key.size() < 2 || !llvm::isAlnum(key[key.size() - 2]);
    const bool follows_sigil = key.ends_with('%') || (key.ends_with('v') && starts_word);
    if (!follows_sigil || !llvm::isDigit(character)) {
      key += character;
    }
  }
  return key;
}

Keys keys_of(std::span<const std::string_view> lines) {
  Keys keys(lines.size());
  std::ranges::transform(lines, keys.begin(), without_value_numbers);
  return keys;
}

std::vector<Edit> align(const Keys& before, const Keys& after) {
  const auto [head_before, head_after] = std::ranges::mismatch(before, after);
  const auto [tail_before, tail_after] =
      std::mismatch(before.rbegin(), std::reverse_iterator(head_before), after.rbegin(),
                    std::reverse_iterator(head_after));
  const std::size_t head = head_before - before.begin();
  const std::size_t end_before = before.rend() - tail_before;
  const std::size_t end_after = after.rend() - tail_after;

  // The length of the longest common subsequence of what lies from (i, j) to the common tail.
  const std::size_t width = end_after - head + 1;
  const std::size_t cells = (end_before - head + 1) * width;
  std::vector<std::uint32_t> table(cells <= most_table_cells ? cells : 0);
  const auto common = [&](std::size_t i, std::size_t j) -> std::uint32_t& {
    return table[((i - head) * width) + (j - head)];
  };
  for (std::size_t i = end_before; !table.empty() && i-- > head;) {
    for (std::size_t j = end_after; j-- > head;) {
      common(i, j) = before[i] == after[j] ? common(i + 1, j + 1) + 1
                                           : std::max(common(i + 1, j), common(i, j + 1));
    }
  }

  std::vector<Edit> edits;
  for (std::size_t i = 0, j = 0; i < before.size() || j < after.size();) {
    const bool is_inside_both = i < end_before && j < end_after;
    if ((i >= end_before && j >= end_after) || (is_inside_both && before[i] == after[j])) {
      edits.push_back({' ', i++, j++});
    } else if (is_inside_both ? table.empty() || common(i + 1, j) >= common(i, j + 1)
                              : i < end_before) {
      edits.push_back({'-', i++, j});
    } else {
      edits.push_back({'+', i, j++});
    }
  }
  return edits;
}

bool is_near_change(std::span<const Edit> edits, std::size_t position) {
  const std::size_t first = position - std::min(position, context_lines);
  const std::size_t end = std::min(position + context_lines + 1, edits.size());
  return std::ranges::any_of(edits.subspan(first, end - first),
                             [](const Edit& edit) { return edit.sign != ' '; });
}

} // namespace

std::string diff(std::span<const std::string_view> before, std::span<const std::string_view> after,
                 std::span<const Location> origins) {
  Keys keys_before = keys_of(before);
  Keys keys_after = keys_of(after);
  if (keys_before == keys_after) {
    keys_before.assign(before.begin(), before.end());
    keys_after.assign(after.begin(), after.end());
  }
  const std::vector<Edit> edits = align(keys_before, keys_after);

  std::string text;
  std::size_t shown = 0;
  for (std::size_t i = 0; i < edits.size(); ++i) {
    if (!is_near_change(edits, i)) {
      continue;
    }
    if (++shown > most_shown_lines) {
      return text + "... and more\n";
    }
    const Edit& edit = edits[i];
    if (i == 0 || !is_near_change(edits, i - 1)) {
      text += fmt::format("@@ -{} +{} @@\n", edit.before + 1, edit.after + 1);
    }
    text +=
        fmt::format("{}{}", edit.sign, edit.sign == '-' ? before[edit.before] : after[edit.after]);
    const bool has_origin = edit.sign == '+' && origins[edit.after].line > 0;
    text += has_origin ? fmt::format("  <- {}\n", to_string(origins[edit.after])) : "\n";
  }
  return text;
}

} // namespace kiln::detail
