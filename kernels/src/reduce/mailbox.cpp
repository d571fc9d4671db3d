// Cuts fields into words, and polls for them.
#include "kernels/src/reduce/mailbox.hpp"

#include <kiln/frontend/atomics.hpp>
#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {
namespace {

constexpr std::uint64_t ready_flag = std::uint64_t{1} << 32;

/// A dtype of 32 or 64 bits that holds every value of `dtype`.
StorageType carrier_of(StorageType dtype) {
  if (size_of(dtype) >= 4) {
    return dtype == index_type ? i64 : dtype;
  }
  return kind_of(dtype) == Kind::Float ? StorageType{f32} : i32;
}

std::vector<Int> to_words(const Fields& fields) {
  std::vector<Int> words;
  for (const ir::Value& field : fields) {
    const Int halves = reinterpret(cast(Number(field), carrier_of(field.type().dtype)), u32);
    for (int k = 0; k < halves.vector_size(); ++k) {
      words.push_back(cast(lane(halves, k), u64) | ready_flag);
    }
  }
  return words;
}

Fields from_words(const std::deque<Var<Int>>& words, const Fields& like) {
  Fields fields;
  auto word = words.begin();
  for (const ir::Value& field : like) {
    const StorageType carrier = carrier_of(field.type().dtype);
    std::vector<Int> halves;
    while (halves.size() < size_of(carrier) / size_of(u32)) {
      halves.push_back(cast(*word++, u32));
    }
    fields.push_back(cast(reinterpret(join(halves), carrier), field.type().dtype).value());
  }
  return fields;
}

} // namespace

Mailbox::Mailbox(Scope& s, const Out<Int>& words, const Fields& like, const Int& job,
                 const Int& jobs, Delivery delivery)
    : s_(s), words_(words), like_(like), words_per_partial_(to_words(like).size()), job_(job),
      jobs_(jobs), delivery_(delivery) {}

Place<Int> Mailbox::word(const Int& sender, std::size_t k) const {
  return words_[(sender * words_per_partial_ + k) * jobs_ + job_];
}

void Mailbox::post(const Int& sender, const Fields& partial) const {
  const std::vector<Int> words = to_words(partial);
  for (std::size_t k = 0; k < words.size(); ++k) {
    if (delivery_ == Delivery::Polled) {
      atomic_store(word(sender, k), words[k]);
    } else {
      word(sender, k) = words[k];
    }
  }
}

Fields Mailbox::take(const Int& sender) const {
  auto words = vars(words_per_partial_, s_.constant(0, u64));
  if (delivery_ == Delivery::BetweenLaunches) {
    for (std::size_t k = 0; k < words.size(); ++k) {
      words[k] = word(sender, k);
    }
    return from_words(words, like_);
  }
  const auto is_incomplete = [&] {
    Var flags = s_.constant(ready_flag, u64);
    for (std::size_t k = 0; k < words.size(); ++k) {
      words[k] = atomic_load(word(sender, k));
      flags &= words[k];
    }
    return flags == 0;
  };
  s_.while_(is_incomplete, [] {});
  for (std::size_t k = 0; k < words.size(); ++k) {
    atomic_store(word(sender, k), 0);
  }
  return from_words(words, like_);
}

} // namespace kiln::detail
