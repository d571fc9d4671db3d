// Pipelines: loops whose tiles are fetched into shared memory some steps before they are needed.
#pragma once

#include <kiln/frontend/tile_memory.hpp>
#include <kiln/ir/window.hpp>

namespace kiln {

/// Where an element lies in a tensor.
struct GuardedOffset {
  /// It means nothing if the element is outside.
  Int subscript;
  Bool is_inside;
};

/// A matrix whose elements lie anywhere in a tensor. If the tensor has vectors, it is asked only
/// for the columns at which one starts.
using Locator = std::function<GuardedOffset(const Int& row, const Int& column)>;

/// Where a feed's next box starts: a coordinate for each axis of its tensor.
struct Corner {
  /// For the feed with the same position in the pipeline as this corner has among its `Corners`.
  Corner(std::initializer_list<Operand<Kind::Int>> given) : coords(given) {}
  Corner(Coords given, Coords bounds = {}, std::shared_ptr<const void> own_feed = {})
      : coords(std::move(given)), ends(std::move(bounds)), feed(std::move(own_feed)) {}

  /// A box whose elements the units gather, from where `locate` says. It is part of the fetch.
  static Corner gathered(Locator locate) {
    Corner corner{};
    corner.locate = std::move(locate);
    return corner;
  }

  Coords coords{};
  /// As those of a Box.
  Coords ends{};
  /// What `Feed::at` sets.
  std::shared_ptr<const void> feed{};
  Locator locate{};

private:
  Corner() = default;
};

/// The boxes of one step.
using Corners = std::vector<Corner>;

struct FeedOptions {
  /// Lowers the pipeline's for this feed, such as to 1 for a tile that is fetched once.
  std::optional<int> stages{};
  /// A promise that the cubes of a cluster take the same steps, and fetch the same boxes from this
  /// feed. With TMA, each then loads a part for all of them.
  bool is_shared_in_cluster = false;
  /// Whether a box's rows past the tensor's last may hold anything, in place of zeros. That is
  /// faster, and suits rows whose results are never stored.
  bool skips_outer_rows = false;
  /// For the units' own copies. Give `Keep` for a small tensor that every cube fetches: all their
  /// requests would else queue at a few lines of L2.
  CacheHint hint = CacheHint::Default;
  /// With a window, the tensor is [images, spatial..., channels], and a box's rows are what one of
  /// the filter's taps sees for consecutive output pixels, as those of an `Im2colMap` are. A corner
  /// is then {image, output positions..., channel, tap...}.
  std::vector<WindowAxis> window{};
};

/// A tensor that a pipeline fetches boxes of one shape from. What lies outside the tensor is zero.
class Feed {
public:
  template <class H>
  Feed(const In<H>& tensor, TileShape shape, FeedOptions options = {},
       Location at = Location::current())
      : fields_(std::make_shared<Fields>(Fields{std::move(options), tensor.value(), shape, at})) {}

  [[nodiscard]] StorageType dtype() const { return fields_->tensor.type().dtype; }

  /// A corner that names this feed, for a step that fetches from only some of the feeds.
  [[nodiscard]] Corner at(Coords corner, Coords ends = {}) const {
    return {std::move(corner), std::move(ends), fields_};
  }

