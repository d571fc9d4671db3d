// Each stage has an mbarrier that says it is full, and one that says it is empty. The loader runs
// on into the next tile while the multipliers store the last.
#include "kernels/src/matmul/pipelines.hpp"

#include <kiln/frontend/tensor_map.hpp>

namespace kiln::detail::matmul {
namespace {

/// Each role's registers, by the number of warpgroups that multiply. With one, the default is
/// enough.
constexpr std::array loader_registers{0, 40, 32};
constexpr std::array multiplier_registers{0, 232, 160};
/// The registers of a multiplying unit that the sums and the epilogue's inputs may take together.
constexpr std::array value_registers{192, 192, 112};

struct Ring {
  Ring(Scope& s, const Tiling& tiling, const BoxLoader& a_loader, const BoxLoader& b_loader)
      : a(s, ring_config(tiling, tiling.m, a_loader.dtype, a_loader.order), "a"),
        b(s, ring_config(tiling, tiling.n, b_loader.dtype, b_loader.order), "b"),
        full(s, tiling.stages, 1, "full"),
        empty(s, tiling.stages, multiplying_warpgroups(tiling) * tiling.cluster, "empty") {}

  StageMemory<> a;
  StageMemory<> b;
  Mbarriers full;
  Mbarriers empty;
};

/// Stores the result through TMA. Each warpgroup has two buffers, of one panel each.
struct TmaStore {
  TmaStore(Scope& s, const Tiling& tiling, const Out<Number>& out, int rows)
      : format{.rows = rows, .columns = line_elements(out.dtype())},
        lanes(size_of(out.dtype()) == 2 ? 8 : 2),
        map(out, matrix_box(out, rows, format.columns), stage_swizzle),
        memory(s.shared(out.dtype(), 2 * tiling.m * format.columns / lanes,
                        {.vector_size = lanes, .name = "boxes"})) {}

  [[nodiscard]] StridedTile buffer(const Int& number) const {
    return {memory, number * (format.rows * format.columns / lanes), format};
  }

  TileFormat format;
  int lanes;
  TensorMap map;
  Shared<Number> memory;
};

class HopperPipeline {
public:
  HopperPipeline(Scope& s, const Tiling& tiling, const Schedule& schedule, const BoxLoader& a,
                 const BoxLoader& b, const Epilogue& epilogue)
      : s_(s), tiling_(tiling), schedule_(schedule), epilogue_(epilogue),
        rows_(tiling.m / multiplying_warpgroups(tiling)),
        tma_store_(tiling.stores_boxes ? std::optional(TmaStore(s, tiling, epilogue.out, rows_))
                                       : std::nullopt),
        ring_(s, tiling, a, b) {}

  void load(const BoxLoader& a, const BoxLoader& b) const {
    const std::int64_t bytes =
        (ring_.a.config().bytes() + ring_.b.config().bytes()) / tiling_.stages;
    Var turn = s_.constant(0, index_type);
    for_each_work(s_, schedule_, tiling_, [&](const Work& work) {
      const BoxLoader::Fill fill_a = a.begin(work, work.top);
      const BoxLoader::Fill fill_b = b.begin(work, work.left);
      for (const Int step : s_.range(work.steps).unroll(1)) {
        const Int stage = stage_of(turn);
        const Int k = work.first_k + (step * tiling_.k);
        ring_.empty[stage].wait(phase_of(turn) - 1);
        ring_.full[stage].arrive_expecting(bytes);
        fill_a(k, ring_.a.expand_get_tile(s_, stage), ring_.full[stage]);
        fill_b(k, ring_.b.expand_get_tile(s_, stage), ring_.full[stage]);
        advance(turn);
      }
    });
  }

  void multiply(const Int& group) const {
    const TileSum sum = new_sum();
    Var turn = s_.constant(0, index_type);
    Var buffer = s_.constant(0, index_type);
    for_each_work(s_, schedule_, tiling_, [&](const Work& work) {
      const TileEpilogue finisher(s_, epilogue_, work,
                                  {tiling_.m, tiling_.n, multiplying_warpgroups(tiling_),
                                   BiasTeam{group, unit(), warpgroup_size}});
      const std::vector<TileEpilogue::Pairs> inputs = read_ahead(sum, finisher, group);
      if (is_fp8(ring_.a.config().dtype)) {
        add_step_by_step(sum, work, group, turn);
      } else {
        add_overlapped(sum, work, group, turn);
      }
      fill_bias_stages(finisher, group);
      if (tma_store_) {
        store_boxes(*tma_store_, sum, finisher, inputs, work, group, buffer);
      } else {
        sum.expand_for_each(s_, [&](const Number& pair, const Int& row, const Int& column) {
          finisher.write(pair, (group * rows_) + row, column);
        });
      }
    });
    wait_for_stores(s_, StoreProgress::Read);
  }

private:
  [[nodiscard]] Int unit() const { return s_.unit_pos() % warpgroup_size; }
  [[nodiscard]] TileSum new_sum() const {
    return {s_, TileTeam::Warpgroup, sum_dtype(ring_.a.config().dtype), rows_, tiling_.n};
  }

  // A turn counts two laps of the ring, and starts again.
  [[nodiscard]] Int phase_of(const Int& turn) const {
    return cast(turn >= tiling_.stages, index_type);
  }
  [[nodiscard]] Int stage_of(const Int& turn) const {
    return turn - (phase_of(turn) * tiling_.stages);
  }
  void advance(Var<Int>& turn) const {
    turn = select(turn == (2 * tiling_.stages) - 1, 0, turn + 1);
  }

