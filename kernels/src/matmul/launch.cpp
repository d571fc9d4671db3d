// Queues a product with its helpers: the kernels that copy a factor before it, and the one that
// adds up splits after it.
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/frontend/barriers.hpp>
#include <kiln/kernels/map.hpp>

#include <fmt/core.h>

#include <numeric>

namespace kiln::detail::matmul {
namespace {

/// The units in a cube of the kernels that repack and that add up splits.
constexpr int helper_units = 128;

/// For a kernel that strides over so many pieces of work, one for each unit.
Grid grid_over(const Stream& stream, std::int64_t count) {
  const std::int64_t most = stream.device().target().max_cubes.x / helper_units / 2;
  return {std::min(ceil_div(count, helper_units), most), helper_units};
}

const Kernel<ProductKernel>& kernel_of(Routine routine) {
  const auto named = [](const char* name, ProductKernel* function) {
    return Kernel<ProductKernel>(name, function,
                                 library_options({"a", "b", "epilogue", "schedule", "tiling"}));
  };
  static const auto& kernels =
      *new std::array{named("matmul_wgmma", tiles_kernel),   named("matmul_tma_mma", tiles_kernel),
                      named("matmul_tma_fma", tiles_kernel), named("matmul_mma", tiles_kernel),
                      named("matmul_fma", tiles_kernel),     named("matmul_thin", thin_kernel),
                      named("matmul_panels", panels_kernel), named("matmul_dots", dots_kernel)};
  return kernels.at(static_cast<std::size_t>(routine));
}

/// The view in which each broadcast batch axis has one element.
Tensor without_repeats(const Tensor& tensor) {
  Dims shape = tensor.shape();
  for (int axis = 0; axis < shape.size() - 2; ++axis) {
    shape[axis] =
        tensor.strides()[axis] == 0 ? std::min<std::int64_t>(shape[axis], 1) : shape[axis];
  }
  return tensor.view(shape, tensor.strides());
}

/// A copy whose rows start at whole lines of the cache, unless they are short. What is broadcast
/// is copied once.
Tensor repacked(const Stream& stream, const Tensor& factor) {
  const std::int64_t lanes = lanes_in_piece(factor.dtype());
  Dims shape = factor.shape();
  shape[-1] = round_up(shape[-1], shape[-1] > 64 * lanes ? 8 * lanes : lanes);
  return pack(stream, without_repeats(factor), 1, shape[-1]).broadcast_to(shape);
}

Parameter<StoredFactor>::Argument stored(const Tensor& factor, const LoadMode& load_mode) {
  return {(load_mode.order == MatrixOrder::RowMajor ? factor : swapped(factor))
              .vectorized(load_mode.lanes),
          load_mode.order};
}

/// The longest run that the plan's units can store at once.
int longest_run(const Plan& plan, const Destination& destination) {
  if (plan.routine == Routine::Panels || plan.routine == Routine::Dots) {
    return 1; // A CPU stores pairs at any alignment.
  }
  // Tiles choose their own vectors.
  return plan.routine != Routine::Thin && plan.splits == 1 && destination.row_axes == 1 ? 1 : 2;
}

/// Adds the splits' partial sums in order. They are [splits * batches, m, n], in vectors of 16
/// bytes. Its cube has a unit for each vector of a tile.
void finish_kernel(Scope& s, In<Number> partials, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling, Int splits) {
  constexpr int loads_in_flight = 8;
  const int lanes = partials.vector_size();
  const Int row = s.unit_pos() / (tiling.n / lanes);
  const Int column = s.unit_pos() % (tiling.n / lanes) * lanes;
  const Int per_split = partials.len() / splits;
  await_previous_launch(s);
  allow_next_launch(s);
  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const Int first = Matrix(partials, work.batch).nearest(work.top + row, work.left + column);
    Var total = s.constant(0, partials.dtype(), lanes);
    for (const Int split : s.range(splits).unroll(loads_in_flight)) {
      total = add_wrapping(total, partials[first + (split * per_split)]);
    }
    if (finisher.has_stages()) {
      s.barrier();
      finisher.fill_stages();
      s.barrier();
    }
    finisher.write(total, row, column);
  });
}

void add_up_splits(const Stream& stream, const Tensor& partials, const Extents& extents,
                   const EpilogueArgument& epilogue) {
  static const auto& kernel =
      *new Kernel("matmul_finish", finish_kernel,
                  library_options({"partials", "epilogue", "schedule", "tiling", "splits"}));
  const Tiling tiling{.m = helper_units / 32,
                      .n = 32 * partials.vector_size(),
                      .k = 1}; // A plane takes part of one row.
  kernel.launch(stream, grid_over(stream, tile_count(extents, tiling) * helper_units), partials,
                epilogue, schedule_for(extents, tiling, 1), tiling,
                as_index(partials.shape()[0] / extents.batches));
}

/// What neighbouring units take: some vectors of each of some pixels.
struct PackBlock {
  int pixels;
  int vectors;
};