  /// For the tile library.
  struct Fields : FeedOptions {
    ir::Value tensor;
    TileShape shape;
    Location at;
  };
  [[nodiscard]] const std::shared_ptr<const Fields>& fields() const { return fields_; }

private:
  std::shared_ptr<const Fields> fields_;
};

struct PipelineOptions {
  /// The most boxes of each feed that are in shared memory at once. A pipeline takes as many as
  /// fit.
  int stages = 3;
};

namespace detail {

class PipelineState;

/// Is given the loop's counter, and a tile for each corner.
using Consume = std::function<void(const Int&, std::span<const SharedTile>)>;

/// The most tiles that a function with a parameter for each can take.
inline constexpr std::size_t most_feeds_of_a_step = 8;

[[noreturn]] KILN_API void refuse_consumer(std::size_t tiles, Location at);

/// Calls a function that takes the tiles one by one, and perhaps the counter before them.
template <std::size_t... I, class Function>
void call_with_tiles(const Function& function, const Int& counter,
                     std::span<const SharedTile> tiles, Location at) {
  if (tiles.size() == sizeof...(I)) {
    if constexpr (sizeof...(I) == 0) {
      refuse_consumer(0, at);
    } else if constexpr (std::invocable<Function, decltype(tiles[I])...>) {
      function(tiles[I]...);
    } else if constexpr (std::invocable<Function, Int, decltype(tiles[I])...>) {
      function(counter, tiles[I]...);
    } else {
      refuse_consumer(tiles.size(), at);
    }
  } else if constexpr (sizeof...(I) < most_feeds_of_a_step) {
    call_with_tiles<I..., sizeof...(I)>(function, counter, tiles, at);
  } else {
    refuse_consumer(tiles.size(), at);
  }
}

} // namespace detail

/// A ring of stages in shared memory for each of some feeds, and all that keeps the rings in step.
/// The target decides how boxes arrive: by TMA from a loading warpgroup that the kernel's own code
/// never sees, by asynchronous copies, or by plain loads. Copies name the same pipeline.
class KILN_API Pipeline {
public:
  Pipeline(const Scope& s, const PipelineOptions& options, const std::vector<Feed>& feeds);
  template <std::same_as<Feed>... Feeds>
  Pipeline(const Scope& s, const PipelineOptions& options, const Feeds&... feeds)
      : Pipeline(s, options, std::vector<Feed>{feeds...}) {}

  /// A device loop over `steps`. `fetch(i)` gives the step's `Corners`. It runs ahead of the loop,
  /// so it must have no effect, and read nothing that `consume` writes. `consume(tile...)` or
  /// `consume(i, tile...)` gets a `SharedTile` for each corner, which lasts until it returns.
  template <class Consume>
  void for_each(const Range& steps, const std::function<Corners(const Int&)>& fetch,
                const Consume& consume, Location at = Location::current()) const {
    expand_loop(steps, fetch, erased(consume, at), at);
  }

  /// One such step, with no loop.
  template <class Consume>
  void fetch(const Corners& corners, const Consume& consume,
             Location at = Location::current()) const {
    expand_step(corners, erased(consume, at), at);
  }

  /// Shares the tiles of a tensor's last two axes among the grid's cubes, however many those are.
  /// `body(row, column)` gets each tile's corner. If the tensor has more axes,
  /// `body(batch, row, column)` first gets a `std::vector<Int>` of their coordinates.
  template <class H, class Body>
  void for_each_tile(const detail::Buffer<H>& tensor, TileShape shape, const Body& body,
                     Location at = Location::current()) const {
    constexpr bool takes_batch = std::invocable<Body, std::vector<Int>, Int, Int>;
    const auto visit = [&](const std::vector<Int>& batch, const Int& row, const Int& column) {
      if constexpr (takes_batch) {
        body(batch, row, column);
      } else if (batch.empty()) {
        body(row, column);
      } else {
        throw Error(ErrorKind::InvalidKernel,
                    "this tensor has more than two axes; give the body a first parameter, a "
                    "std::vector<Int>, for their coordinates",
                    at);
      }
    };
    expand_walk(tensor.value(), shape, visit, at);
  }

private:
  using Visit = std::function<void(const std::vector<Int>&, const Int&, const Int&)>;

  template <class Function> static detail::Consume erased(const Function& consume, Location at) {
    return [&consume, at](const Int& counter, std::span<const SharedTile> tiles) {
      detail::call_with_tiles(consume, counter, tiles, at);
    };
  }

  void expand_loop(const Range& steps, const std::function<Corners(const Int&)>& fetch,
                   const detail::Consume& consume, Location at) const;
  void expand_step(const Corners& corners, const detail::Consume& consume, Location at) const;
  void expand_walk(const ir::Value& tensor, TileShape shape, const Visit& visit, Location at) const;

  std::shared_ptr<detail::PipelineState> state_;
};

} // namespace kiln
