// The count of terms is a number with a digit for each level, and a carry moves a total up.
#include "kernels/src/common/cascade.hpp"

#include <kiln/frontend/language.hpp>

namespace kiln::detail {
namespace {

/// A level takes 64 terms, which in f32 leave an error of about 1e-6 if they all round one way.
constexpr int cascade_digit_bits = 6;
/// The highest level may take so many times as much, which spares many plans a second level.
constexpr std::int64_t highest_level_share = 2;
/// The count has no room for more.
constexpr int most_cascade_levels = 6;

} // namespace

int cascade_levels(std::int64_t terms) {
  int levels = 1;
  while (levels < most_cascade_levels && terms > highest_level_share
                                                     << (levels * cascade_digit_bits)) {
    ++levels;
  }
  return levels;
}

Cascade::Cascade(const Scope& s, Fields identity, Combine combine, int levels)
    : s_(s), identity_(std::move(identity)), combine_(std::move(combine)), levels_(levels),
      terms_(s.constant(0, u32)) {
  for (auto& level : levels_) {
    for (const ir::Value& field : identity_) {
      level.emplace_back(Number(field));
    }
  }
}

Fields Cascade::read(std::size_t level) const {
  Fields fields;
  for (const Var<Number>& field : levels_[level]) {
    fields.push_back(field.get().value());
  }
  return fields;
}

void Cascade::assign(std::size_t level, const Fields& fields) {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    levels_[level][i] = Number(fields[i]);
  }
}

void Cascade::add(const Fields& term) {
  assign(0, combine_(read(0), term));
  if (levels_.size() > 1) {
    terms_ += 1;
    carry(0);
  }
}

void Cascade::carry(std::size_t level) {
  if (level + 1 == levels_.size()) {
    return;
  }
  const std::uint32_t digits = (1U << ((level + 1) * cascade_digit_bits)) - 1;
  s_.if_((terms_ & digits) == 0, [&] {
    const Fields above = read(level + 1);
    assign(level + 1, combine_(above, read(level)));
    assign(level, identity_);
    if (level + 2 == levels_.size()) {
      terms_ = digits + 1; // So that the count never wraps.
    }
    carry(level + 1);
  });
}

Fields Cascade::get() const {
  Fields total = read(0);
  for (std::size_t level = 1; level < levels_.size(); ++level) {
    total = combine_(read(level), total);
  }
  return total;
}

void Cascade::collapse() {
  if (levels_.size() > 1) {
    s_.if_(terms_ >> cascade_digit_bits != 0, [&] { assign(0, get()); });
  }
  while (levels_.size() > 1) {
    levels_.pop_back();
  }
}

} // namespace kiln::detail