/// How the kernel finds each vector's elements.
struct PackWalk {
  /// The vectors in all the blocks.
  Int count;
  /// The blocks across a pixel.
  Divisor across;
  /// The packing's spatial extents.
  std::vector<Divisor> inner_pixels;
  /// The channels of a group, in the packing and in the tensor.
  Divisor packed_channels;
  Int channels;
};

/// The vectors that each of its units has in flight.
constexpr int pack_rounds = 4;

/// The elements of a packed vector, which lies inside the packing.
std::vector<Number> load_elements(Scope& s, const In<Number>& from, const PackWalk& walk,
                                  const Int& pixel, const Int& column, int lanes) {
  const Int start = offset_of(from, unravel(pixel, walk.inner_pixels));
  const Int group = column / walk.packed_channels;
  const Int first = column - (group * walk.packed_channels.get());
  const Number zero = s.constant(0, from.dtype());
  std::vector<Number> elements;
  elements.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    elements.push_back(s.guard(first + lane < walk.channels, zero, [&] {
      return from[start + (((group * walk.channels) + first + lane) * from.stride(-1))];
    }));
  }
  return elements;
}

/// `to` is [pixels, channels]. Each unit loads several vectors' elements before it stores any, to
/// keep memory busy.
void pack_kernel(Scope& s, In<Number> from, Out<Number> to, const PackWalk& walk,
                 const PackBlock& block) {
  const int lanes = to.vector_size();
  const std::int64_t units = s.cube_dim().count();
  const Int vectors = to.shape(1) / lanes;
  await_previous_launch(s);
  allow_next_launch(s);
  for (const Int first : s.range((s.cube_pos() * (pack_rounds * units)) + s.unit_pos(), walk.count,
                                 s.cube_count() * (pack_rounds * units))
                             .unroll(1)) {
    std::vector<std::tuple<Int, Int, std::vector<Number>>> loaded;
    for (int round = 0; round < pack_rounds; ++round) {
      const Int i = first + (round * units);
      const Int number = i / (block.pixels * block.vectors);
      const Int down = number / walk.across;
      const Int pixel = (down * block.pixels) + (i / block.vectors % block.pixels);
      const Int vector =
          ((number - (down * walk.across.get())) * block.vectors) + (i % block.vectors);
      loaded.emplace_back(pixel, vector,
                          load_elements(s, from, walk, min(pixel, to.shape(0) - 1),
                                        min(vector, vectors - 1) * lanes, lanes));
    }
    for (const auto& [pixel, vector, elements] : loaded) {
      s.if_((pixel < to.shape(0)) & (vector < vectors),
            [&] { to[(pixel * vectors) + vector] = join(elements); });
    }
  }
}

/// The bits of an f32 that the tensor cores ignore.
constexpr std::uint32_t dropped_bits = 0x1fff;

/// Gives the low half, and the high half for the small terms and for the large one. Only the last
/// has an infinity or a NaN, which would else meet the other factor's low half of 0.
std::vector<Number> split_in_halves(Scope& /*s*/, const std::vector<Number>& operands) {
  const auto x = operands.front().as<Float>();
  const Int bits = reinterpret(x, u32);
  const Float high = reinterpret(bits & ~dropped_bits, f32);
  const Bool is_number = abs(x) <= std::numeric_limits<float>::max();
  // A NaN stays one, and a tiny number that meets an infinity is no zero.
  const Bool would_vanish = is_nan(x) | ((high == 0) & (x != 0));
  const Float kept = select(would_vanish, reinterpret(bits | (dropped_bits + 1), f32), high);
  return {select(is_number, x - high, 0), select(is_number, high, 0), kept};
}

} // namespace

void launch_product(const Stream& stream, const Plan& plan, const Extents& extents,
                    StorageType dtype, const Destination& destination, const EpilogueSpec& spec,
                    ProductLauncher multiply) {
  const StorageType sums = sum_dtype(dtype);
  const Grid grid = grid_of(stream.device().target(), plan, extents, dtype);
  const auto schedule = schedule_for(extents, plan.tiling, plan.splits);
  const MatrixOrder order =
      plan.tiling.is_swapped() ? MatrixOrder::ColumnMajor : MatrixOrder::RowMajor;
  const EpilogueArgument whole = destination.epilogue(
      spec, plan.is_general ? std::nullopt : std::optional(longest_run(plan, destination)),
      plan.splits == 1 ? order : MatrixOrder::RowMajor);
  if (plan.splits == 1) {
    return multiply(grid, whole, schedule);
  }
  // The splits store their sums as they are, in rows that end at 16 bytes for TMA.
  const Tensor partials =
      stream.empty(sums, {plan.splits * extents.batches, extents.m, round_up(extents.n, 4)});
  const Tensor stored = partials.vectorized(plan.has_ring() ? 1 : 2);
  multiply(grid, {stored, false, {}, {}, {}, {}, sums, sums, ops::Activation::None, {}, order},
           schedule);
  add_up_splits(stream, partials.vectorized(lanes_in_piece(sums)), extents, whole);
}

