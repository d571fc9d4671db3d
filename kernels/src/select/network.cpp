// A bitonic network. A team holds a row in its registers, with consecutive entries in each unit.
// An entry is a key and a position, so no two are equal, and the sort is stable.
#include "kernels/src/select/routines.hpp"

namespace kiln::detail::selection {
namespace {

constexpr int entries_per_unit = 8;
/// Short rows share a cube of this size.
constexpr int least_units = 128;

/// One u64 with both parts, or else a u64 key and a u32 position.
using Entry = std::vector<Int>;

Entry entry_of(const Int& key, const Int& position) {
  if (key.dtype() == u64) {
    return {key, cast(position, u32)};
  }
  return {(cast(key, u64) << 32) | cast(position, u64)};
}

Bool precedes(const Entry& a, const Entry& b) {
  return a.size() == 1 ? a[0] < b[0] : (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]));
}

class Network {
public:
  Network(Scope& s, const Team& team, const std::vector<Entry>& entries) : s_(s), team_(team) {
    for (const Entry& entry : entries) {
      entries_.emplace_back(entry);
    }
  }

  void sort() {
    for (int size = 2; size <= entries_per_unit; size *= 2) {
      merge_in_unit(size, [&](int i) -> Bool {
        return (((team_.member() * entries_per_unit) + i) & size) == 0;
      });
    }
    for (const Int level :
         s_.range(1, std::bit_width(static_cast<unsigned>(team_.size()))).unroll(1)) {
      const Bool ascends = ((team_.member() >> level) & 1) == 0;
      for (const Int bit : s_.range(level - 1, -1, -1).unroll(1)) {
        merge_across_units(s_.constant(1, index_type) << bit, ascends);
      }
      merge_in_unit(entries_per_unit, [&](int /*i*/) { return ascends; });
    }
  }

  [[nodiscard]] Int position(int i) const {
    return cast(cast(entries_[i].get().back(), u32), index_type);
  }

private:
  /// Sorts each bitonic run of `size` entries. `ascends` gives the direction at each entry.
  void merge_in_unit(int size, const std::function<Bool(int)>& ascends) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      for (int i = 0; i < entries_per_unit; ++i) {
        if ((i & distance) == 0) {
          const Entry a = entries_[i].get();
          const Entry b = entries_[i + distance].get();
          const Bool stays = precedes(a, b) == ascends(i);
          entries_[i].set(select(stays, a, b));
          entries_[i + distance].set(select(stays, b, a));
        }
      }
    }
  }

  void merge_across_units(const Int& distance, const Bool& ascends) {
    const Bool keeps_first = ((team_.member() & distance) == 0) == ascends;
    const auto keep_one = [&](const std::function<Entry(int)>& other_of) {
      for (int i = 0; i < entries_per_unit; ++i) {
        const Entry own = entries_[i].get();
        const Entry other = other_of(i);
        entries_[i].set(select(precedes(own, other) == keeps_first, own, other));
      }
    };
    const auto by_shuffles = [&] {
      keep_one([&](int i) { return plane_shuffle_xor(entries_[i].get(), distance); });
    };
    if (team_.planes() == 1) {
      return by_shuffles();
    }
    s_.if_(distance < s_.plane_size(), by_shuffles).else_([&] {
      const std::vector<View<Int>> fields = shared_entries();
      keep_one([&](int i) {
        Entry other;
        for (const View<Int>& field : fields) {
          other.emplace_back(field[{i, s_.unit_pos() ^ distance}]);
        }
        return other;
      });
      s_.barrier();
    });
  }

  /// Each field of every unit's entries, as [entry, unit].
  [[nodiscard]] std::vector<View<Int>> shared_entries() const {
    std::vector<View<Int>> fields;
    for (const Int& like : entries_.front().get()) {
      const std::size_t field = fields.size();
      fields.emplace_back(s_.shared(like.dtype(), {entries_per_unit, s_.cube_dim().count()}));
      for (int i = 0; i < entries_per_unit; ++i) {
        fields.back()[{i, s_.unit_pos()}] = entries_[i].get()[field];
      }
    }
    s_.barrier();
    return fields;
  }

  Scope& s_;
  const Team& team_;
  std::deque<StructVar<Entry>> entries_;
};

void network_kernel(Scope& s, In<Number> x, const std::optional<In<Int>>& from,
                    const Bool& is_descending, Out<Number> values, Out<Int> indices, int members) {
  const Team team(s, members);
  const Int row = (s.cube_pos() * team.per_cube()) + team.pos();
  const Number zero = s.constant(0, x.dtype());
  std::vector<Entry> entries;
  for (int i = 0; i < entries_per_unit; ++i) {
    const Int position = (i * members) + team.member();
    const Int key = key_of(View(x).read_or({row, position}, zero), is_descending);
    entries.push_back(entry_of(select(position < x.shape(1), key, ~(key & 0)), position));
  }
  Network network(s, team, entries);
  network.sort();

  const Int first = team.member() * entries_per_unit;
  s.if_((row < x.shape(0)) & (first < values.shape(1)), [&] {
    std::vector<Number> own_values;
    std::vector<Int> own_indices;
    for (int i = 0; i < entries_per_unit; ++i) {
      const Int position = min(network.position(i), x.shape(1) - 1);
      own_values.emplace_back(View(x)[{row, position}]);
      own_indices.push_back(
          cast(from ? Int(View(*from)[{row, position}]) : position, indices.dtype()));
    }
    View(values).write_vector({row, first}, join(own_values));
    View(indices).write_vector({row, first}, join(own_indices));
  });
}

} // namespace

void launch_network(const Stream& stream, const Candidates& rows, Order order,
                    const ops::Ranked& out) {
  static const Kernel kernel{
      "sort_network", network_kernel,
      library_options({"x", "from", "is_descending", "values", "indices", "members"})};
  const auto members =
      static_cast<int>(power_above(ceil_div(rows.values.shape(1), entries_per_unit)));
  const int units = std::max(members, least_units);
  kernel.launch(stream, Grid(ceil_div(rows.values.shape(0), units / members), units), rows.values,
                rows.indices, order == Order::Descending, out.values, out.indices, members);
}

} // namespace kiln::detail::selection