  /// Starts the product of the next stage, and gives that stage.
  Int start_product(const TileSum& sum, const Int& group, Var<Int>& turn, const Bool& adds) const {
    const Int stage = stage_of(turn);
    ring_.full[stage].wait(phase_of(turn));
    const StridedTile rows = ring_.a.expand_get_tile(s_, stage).part({group, 0}, rows_, tiling_.k);
    sum.expand_multiply(s_, rows, ring_.b.expand_get_tile(s_, stage), adds);
    advance(turn);
    return stage;
  }

  void release(const Int& stage) const {
    s_.if_(unit() < tiling_.cluster, [&] {
      (tiling_.cluster == 1 ? ring_.empty[stage] : ring_.empty[stage].of_cube(unit())).arrive();
    });
  }

  void add_overlapped(const TileSum& sum, const Work& work, const Int& group,
                      Var<Int>& turn) const {
    Var previous = s_.constant(0, index_type);
    for (const Int step : s_.range(work.steps).unroll(1)) {
      const Int stage = start_product(sum, group, turn, step > 0);
      sum.expand_wait(s_, 1);
      s_.if_(step > 0, [&] { release(previous); });
      previous = stage;
    }
    sum.expand_wait(s_);
    release(previous);
  }

  /// The tensor cores keep only about 14 bits of a sum of fp8, so the units add up the steps.
  void add_step_by_step(const TileSum& sum, const Work& work, const Int& group,
                        Var<Int>& turn) const {
    const TileSum part = new_sum();
    sum.expand_clear(s_);
    for ([[maybe_unused]] const Int step : s_.range(work.steps).unroll(1)) {
      const Int stage = start_product(part, group, turn, s_.constant(false, boolean));
      part.expand_wait(s_);
      release(stage);
      sum.expand_add(s_, part);
    }
  }

  /// Starts to load a residual before the products, if there are registers for it. With one band of
  /// rows, the pairs come in the order in which the boxes take them.
  [[nodiscard]] std::vector<TileEpilogue::Pairs>
  read_ahead(const TileSum& sum, const TileEpilogue& finisher, const Int& group) const {
    constexpr int band_rows = 64;
    const int pairs = rows_ * tiling_.n / (2 * warpgroup_size);
    const int in_sums = is_fp8(ring_.a.config().dtype) ? 4 : 2;
    std::vector<TileEpilogue::Pairs> inputs;
    if (tma_store_ && rows_ == band_rows && finisher.pair_registers() > 0 &&
        pairs * (in_sums + finisher.pair_registers()) <=
            value_registers.at(multiplying_warpgroups(tiling_) - 1)) {
      sum.expand_for_each(s_, [&](const Number& /*unset*/, const Int& row, const Int& column) {
        inputs.push_back(finisher.read_pairs((group * rows_) + row, column));
      });
    }
    return inputs;
  }

  /// The bias stages' loads have been under way behind the products.
  void fill_bias_stages(const TileEpilogue& finisher, const Int& group) const {
    if (finisher.has_stages()) {
      named_barrier(s_, 1 + group, warpgroup_size);
      finisher.fill_stages();
      named_barrier(s_, 1 + group, warpgroup_size);
    }
  }

  void store_boxes(const TmaStore& tma, const TileSum& sum, const TileEpilogue& finisher,
                   const std::vector<TileEpilogue::Pairs>& inputs, const Work& work,
                   const Int& group, Var<Int>& buffer) const {
    auto input = inputs.begin();
    const std::vector<Int> batch = batch_coordinates(epilogue_.out, work.output_batch);
    for (int left = 0; left < tiling_.n; left += tma.format.columns) {
      const StridedTile box = tma.buffer((2 * group) + buffer);
      sum.expand_store(s_, box, left, [&](const Number& pair, const Int& row, const Int& column) {
        return finisher.finish(pair, (group * rows_) + row, column,
                               inputs.empty() ? TileEpilogue::Pairs{} : *input++);
      });
      proxy_fence(s_);
      s_.if_(unit() == 0,
             [&] { wait_for_stores(s_, StoreProgress::Read); }); // Of the other buffer.
      named_barrier(s_, 1 + group, warpgroup_size);
      s_.if_(unit() == 0, [&] {
        TensorMap::Corner corner(batch.begin(), batch.end());
        corner.emplace_back(work.top + (group * rows_));
        corner.emplace_back(work.left + left);
        tma.map.store(box.panel(0), corner,
                      tiling_.streams_boxes ? CacheHint::Streaming : CacheHint::Default);
        commit_stores(s_);
      });
      buffer = 1 - buffer;
    }
  }

  Scope& s_;
  const Tiling& tiling_;
  const Schedule& schedule_;
  const Epilogue& epilogue_;
  /// The rows of each warpgroup.
  int rows_;
  std::optional<TmaStore> tma_store_;
  Ring ring_;
};

} // namespace

void expand_hopper_pipeline(Scope& s, const Tiling& tiling, const Schedule& schedule,
                            const BoxLoader& a, const BoxLoader& b, const Epilogue& epilogue) {
  const HopperPipeline pipeline(s, tiling, schedule, a, b, epilogue);
  tiling.cluster == 1 ? s.barrier() : s.cluster_barrier();
  await_previous_launch(s);
  allow_next_launch(s);

  const int warpgroups = multiplying_warpgroups(tiling);
  const auto loader = [&](const Int& /*group*/) {
    s.if_(s.plane_pos() == 0, [&] { s.if_(s.plane_elect(), [&] { pipeline.load(a, b); }); });
  };
  const auto multiplier = [&](const Int& group) { pipeline.multiply(group); };
  split_roles(s, {{1, loader_registers.at(warpgroups - 1), loader},
                  {warpgroups, multiplier_registers.at(warpgroups - 1), multiplier}});
  if (tiling.cluster > 1) { // The other cube may still arrive on this one's mbarriers.
    s.cluster_barrier();
  }
}

} // namespace kiln::detail::matmul