void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const EpilogueSpec& spec) {
  const std::int64_t k = problem.extents().k; // A copy may be longer.
  const auto launch = [&](const Plan& own, const Problem& part) {
    Extents extents = part.extents();
    extents.k = k;
    launch_product(stream, own, extents, part.a.dtype(), part, spec,
                   [&](const Grid& grid, const EpilogueArgument& epilogue, const auto& schedule) {
                     kernel_of(own.routine)
                         .launch(stream, grid, stored(part.a, own.a), stored(part.b, own.b),
                                 epilogue, schedule, own.tiling);
                   });
  };
  Problem packed = problem;
  packed.a = plan.a.is_repacked ? repacked(stream, problem.a) : problem.a;
  packed.b = plan.b.is_repacked ? repacked(stream, problem.b) : problem.b;
  if (!plan.cut) {
    return launch(plan, packed);
  }
  const auto& [side, at, rest] = *plan.cut;
  launch(plan, packed.sliced(side, 0, at));
  launch(*rest, packed.sliced(side, at, problem.out.shape(side == Side::Left ? -2 : -1)));
}

Tensor pack(const Stream& stream, const Tensor& tensor, std::int64_t groups,
            std::int64_t channels) {
  static const auto& kernel =
      *new Kernel("pack", pack_kernel, library_options({"from", "to", "walk", "block"}));
  Dims shape = tensor.shape();
  shape[-1] = groups * channels;
  Tensor to = stream.empty(tensor.dtype(), shape);
  if (to.size() == 0) {
    return to;
  }
  const auto lanes = static_cast<int>(std::gcd(channels, lanes_in_piece(to.dtype())));
  const std::int64_t vectors = to.shape()[-1] / lanes;
  // A plane then reads whole sectors of each channel, and writes whole sectors of each pixel.
  const PackBlock block = has_channels_innermost(tensor)
                              ? PackBlock{1, 1}
                              : PackBlock{.pixels = 64, .vectors = vectors == 1 ? 1 : 2};
  const std::int64_t across = ceil_div(vectors, block.vectors);
  const std::int64_t pixels = to.size() / to.shape()[-1];
  const std::int64_t count = round_up(pixels, block.pixels) * across * block.vectors;
  const std::vector<Divisor::Argument> inner_pixels(to.shape().begin() + 1, to.shape().end() - 1);
  kernel.launch(
      stream, grid_over(stream, ceil_div(count, pack_rounds)), tensor,
      to.reshape({pixels, to.shape()[-1]}).vectorized(lanes),
      {as_index(count), across, inner_pixels, channels, as_index(tensor.shape()[-1] / groups)},
      block);
  return to;
}

bool takes_three_products(const Target& target, StorageType dtype, const Extents& extents,
                          const PlanConstraints& constraints, std::string_view strategy) {
  // The split loses up to 12 * 2^-23 of each term, which the bound allows only for a long sum.
  constexpr std::int64_t least_k = 64;
  const auto names = [&](std::initializer_list<std::string_view> routines) {
    return std::ranges::count(routines, strategy.substr(0, strategy.find(','))) > 0;
  };
  if (constraints.precision != ops::Precision::Tf32x3 || dtype != f32 ||
      !has_tensor_cores(target, f32, {.tf32 = true}) ||
      names({"tma_fma", "fma", "thin", "direct"})) {
    return false;
  }
  const bool is_forced = names({"wgmma", "mma", "im2col", "gather", "stem"});
  if (is_forced && extents.k < least_k) {
    refuse_strategy(strategy, fmt::format("a product of tf32x3 with k={}", extents.k),
                    "on the tensor cores, it keeps its error bound only with a k of 64 or more");
  }
  return is_forced || (extents.batches > 0 && extents.k >= least_k &&
                       std::min(extents.m, extents.n) >= least_split_uses);
}

Tensor in_three_parts(const Stream* stream, const Tensor& factor, Side side, std::int64_t groups) {
  const Tensor own = without_repeats(factor);
  const std::int64_t length = own.shape(-1) / groups;
  Dims shape = own.shape();
  // Padding aligns the rows. It would not align groups, whose parts must keep to one period.
  const std::int64_t multiple = groups == 1 ? lanes_in_piece(f32) : 1;
  shape[-1] = ceil_div(3 * own.shape(-1), multiple) * multiple;
  const Tensor memory =
      stream != nullptr ? stream->empty(f32, shape) : Tensor::placeholder(f32, shape);
  const Tensor tripled = memory.slice(-1, 0, 3 * own.shape(-1));
  if (stream != nullptr) {
    const auto by_group = [&](const Tensor& tensor, std::int64_t each) {
      Dims extents = tensor.shape();
      extents[-1] = groups;
      extents.push_back(each);
      return groups == 1 ? tensor : tensor.reshape(extents);
    };
    const auto part = [&](int i) {
      return by_group(tripled, 3 * length).slice(-1, i * length, (i + 1) * length);
    };
    const int low = side == Side::Left ? 0 : 1;
    ops::map(*stream, Elementwise(split_in_halves), {by_group(own, length)},
             {part(low), part(1 - low), part(2)});
  }
  shape = factor.shape();
  shape[-1] *= 3;
  return tripled.broadcast_to(shape);
}

} // namespace kiln::detail::matmul
