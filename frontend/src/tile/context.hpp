// What the tile library keeps for the length of one expansion.
#pragma once

#include "frontend/src/tile/access_order.hpp"
#include "frontend/src/tile/settings.hpp"

#include <kiln/frontend/warpgroup.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

#include <map>

namespace kiln::detail {

class TileContext final : BlockWatcher {
public:
  /// `read_form` is called when the first tile is made.
  TileContext(Expansion& expansion, const TileSettings& settings,
              llvm::function_ref<LaunchForm()> read_form);
  TileContext(const TileContext&) = delete;
  TileContext& operator=(const TileContext&) = delete;
  ~TileContext() = default;

  /// Throws unless the builder is that of a kernel which is being expanded.
  static TileContext& of(const ir::Builder& builder, Location at);

  /// Completes the kernel, or gives the settings under which it must be expanded again.
  std::optional<TileSettings> finish();

  [[nodiscard]] Scope& scope() { return scope_; }
  [[nodiscard]] Expansion& expansion() const { return expansion_; }
  [[nodiscard]] const TileSettings& settings() const { return settings_; }
  [[nodiscard]] TileSurvey& survey() { return survey_; }
  [[nodiscard]] AccessOrder& access_order() { return access_order_; }
  [[nodiscard]] LaunchForm::TensorForm form_of(const ir::Value& tensor) const;

  /// Throws if the current team's units plainly do not all reach `what`, such as "a reduction".
  void require_whole_team(std::string_view what, Location at);
  /// Throws if they plainly do not agree in a coordinate of a box.
  void require_agreement(const Int& coordinate, Location at);
  /// The first of `count` numbers for named barriers, which the same `user` always gets again.
  int barrier_numbers(UnitGroups user, int count, Location at);

  /// The unit's warpgroup. With a loader, the assembler knows that a plane agrees in it, and so
  /// keeps what follows from it in uniform registers.
  [[nodiscard]] Int warpgroup();

  /// The cubes of a cluster, as the kernel will be launched.
  [[nodiscard]] Dim3 cluster() const;
  /// The cube's position in that.
  [[nodiscard]] Int own_cube() const;
  /// Within the kernel's walk: whether cubes 2i and 2i + 1 always have tiles that lie one below the
  /// other. Only then do they share the boxes of a multicast feed.
  [[nodiscard]] const Bool& has_partner() const {
    return has_partner_.value(); // NOLINT(bugprone-unchecked-optional-access)
  }
  void set_has_partner(const Bool& condition) { has_partner_.emplace(condition); }

  /// Notes that the warpgroup has committed a product into these arrays.
  void start_product(const std::vector<Local<Number>>& sums);
  /// Waits for the products into these arrays, and leaves later ones running.
  void await_products(const std::vector<Local<Number>>& sums);

  /// Notes that TMA has a store, for which the kernel must wait before it ends.
  void start_store() { has_started_stores_ = true; }

  /// An array for the current teams, which every block may use. A like request gets it again.
  [[nodiscard]] Shared<Number> workspace(StorageType dtype, std::int64_t length);

  /// What `declare` appends goes before the loader parts from the other units, if there is one.
  void set_up(llvm::function_ref<void()> declare);
  /// What `load` appends is run by the loading units alone, along with all that it needs.
  void in_loader(llvm::function_ref<void()> load);
  /// Has the loader wait for the previous launch, if it has not yet. That comes as late as it can,
  /// so that the first corner is ready by then.
  void await_launch_in_loader();

private:
  struct Product {
    std::vector<Local<Number>> sums;
    /// How many blocks were open when it started.
    std::size_t depth;
  };

  void before_exit(std::size_t depth) override;
  void before_jump(Op jump) override;
  /// Waits for the first `count` products.
  void await_first(std::size_t count);

  Expansion& expansion_;
  Scope scope_;
  const TileSettings& settings_;
  llvm::function_ref<LaunchForm()> read_form_;
  /// There is none until the kernel uses tiles.
  std::optional<LaunchForm> form_;
  TileSurvey survey_;
  AccessOrder access_order_;
  DivergenceFinder divergence_;
  std::map<UnitGroups, int> barrier_numbers_;
  /// Tiles take the numbers from the last down, since users take them from the first up.
  int least_barrier_number_ = 16;
  /// Those in flight, the oldest first.
  std::vector<Product> products_;
  std::optional<Int> warpgroup_;
  std::optional<Bool> has_partner_;
  std::optional<Var<Bool>> has_started_loading_;
  std::map<std::tuple<UnitGroups, StorageType, std::int64_t>, Shared<Number>> workspaces_;
  bool has_started_stores_ = false;
  Block set_up_;
  std::vector<IdRange> loading_;
};

} // namespace kiln::detail
